#include "ownership.h"

#include "fuzz.h"
#include "host.h"
#include "memory/pool.h"
#include "zone/zone.h"

#define MAX_ZONES 64
#define MARK 0xa1c0feed00000000
#define POOL_PAGES (HOST_POOL_BYTES / PAGE_BYTES)

static struct followed {
	uint64_t handle, parent; /* its template or its original */
	const struct zone *real; /* NULL once it is gone */
} zones[MAX_ZONES];
static unsigned int made;

/* One more than an index of zones, or 0. */
static uint8_t owners[POOL_PAGES];

static struct followed *find(uint64_t handle)
{
	for (unsigned int i = 0; i < made; i++)
		if (zones[i].handle == handle)
			return &zones[i];
	return NULL;
}

void ownership_add(uint64_t handle)
{
	struct zone *real = zone_get(handle);

	REQUIRE(handle && real && !find(handle) && made < MAX_ZONES);
	zones[made++] = (struct followed){
		handle, real->original ?: (real->source ? real->source->handle : 0), real};
	zone_put(real);
}

void ownership_remove(uint64_t handle)
{
	struct followed *zone = find(handle);

	REQUIRE(zone && zone->real);
	for (unsigned int i = 0; i < made; i++)
		REQUIRE(!zones[i].real || zones[i].real->source != zone->real);
	zone->real = NULL;
}

/* Newest first, so copies go before their templates. */
void ownership_destroy_all(void)
{
	for (; made; made--)
		if (zones[made - 1].real)
			host_destroy(zones[made - 1].handle);
}

uint64_t ownership_handle(unsigned int number)
{
	return made ? zones[number % made].handle : 0;
}

uint64_t ownership_mark(uint64_t handle)
{
	return MARK | (uint32_t)(handle / ALCOVE_MAX_ZONES);
}

void ownership_check_word(uint64_t handle, uint64_t word)
{
	const struct followed *zone = find(handle);

	REQUIRE(zone && zone->real);
	while (word >> 32 == MARK >> 32 && word != ownership_mark(zone->handle))
		REQUIRE((zone = find(zone->parent)));
}

uint64_t ownership_digest(void)
{
	struct alcove_host_info info = {0};

	zone_count(&info);

	uint64_t digest = pool_free_bytes() + 3 * pool_lent_bytes() + info.zones +
			  ((uint64_t)info.templates << 32);

	for (unsigned int i = 0; i < made; i++) {
		const struct zone *zone = zones[i].real;

		if (!zone)
			continue;
		digest = digest * 31 + zone->resident_bytes + zone->stop_reason;
		digest = digest * 31 + 2 * zone->users + zone->working_set.has_warm_up;
		for (unsigned int id = 0; id < zone->vcpu_count; id++) {
			const struct vcpu *vcpu = zone->vcpus[id];

			digest = digest * 31 + vcpu->rip + vcpu->activity;
			digest = digest * 31 + 2 * vcpu->request.reason + vcpu->is_claimed;
		}
	}
	return digest;
}

static uint8_t *owner_of(phys_t frame)
{
	return &owners[frame % GIB / PAGE_BYTES + (frame >= 5 * GIB ? POOL_PAGES / 2 : 0)];
}

static uint64_t note_frames(unsigned int index)
{
	const struct zone *zone = zones[index].real;
	uint64_t bytes = 0;

	for (uint64_t at = 0; at < zone->memory_bytes;) {
		struct extent page = page_table_lookup(&zone->nested, at);

		at = align_down(at, page.bytes) + page.bytes;
		if (!page.is_mapped)
			continue;
		REQUIRE(at <= zone->memory_bytes);
		REQUIRE(pool_is_lent(page.frame));
		REQUIRE(is_all_zero(owner_of(page.frame), page.bytes / PAGE_BYTES));
		memset(owner_of(page.frame), index + 1, page.bytes / PAGE_BYTES);
		bytes += page.bytes;
	}
	REQUIRE(bytes == zone->resident_bytes);
	return bytes;
}

void ownership_check_frames(void)
{
	uint64_t owned_bytes = 0;

	memset(owners, 0, sizeof(owners));
	for (unsigned int i = 0; i < made; i++)
		owned_bytes += zones[i].real ? note_frames(i) : 0;
	REQUIRE(owned_bytes <= pool_lent_bytes() &&
		owned_bytes + pool_free_bytes() <= HOST_POOL_BYTES);
}

void ownership_check_grants(void)
{
	phys_t frame;

	ownership_check_frames();
	for (unsigned int i = 0; i < HOST_BLOCKS; i++)
		for (phys_t at = host_block(i); at < host_block(i) + LARGE_PAGE_BYTES;
		     at += PAGE_BYTES)
			if (pool_is_lent(at) &&
			    fake_walk(this_cpu()->dom0->nested_root, at, &frame))
				REQUIRE(frame == at && *owner_of(at) &&
					!zones[*owner_of(at) - 1].real->is_template);
}
