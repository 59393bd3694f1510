#include "zone/zone.h"

#include "base/log.h"
#include "machine/machine.h"
#include "memory/pool.h"
#include "zone/ram.h"
#include "zone/release.h"
#include "zone/shape.h"

/* A handle is a serial number that never repeats, times the table's size, plus the slot. */
static struct {
	struct lock lock;
	unsigned count, template_count;
	uint64_t last_serial;
} table;

/* Each has a lock and a cache line, since every VCPU_RUN comes here. A change needs both locks. */
static struct slot {
	_Alignas(CACHE_LINE_BYTES) struct lock lock;
	struct zone *zone;
} slots[ALCOVE_MAX_ZONES];

/* Takes the lock of the handle's slot, whether or not the handle is stale. */
static struct zone *lock_slot(uint64_t handle)
{
	struct slot *slot = &slots[handle % ALCOVE_MAX_ZONES];

	lock_take(&slot->lock);
	return slot->zone && slot->zone->handle == handle ? slot->zone : NULL;
}

static void unlock_slot(uint64_t handle)
{
	lock_release(&slots[handle % ALCOVE_MAX_ZONES].lock);
}

/* With the table's lock. */
static void fill_slot(unsigned slot, struct zone *zone)
{
	lock_take(&slots[slot].lock);
	slots[slot].zone = zone;
	lock_release(&slots[slot].lock);
}

static void free_zone(struct zone *zone)
{
	if (zone->source)
		zone_put(zone->source);
	shape_free(zone);
}

/* Frees the zone if it cannot be listed. */
static enum alcove_status publish(struct zone *zone, uint64_t *handle)
{
	lock_take(&table.lock);
	bool has_room = table.count < ALCOVE_MAX_ZONES;

	if (has_room) {
		while (slots[zone->slot].zone)
			zone->slot++;
		*handle = zone->handle = ++table.last_serial * ALCOVE_MAX_ZONES + zone->slot;
		fill_slot(zone->slot, zone);
		table.count++;
	}
	lock_release(&table.lock);
	if (!has_room)
		free_zone(zone);
	return has_room ? ALCOVE_OK : ALCOVE_ERR_LIMIT;
}

enum alcove_status zone_create(struct alcove_zone_create *request)
{
	enum alcove_status status = shape_check(request);

	if (status != ALCOVE_OK)
		return status;

	/* The zone's TSC starts at 0, so it says nothing of the host's uptime. */
	struct zone *zone = shape_build(request, 0);

	return zone ? publish(zone, &request->zone) : ALCOVE_ERR_NO_MEMORY;
}

static bool is_in_service(const struct zone *zone)
{
	uint32_t reason = shared_load(&zone->stop_reason);

	return reason != ALCOVE_STOP_DESTROYED && reason != ALCOVE_STOP_FROZEN &&
	       !zone->is_template;
}

static enum alcove_status get_template(uint64_t handle, struct zone **template)
{
	struct zone *zone = *template = lock_slot(handle);
	bool is_ready =
		zone && zone->is_template && shared_load(&zone->stop_reason) == ALCOVE_STOP_FROZEN;

	if (is_ready)
		shared_add(&zone->users, 1);
	unlock_slot(handle);
	if (!zone)
		return ALCOVE_ERR_NOT_FOUND;
	return is_ready ? ALCOVE_OK : ALCOVE_ERR_STATE;
}

static void release_vcpus(const struct zone *zone, unsigned count)
{
	while (count--)
		shared_store(&zone->vcpus[count]->is_claimed, false);
}

/* All of them or none. */
static bool claim_vcpus(const struct zone *zone)
{
	for (unsigned i = 0; i < zone->vcpu_count; i++) {
		if (shared_swap(&zone->vcpus[i]->is_claimed, true)) {
			release_vcpus(zone, i);
			return false;
		}
	}
	return true;
}

static enum alcove_status shape_clone(const struct zone *original, const uint8_t *label,
				      struct zone **clone)
{
	enum alcove_status status = ALCOVE_OK;

	if (!claim_vcpus(original))
		return ALCOVE_ERR_BUSY;
	if (shared_load(&original->stop_reason))
		status = ALCOVE_ERR_STATE;
	else if (!(*clone = shape_copy(original, label)))
		status = ALCOVE_ERR_NO_MEMORY;
	release_vcpus(original, original->vcpu_count);
	return status;
}

/* Its source is no clone of a copy, so forks of forks make no chain longer. */
static enum alcove_status clone_zone(struct alcove_zone_copy *request)
{
	struct zone *original = zone_get(request->source), *clone = NULL;

	if (!original)
		return ALCOVE_ERR_NOT_FOUND;

	enum alcove_status status = shape_clone(original, request->label, &clone);

	if (clone) {
		clone->original = original->handle;
		clone->source = zone_first_template(original);
		if (clone->source)
			shared_add(&clone->source->users, 1);
		request->vcpus = clone->vcpu_count;
		status = publish(clone, &request->zone);
	}
	zone_put(original);
	return status;
}

enum alcove_status zone_copy(struct alcove_zone_copy *request)
{
	struct zone *template;

	if (request->flags > ALCOVE_COPY_CLONE || request->reserved)
		return ALCOVE_ERR_INVALID;
	if (request->flags == ALCOVE_COPY_CLONE)
		return clone_zone(request);

	enum alcove_status status = get_template(request->source, &template);

	if (status != ALCOVE_OK)
		return status;

	struct zone *zone = shape_copy(template, request->label);

	if (!zone) {
		zone_put(template);
		return ALCOVE_ERR_NO_MEMORY;
	}
	zone->source = template;
	zone->is_warm_up = request->flags & ALCOVE_COPY_TEACH;
	if (zone->is_warm_up &&
	    (template->original || shared_swap(&template->working_set.has_warm_up, true))) {
		free_zone(zone);
		return ALCOVE_ERR_STATE;
	}
	request->vcpus = zone->vcpu_count;
	return publish(zone, &request->zone);
}

/*
 * Another zone may have a page at once, while this one's TLBs still hold it. So no vCPU is running,
 * and each flushes before it runs again.
 */
enum alcove_status zone_shed(struct zone *zone)
{
	if (!zone->source || zone->is_warm_up)
		return ALCOVE_ERR_STATE;
	if (!claim_vcpus(zone))
		return ALCOVE_ERR_BUSY;
	lock_take(&zone->memory_lock);

	bool is_finished = working_set_hand_back(zone);

	zone->prefilled = 0;
	if (is_finished)
		zone->handed_back = 0;
	tlb_new_epoch();
	lock_release(&zone->memory_lock);
	release_vcpus(zone, zone->vcpu_count);
	return is_finished ? ALCOVE_OK : ALCOVE_ERR_AGAIN;
}

/* The longest chain is a copy, a frozen clone, a frozen copy, and a template that booted. */
static bool can_freeze(const struct zone *zone)
{
	const struct zone *source = zone->source;
	uint32_t reason = shared_load(&zone->stop_reason);

	return (!source || zone->original || (!source->source && !source->original)) &&
	       !zone->is_warm_up && !zone->is_template && (!reason || reason == ALCOVE_STOP_FROZEN);
}

/* Takes a zone out of service for good, and makes the caller its only user. */
static enum alcove_status seize(uint64_t handle, enum alcove_stop_reason reason,
				struct zone **seized)
{
	enum alcove_status status = ALCOVE_OK;
	struct zone *zone = *seized = lock_slot(handle);

	if (!zone) {
		status = ALCOVE_ERR_NOT_FOUND;
	} else if (reason == ALCOVE_STOP_FROZEN && !can_freeze(zone)) {
		status = ALCOVE_ERR_STATE;
	} else if (shared_load(&zone->users)) {
		status = ALCOVE_ERR_BUSY;
	} else {
		shared_add(&zone->users, 1);
		shared_store(&zone->stop_reason, reason);
	}
	unlock_slot(handle);
	return status;
}

enum alcove_status zone_destroy(uint64_t handle)
{
	struct zone *zone;
	enum alcove_status status = seize(handle, ALCOVE_STOP_DESTROYED, &zone);

	if (status != ALCOVE_OK)
		return status;
	if (!release_all(zone)) {
		zone_put(zone);
		return ALCOVE_ERR_AGAIN;
	}
	lock_take(&table.lock);
	fill_slot(zone->slot, NULL);
	table.count--;
	table.template_count -= zone->is_template;
	lock_release(&table.lock);
	free_zone(zone);
	return ALCOVE_OK;
}

enum alcove_status zone_freeze(uint64_t handle)
{
	struct zone *zone;
	enum alcove_status status = seize(handle, ALCOVE_STOP_FROZEN, &zone);

	if (status != ALCOVE_OK)
		return status;
	if (!release_grants(zone)) {
		zone_put(zone);
		return ALCOVE_ERR_AGAIN;
	}
	zone->frozen_tsc = tsc_read() + zone->vcpus[0]->tsc_offset;
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		vcpu_freeze(zone->vcpus[i]);
	lock_take(&table.lock);
	lock_slot(handle);
	zone->is_template = true;
	zone_put(zone);
	unlock_slot(handle);
	table.template_count++;
	lock_release(&table.lock);
	return ALCOVE_OK;
}

bool zone_stop(struct zone *zone, enum alcove_stop_reason reason)
{
	uint32_t running = ALCOVE_STOP_NONE;

	return __atomic_compare_exchange_n(&zone->stop_reason, &running, reason, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

enum alcove_status zone_poison(struct alcove_pool_poison *request)
{
	unsigned slot = ALCOVE_MAX_ZONES;

	/* So that the slot stays that zone's. */
	lock_take(&table.lock);
	bool is_lent = pool_poison(request->address, &slot);

	request->zone = slot < ALCOVE_MAX_ZONES ? slots[slot].zone->handle : 0;
	if (request->zone) {
		struct zone *zone = lock_slot(request->zone);

		if (shared_load(&zone->stop_reason) != ALCOVE_STOP_DESTROYED)
			shared_store(&zone->stop_reason, ALCOVE_STOP_MEMORY_ERROR);
		unlock_slot(request->zone);
	}
	lock_release(&table.lock);
	if (is_lent)
		log_line("a memory error at %lx, in zone %lx: its block is retired",
			 request->address, request->zone);
	return is_lent ? ALCOVE_OK : ALCOVE_ERR_NOT_FOUND;
}

struct zone *zone_get(uint64_t handle)
{
	struct zone *zone = lock_slot(handle);

	if (zone && !is_in_service(zone))
		zone = NULL;
	if (zone)
		shared_add(&zone->users, 1);
	unlock_slot(handle);
	return zone;
}

void zone_put(struct zone *zone)
{
	shared_add(&zone->users, -1);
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
		.shortages = (ram_is_overdrawn(zone) ? ALCOVE_SHORT_OVERDRAWN : 0) |
			     (pool_is_nearly_dry() ? ALCOVE_SHORT_NEARLY_DRY : 0),
	};
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		info->exits += shared_load(&zone->vcpus[i]->exits);
	memcpy(info->label, zone->label, sizeof(info->label));
	return ALCOVE_OK;
}

enum alcove_status zone_describe(struct alcove_zone_info *info)
{
	uint64_t handle = info->zone;
	enum alcove_status status = describe_locked(lock_slot(handle), info);

	unlock_slot(handle);
	return status;
}

enum alcove_status zone_describe_next(struct alcove_zone_info *info)
{
	uint64_t slot = info->zone ? info->zone % ALCOVE_MAX_ZONES + 1 : 0;

	lock_take(&table.lock);
	while (slot < ALCOVE_MAX_ZONES && (!slots[slot].zone || slots[slot].zone->is_template))
		slot++;
	enum alcove_status status =
		describe_locked(slot < ALCOVE_MAX_ZONES ? slots[slot].zone : NULL, info);

	lock_release(&table.lock);
	return status;
}

void zone_count(struct alcove_host_info *info)
{
	lock_take(&table.lock);
	info->zones = table.count - table.template_count;
	info->templates = table.template_count;
	lock_release(&table.lock);
}

void zone_drop_spares(void)
{
	lock_take(&table.lock);
	for (unsigned slot = 0; slot < ALCOVE_MAX_ZONES; slot++) {
		struct zone *zone = slots[slot].zone;

		if (zone && zone->is_template && working_set_drop_spares(zone))
			break;
	}
	lock_release(&table.lock);
}
