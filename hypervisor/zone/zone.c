#include "zone/zone.h"

#include "machine/machine.h"
#include "memory/pool.h"
#include "zone/ram.h"

#define MIN_TSC_KHZ 1000

_Static_assert(sizeof(struct zone) <= PAGE_BYTES, "a zone is one heap page");

/* A handle is a serial number that never repeats, times the table's size, plus the slot. */
static struct {
	struct lock lock;
	struct zone *slots[ALCOVE_MAX_ZONES];
	unsigned count;
	uint64_t last_serial;
} table;

static struct zone *find_locked(uint64_t handle)
{
	struct zone *zone = table.slots[handle % ALCOVE_MAX_ZONES];

	return zone && zone->handle == handle ? zone : NULL;
}

static void free_zone(struct zone *zone)
{
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		vcpu_destroy(zone->vcpus[i]);
	/* EPT tags translations with the root's address, which the next zone may be given. */
	tlb_new_epoch();
	page_table_destroy(&zone->nested);
	heap_free_page(zone);
}

static bool is_valid(const struct alcove_zone_create *request)
{
	for (unsigned i = 0; i < ALCOVE_MAX_PORT_RANGES; i++) {
		if (request->ports[i].first + request->ports[i].count > UINT16_MAX + 1)
			return false;
	}
	return request->memory_bytes && request->memory_bytes % PAGE_BYTES == 0 &&
	       request->vcpus >= 1 && request->vcpus <= ALCOVE_MAX_VCPUS &&
	       request->tsc_khz >= MIN_TSC_KHZ &&
	       is_all_zero(request->reserved, sizeof(request->reserved));
}

static bool build(struct zone *zone, const struct alcove_zone_create *request)
{
	/* The zone's TSC starts at 0, so it says nothing of the host's uptime. */
	uint64_t tsc_offset = -tsc_read();

	zone->memory_bytes = request->memory_bytes;
	zone->tsc_khz = request->tsc_khz;
	zone->vcpu_count = request->vcpus;
	memcpy(zone->ports, request->ports, sizeof(zone->ports));
	memcpy(zone->label, request->label, sizeof(zone->label));
	if (!page_table_init(&zone->nested, virt->nested_format, HEAP_FOR_ZONE))
		return false;
	for (unsigned i = 0; i < zone->vcpu_count; i++) {
		zone->vcpus[i] = vcpu_create(zone, i, &zone->nested);
		if (!zone->vcpus[i])
			return false;
		zone->vcpus[i]->tsc_offset = tsc_offset;
		apic_reset(&zone->vcpus[i]->apic);
	}
	return true;
}

/* Returns the handle, or 0 if the table is full. */
static uint64_t publish(struct zone *zone)
{
	uint64_t handle = 0;

	lock_take(&table.lock);
	if (table.count < ALCOVE_MAX_ZONES) {
		while (table.slots[zone->slot])
			zone->slot++;
		handle = zone->handle = ++table.last_serial * ALCOVE_MAX_ZONES + zone->slot;
		table.slots[zone->slot] = zone;
		table.count++;
	}
	lock_release(&table.lock);
	return handle;
}

enum alcove_status zone_create(struct alcove_zone_create *request)
{
	if (!is_valid(request))
		return ALCOVE_ERR_INVALID;
	if (request->memory_bytes > ranges_bytes(pool_ranges()))
		return ALCOVE_ERR_NO_MEMORY;

	struct zone *zone = heap_alloc_page(HEAP_FOR_ZONE);

	if (!zone)
		return ALCOVE_ERR_NO_MEMORY;
	if (!build(zone, request)) {
		free_zone(zone);
		return ALCOVE_ERR_NO_MEMORY;
	}
	request->zone = publish(zone);
	if (!request->zone) {
		free_zone(zone);
		return ALCOVE_ERR_LIMIT;
	}
	return ALCOVE_OK;
}

enum alcove_status zone_destroy(uint64_t handle)
{
	lock_take(&table.lock);
	struct zone *zone = find_locked(handle);

	if (!zone || zone->users) {
		lock_release(&table.lock);
		return zone ? ALCOVE_ERR_BUSY : ALCOVE_ERR_NOT_FOUND;
	}
	zone->users++;
	shared_store(&zone->stop_reason, ALCOVE_STOP_DESTROYED);
	lock_release(&table.lock);

	if (!ram_release_some(zone)) {
		zone_put(zone);
		return ALCOVE_ERR_AGAIN;
	}
	lock_take(&table.lock);
	table.slots[zone->slot] = NULL;
	table.count--;
	lock_release(&table.lock);
	free_zone(zone);
	return ALCOVE_OK;
}

struct zone *zone_get(uint64_t handle)
{
	lock_take(&table.lock);
	struct zone *zone = find_locked(handle);

	if (zone && shared_load(&zone->stop_reason) == ALCOVE_STOP_DESTROYED)
		zone = NULL;
	if (zone)
		zone->users++;
	lock_release(&table.lock);
	return zone;
}

void zone_put(struct zone *zone)
{
	lock_take(&table.lock);
	zone->users--;
	lock_release(&table.lock);
}

/* Reads the counters without the memory lock, which the zone could keep busy. */
static enum alcove_status describe_locked(const struct zone *zone, struct alcove_zone_info *info)
{
	if (!is_all_zero(info->reserved, sizeof(info->reserved)))
		return ALCOVE_ERR_INVALID;
	if (!zone)
		return ALCOVE_ERR_NOT_FOUND;
	*info = (struct alcove_zone_info){
		.zone = zone->handle,
		.memory_bytes = zone->memory_bytes,
		.resident_bytes = shared_load(&zone->resident_bytes),
		.vcpus = zone->vcpu_count,
		.stop_reason = shared_load(&zone->stop_reason),
		.faults = shared_load(&zone->faults),
	};
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		info->exits += shared_load(&zone->vcpus[i]->exits);
	memcpy(info->label, zone->label, sizeof(info->label));
	return ALCOVE_OK;
}

enum alcove_status zone_describe(struct alcove_zone_info *info)
{
	lock_take(&table.lock);
	enum alcove_status status = describe_locked(find_locked(info->zone), info);

	lock_release(&table.lock);
	return status;
}

enum alcove_status zone_describe_next(struct alcove_zone_info *info)
{
	uint64_t slot = info->zone ? info->zone % ALCOVE_MAX_ZONES + 1 : 0;

	lock_take(&table.lock);
	while (slot < ALCOVE_MAX_ZONES && !table.slots[slot])
		slot++;
	enum alcove_status status =
		describe_locked(slot < ALCOVE_MAX_ZONES ? table.slots[slot] : NULL, info);

	lock_release(&table.lock);
	return status;
}

unsigned zone_count(void)
{
	lock_take(&table.lock);
	unsigned count = table.count;

	lock_release(&table.lock);
	return count;
}
