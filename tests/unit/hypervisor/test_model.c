/* Seeded random hypercalls and accesses, with dry heaps and pools, against a model of memory. */
#include "host.h"
#include "memory/pool.h"
#include "zone/zone.h"

#include <stdlib.h>

#define SEEDS 6
#define STEPS 1500
#define MAX_LIVE 6
#define ZONE_BYTES (12 * MIB)
#define PLACES 24 /* the pages that the model follows: four in each large page */
#define POOL_PAGES (HOST_POOL_BYTES / PAGE_BYTES)

struct modelled_zone {
	uint64_t handle; /* 0: none */
	struct zone *real;
	bool is_template, is_clone;
	uint64_t words[PLACES], register_word;
};

static struct modelled_zone zones[MAX_LIVE];
static unsigned short random_state[3];
static unsigned refusals_for_memory, copies_made, clones_made, zones_restored, forks_of_forks;
static unsigned blocks_returned, frozen_copies, sheddings;
static uint64_t limit_bytes; /* what is lent, and what dom0 has offered */
static void **hoard;

static uint64_t random_below(uint64_t limit)
{
	return (uint64_t)nrand48(random_state) % limit;
}

static uint64_t address_of(unsigned place)
{
	return place / 4 * LARGE_PAGE_BYTES + place % 4 * PAGE_BYTES;
}

static bool succeeds(int64_t status)
{
	refusals_for_memory += status == ALCOVE_ERR_NO_MEMORY;
	if (status != ALCOVE_ERR_NO_MEMORY)
		assert_int_equal(status, ALCOVE_OK);
	return status == ALCOVE_OK;
}

static void follow(struct modelled_zone *zone, uint64_t handle)
{
	*zone = (struct modelled_zone){.handle = handle, .real = zone_get(handle)};
	zone_put(zone->real);
}

static void inherit(struct modelled_zone *zone, const struct modelled_zone *source)
{
	memcpy(zone->words, source->words, sizeof(zone->words));
	zone->register_word = source->register_word;
}

static void destroy(struct modelled_zone *zone);

static void clone(struct modelled_zone *zone, const struct modelled_zone *original)
{
	struct alcove_zone_copy copy = {.source = original->handle, .flags = ALCOVE_COPY_CLONE};

	if (!succeeds(CALL(ZONE_COPY, &copy)))
		return;
	follow(zone, copy.zone);
	inherit(zone, original);
	zone->is_clone = true;
	if (!succeeds(host_steps(ALCOVE_CALL_ZONE_PREFILL, copy.zone))) {
		destroy(zone);
		return;
	}
	clones_made++;
	forks_of_forks += original->real->source && original->real->source->original;
}

/* Only the pages that the model follows are written, or the pool would run out. */
static bool restore_pages(const struct modelled_zone *zone, uint64_t saved)
{
	for (uint64_t at = 0; at < ZONE_BYTES;) {
		struct alcove_zone_read read = {saved, at, HOST_BUFFER,
						(1 + random_below(512)) * PAGE_BYTES};

		assert_int_equal(CALL(ZONE_READ, &read), ALCOVE_OK);
		at = read.address + read.bytes;
		for (unsigned place = 0; place < PLACES; place++) {
			uint64_t offset = address_of(place) - read.address;
			struct alcove_zone_grant grant = {zone->handle,
							  .address = address_of(place)};

			if (offset >= read.bytes)
				continue;
			if (!succeeds(CALL(ZONE_GRANT, &grant)))
				return false;
			memcpy(fake.memory + grant.frame + address_of(place) - grant.address,
			       fake.memory + HOST_BUFFER + offset, PAGE_BYTES);
		}
	}
	return true;
}

static void restore(struct modelled_zone *zone, const struct modelled_zone *saved)
{
	struct alcove_vcpu_record record;

	assert_int_equal(host_save(saved->handle, 0, &record), ALCOVE_OK);
	inherit(zone, saved);
	if (restore_pages(zone, saved->handle) && succeeds(host_load(zone->handle, 0, &record)))
		zones_restored++;
	else
		destroy(zone);
}

static void create(struct modelled_zone *zone)
{
	const struct modelled_zone *source = &zones[random_below(MAX_LIVE)];
	struct alcove_zone_create create = {
		.memory_bytes = ZONE_BYTES, .vcpus = 1, .tsc_khz = HOST_TSC_KHZ};
	struct alcove_zone_copy copy = {.source = source->handle};

	if (source->is_template) {
		if (!source->is_clone && !source->real->working_set.has_warm_up)
			copy.flags = ALCOVE_COPY_TEACH;
		if (!succeeds(CALL(ZONE_COPY, &copy)))
			return;
		follow(zone, copy.zone);
		inherit(zone, source);
		assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, copy.zone), ALCOVE_OK);
		copies_made++;
	} else if (source->handle && random_below(2)) {
		clone(zone, source);
	} else if (succeeds(CALL(ZONE_CREATE, &create))) {
		follow(zone, create.zone);
		if (source != zone && source->handle && random_below(2))
			restore(zone, source);
		else
			CALL(VCPU_START, &(struct alcove_vcpu_start){.zone = create.zone});
	}
}

static void destroy(struct modelled_zone *zone)
{
	bool has_copies = false;

	for (unsigned i = 0; i < MAX_LIVE; i++)
		has_copies |= zones[i].handle && zones[i].real->source == zone->real;
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_DESTROY, zone->handle),
			 has_copies ? ALCOVE_ERR_BUSY : ALCOVE_OK);
	if (has_copies)
		return;
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_DESTROY, zone->handle), ALCOVE_ERR_NOT_FOUND);
	*zone = (struct modelled_zone){0};
}

static void freeze(struct modelled_zone *zone)
{
	const struct zone *source = zone->real->source;

	zone->is_template = !source || zone->is_clone ||
			    (!source->source && !source->original && !zone->real->is_warm_up);
	frozen_copies += zone->is_template && source && !zone->is_clone;
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, zone->handle),
			 zone->is_template ? ALCOVE_OK : ALCOVE_ERR_STATE);
}

static bool runs(const struct modelled_zone *zone, struct fake_op op)
{
	bool is_dry = RUN(zone->handle, op).exit.reason == ALCOVE_EXIT_NO_MEMORY;

	fake.zone.count = fake.zone.next = 0;
	return succeeds(is_dry ? ALCOVE_ERR_NO_MEMORY : ALCOVE_OK);
}

static void access_from_zone(struct modelled_zone *zone)
{
	unsigned place = random_below(PLACES);
	uint64_t word = random_below(INT32_MAX) + 1;

	if (runs(zone, (struct fake_op)LOAD(address_of(place))))
		assert_int_equal(fake.zone.loaded, zone->words[place]);
	if (random_below(2) && runs(zone, (struct fake_op)STORE(address_of(place), word)))
		zone->words[place] = word;
	if (runs(zone, (struct fake_op)RDMSR(MSR_LSTAR)))
		assert_int_equal(fake.zone.loaded, zone->register_word);
	if (random_below(2) && runs(zone, (struct fake_op)WRMSR(MSR_LSTAR, word)))
		zone->register_word = word;
}

static void access_from_dom0(struct modelled_zone *zone)
{
	unsigned place = random_below(PLACES);
	struct alcove_zone_grant grant = {zone->handle, address_of(place),
					  .flags = random_below(2) ? ALCOVE_GRANT_LARGE : 0};

	if (!succeeds(CALL(ZONE_GRANT, &grant)))
		return;

	phys_t frame = grant.frame + address_of(place) - grant.address;

	RUN_DOM0(LOAD(frame), STORE(frame, zone->words[place] + 1));
	host_expect_event(&fake.dom0, 0);
	assert_int_equal(fake.dom0.loaded, zone->words[place]++);
}

static void sync_every_cpu(void)
{
	for (fake.cpu_index = FAKE_CPUS; fake.cpu_index-- > 0;)
		host_call_at(ALCOVE_CALL_CPU_SYNC, 0, 0);
	fake.cpu_index = 0;
}

/* A copy finds its template's page again. */
static void discard(struct modelled_zone *zone)
{
	unsigned first = random_below(PLACES / 4) * 4;
	struct alcove_zone_discard range = {zone->handle, address_of(first), LARGE_PAGE_BYTES};

	while (range.bytes)
		assert_int_equal(CALL(ZONE_DISCARD, &range), ALCOVE_OK);
	sync_every_cpu();
	memset(&zone->words[first], 0, 4 * sizeof(uint64_t));
	for (unsigned i = 0; i < MAX_LIVE; i++) {
		if (zones[i].handle && zones[i].real == zone->real->source)
			memcpy(&zone->words[first], &zones[i].words[first], 4 * sizeof(uint64_t));
	}
}

/* Neither changes what the zone sees. */
static void shed_or_refill(const struct modelled_zone *zone)
{
	uint64_t bytes = zone->real->resident_bytes;

	if (!zone->real->source || zone->real->is_warm_up)
		return;
	assert_int_equal(
		host_steps(random_below(2) ? ALCOVE_CALL_ZONE_SHED : ALCOVE_CALL_ZONE_PREFILL,
			   zone->handle),
		ALCOVE_OK);
	sheddings += zone->real->resident_bytes < bytes;
}

/* With no IPIs, so that it is up to the hypervisor to wait for the CPUs. */
static void reclaim_a_little(void)
{
	for (unsigned i = random_below(8); i; i--)
		host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0);
}

/* dom0 uses the block, so that some CPU has it in its TLB when it is lent again. */
static void take_back_a_block(void)
{
	phys_t block = host_take_back(random_below(2));

	if (!block)
		return;
	blocks_returned++;
	assert_true(is_all_zero(fake.memory + block, LARGE_PAGE_BYTES));
	RUN_DOM0(STORE(block, 1), STORE(block, 0));
	host_expect_event(&fake.dom0, 0);
}

static void lend_some_blocks(void)
{
	uint64_t offered = random_below(2) ? HOST_POOL_BYTES : random_below(3) * LARGE_PAGE_BYTES;

	limit_bytes = pool_lent_bytes() + host_offer(0, offered).bytes;
	for (unsigned i = 0; i < HOST_BLOCKS; i++) {
		if (pool_is_lent(host_block(i)))
			assert_int_equal(host_lend(host_block(i), 0), ALCOVE_ERR_STATE);
		else if (pool_lent_bytes() == limit_bytes)
			assert_int_equal(host_lend(host_block(i), 0), ALCOVE_ERR_LIMIT);
		else if (random_below(8))
			assert_int_equal(host_lend(host_block(i), random_below(2)), ALCOVE_OK);
	}
}

static void free_hoarded(uint64_t count)
{
	for (; hoard && count; count--) {
		void **page = hoard;

		hoard = *page;
		heap_free_page(page);
	}
}

static void starve_heap(void)
{
	for (void **page; (page = heap_alloc_page(HEAP_FOR_ZONE)); hoard = page)
		*page = hoard;
	free_hoarded(random_below(2) ? random_below(8) : 200);
}

static void take_a_step(void)
{
	struct modelled_zone *zone = &zones[random_below(MAX_LIVE)];
	unsigned choice = random_below(110);

	fake.cpu_index = random_below(FAKE_CPUS);
	if (choice < 3)
		starve_heap();
	else if (choice < 10)
		reclaim_a_little();
	else if (choice >= 105)
		take_back_a_block();
	else if (choice >= 100)
		lend_some_blocks();
	else if (!zone->handle)
		create(zone);
	else if (choice < 15)
		destroy(zone);
	else if (zone->is_template)
		assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = zone->handle}),
				 ALCOVE_ERR_NOT_FOUND);
	else if (choice < 17)
		freeze(zone);
	else if (choice < 24)
		discard(zone);
	else if (choice < 32)
		shed_or_refill(zone);
	else if (choice < 55)
		access_from_dom0(zone);
	else
		access_from_zone(zone);
}

static uint64_t index_in_pool(phys_t frame)
{
	assert_true(pool_is_lent(frame));
	return frame % GIB / PAGE_BYTES + (frame >= 5 * GIB ? POOL_PAGES / 2 : 0);
}

static uint64_t note_frames(const struct modelled_zone *zone, const struct modelled_zone **owners)
{
	uint64_t bytes = 0;

	for (uint64_t at = 0; at < ZONE_BYTES;) {
		struct extent page = page_table_lookup(&zone->real->nested, at);

		for (uint64_t i = 0; page.is_mapped && i < page.bytes / PAGE_BYTES; i++) {
			const struct modelled_zone **owner = &owners[index_in_pool(page.frame) + i];

			if (*owner)
				fail_msg("a frame has two owners");
			*owner = zone;
			bytes += PAGE_BYTES;
		}
		at = align_down(at, page.bytes) + page.bytes;
	}
	return bytes;
}

/* dom0's translations are one to one, and are the only ones that lead to their own address. */
static void check_tlbs(const struct modelled_zone **owners)
{
	for (const struct fake_cpu *cpu = fake.cpus; cpu < fake.cpus + FAKE_CPUS; cpu++) {
		for (unsigned i = 0; i < cpu->tlb_count; i++) {
			phys_t cached = cpu->tlb[i].frame, granted;

			if (cpu->tlb[i].page == cached / PAGE_BYTES && pool_is_lent(cached) &&
			    owners[index_in_pool(cached)])
				assert_true(fake_walk(this_cpu()->dom0->nested_root, cached,
						      &granted) ||
					    owners[index_in_pool(cached)]->is_template);
		}
	}
}

static void check_frames(bool also_dom0s)
{
	const struct modelled_zone *owners[POOL_PAGES] = {0};
	uint64_t owned_bytes = 0;
	phys_t frame;

	for (unsigned i = 0; i < MAX_LIVE; i++)
		owned_bytes += zones[i].handle ? note_frames(&zones[i], owners) : 0;
	assert_int_equal(owned_bytes + pool_free_bytes(), limit_bytes);
	for (unsigned i = 0; also_dom0s && i < HOST_BLOCKS; i++) {
		for (phys_t at = host_block(i); at < host_block(i) + LARGE_PAGE_BYTES;
		     at += PAGE_BYTES) {
			bool is_reached = fake_walk(this_cpu()->dom0->nested_root, at, &frame);

			if (!pool_is_lent(at))
				assert_true(is_reached && frame == at);
			else if (!owners[index_in_pool(at)] ||
				 owners[index_in_pool(at)]->is_template)
				assert_false(is_reached);
		}
	}
	check_tlbs(owners);
}

static void no_frame_has_two_owners_and_none_is_lost(void **state)
{
	refusals_for_memory = copies_made = clones_made = zones_restored = forks_of_forks = 0;
	blocks_returned = frozen_copies = sheddings = 0;
	limit_bytes = HOST_POOL_BYTES;
	fake.cpu_index = 1;
	assert_int_equal(CALL(CPU_DESCRIBE, &(struct alcove_cpu_describe){.node = 1}), ALCOVE_OK);
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		random_state[0] = random_state[1] = random_state[2] = seed;
		for (unsigned step = 0; step < STEPS; step++) {
			take_a_step();
			check_frames(step % 50 == 0);
		}
		/* Copies go first, then frozen clones and copies, and then templates. */
		for (unsigned i = 0; i < 4 * MAX_LIVE; i++) {
			if (zones[i % MAX_LIVE].handle)
				destroy(&zones[i % MAX_LIVE]);
		}
	}
	free_hoarded(UINT64_MAX);
	assert_true(refusals_for_memory > 100 && copies_made > 20 && blocks_returned > 100);
	assert_true(clones_made > 20 && zones_restored > 10 && forks_of_forks > 0);
	assert_true(frozen_copies > 0 && sheddings > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {HOST_TEST(no_frame_has_two_owners_and_none_is_lost)};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
