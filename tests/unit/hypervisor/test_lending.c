/* Blocks on their way between dom0 and the pool, NUMA nodes, and poisoned pages. */
#include "host.h"
#include "memory/pool.h"
#include "svm/hardware.h"

#define SECRET 0x5ec2e75ec2e7
#define DIRECT_MAP 0xffff888000000000

static void take_all_back(void)
{
	while (host_take_back(0))
		;
	assert_int_equal(host_info().pool_lent_bytes, 0);
}

static void describe_cpu(unsigned index, unsigned node)
{
	fake.cpu_index = index;
	assert_int_equal(CALL(CPU_DESCRIBE, (&(struct alcove_cpu_describe){
						    .node = node, .direct_map = DIRECT_MAP})),
			 ALCOVE_OK);
}

static phys_t frame_of(uint64_t zone, uint64_t address)
{
	phys_t frame = 0;

	assert_true(fake_walk(host_vcpu(zone, 0)->nested_root, address, &frame));
	return frame;
}

static uint32_t abandon_if_stuck(struct alcove_vcpu_run run)
{
	fake.zone.count = fake.zone.next = 0;
	return run.exit.reason;
}

#define TRY(zone, ...) abandon_if_stuck(RUN(zone, __VA_ARGS__))

static void a_lent_block_is_used_only_once_no_cpu_of_dom0s_reaches_it(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	take_all_back();
	fake.cpu_index = 1;
	RUN_DOM0(LOAD(GIB));
	fake.cpu_index = 0;
	host_offer(0, LARGE_PAGE_BYTES);
	assert_int_equal(host_lend(GIB, 0), ALCOVE_OK);
	for (unsigned i = 0; i < 3; i++)
		assert_int_equal(host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0), ALCOVE_ERR_UNSYNCED);
	assert_int_equal(TRY(zone, STORE(0, SECRET)), ALCOVE_EXIT_NO_MEMORY);
	assert_int_equal(host_take_back(0), 0);
	host_reclaim();
	assert_int_equal(TRY(zone, STORE(0, SECRET)), ALCOVE_EXIT_HOST);
	assert_int_equal(frame_of(zone, 0), GIB);
	fake.cpu_index = 1;
	RUN_DOM0(LOAD(GIB));
	host_expect_event(&fake.dom0, EVENT_PF);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO, GIB, sizeof(struct alcove_host_info)),
			 ALCOVE_ERR_ADDRESS);
}

static void a_block_comes_back_only_whole_and_cleared_and_as_a_large_page(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1), heap_pages;
	phys_t frame = host_grant(zone, 0, 0).frame, block = align_down(frame, LARGE_PAGE_BYTES);

	RUN(zone, STORE(0, SECRET));
	while (host_take_back(0))
		assert_true(pool_is_lent(frame));
	host_destroy(zone);
	assert_int_equal(host_take_back(0), 0);
	host_reclaim();
	assert_int_equal(host_take_back(0), block);
	fake.dom0.loaded = 1;
	RUN_DOM0(LOAD(frame));
	assert_int_equal(fake.dom0.loaded, 0);
	assert_true(fake_walk(this_cpu()->dom0->nested_root, frame, &frame) & PTE_LARGE);
	heap_pages = heap_free_pages();
	assert_int_equal(host_lend(block, 0), ALCOVE_OK);
	assert_int_equal(heap_free_pages(), heap_pages);
}

static void only_ram_is_lent_and_never_dom0s_floor(void **state)
{
	const phys_t bad[] = {0, GIB + PAGE_BYTES, HOST_HEAP, 3 * GIB, BIT(63)};

	assert_int_equal(host_lend(2 * MIB, 0), ALCOVE_ERR_LIMIT);
	assert_int_equal(host_offer(0, GIB).bytes, 0);
	assert_int_equal(host_lend(2 * MIB, 0), ALCOVE_ERR_LIMIT);
	assert_int_equal(host_lend(GIB, 0), ALCOVE_ERR_STATE);
	take_all_back();
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(host_lend(bad[i], 0), ALCOVE_ERR_INVALID);
	assert_int_equal(host_lend(GIB, ALCOVE_MAX_NODES), ALCOVE_ERR_INVALID);
	assert_int_equal(CALL(POOL_RETURN, &(struct alcove_pool_block){.node = ALCOVE_MAX_NODES}),
			 ALCOVE_ERR_INVALID);
	assert_int_equal(CALL(POOL_OFFER, &(struct alcove_pool_offer){.node = ALCOVE_MAX_NODES}),
			 ALCOVE_ERR_INVALID);
	assert_int_equal(
		CALL(CPU_DESCRIBE, &(struct alcove_cpu_describe){.node = ALCOVE_MAX_NODES}),
		ALCOVE_ERR_INVALID);
}

static void the_reserve_is_held_back_until_dom0_has_no_more(void **state)
{
	const uint64_t reserve = ALCOVE_RESERVE_BYTES(HOST_POOL_BYTES);
	uint64_t zone = host_zone(8 * MIB, 1), at = 0;

	take_all_back();
	assert_int_equal(host_lend(GIB, 0), ALCOVE_OK);
	host_reclaim();
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES);
	while (TRY(zone, LOAD(at)) == ALCOVE_EXIT_HOST)
		at += PAGE_BYTES;
	assert_int_equal(at, LARGE_PAGE_BYTES - reserve);
	host_offer(0, 0);
	assert_int_equal(host_info().pool_free_bytes, reserve);
	assert_int_equal(TRY(zone, LOAD(at)), ALCOVE_EXIT_HOST);
}

static void an_offer_that_comes_to_nothing_forgives_no_overdraft(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1), at = 0;

	take_all_back();
	assert_int_equal(host_lend(GIB, 0), ALCOVE_OK);
	host_reclaim();
	host_offer(0, 0);
	for (; !host_zone_info(zone).shortages; at += PAGE_BYTES)
		host_grant(zone, at, 0);
	host_offer(0, GIB);
	assert_int_equal(TRY(zone, LOAD(at)), ALCOVE_EXIT_NO_MEMORY);
	host_offer(0, 0);
	assert_int_equal(host_zone_info(zone).shortages, ALCOVE_SHORT_OVERDRAWN);
}

static void dom0_is_asked_ahead_of_need(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	struct alcove_vcpu_run run = {.zone = zone};

	/* A CPU looks when it fills its stock, which lasts for so many first touches. */
	const unsigned touches = 65;
	uint64_t at = 0;

	while (host_offer(0, GIB).blocks_at_hand > ALCOVE_BLOCKS_AHEAD / 2 + 2)
		assert_true(host_take_back(0));
	for (unsigned round = 0; round < 5; round++) {
		uint32_t flags = 0;

		for (unsigned i = 0; i < touches; i++, at += PAGE_BYTES) {
			SCRIPT(&fake.zone, LOAD(at));
			assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
			flags |= run.flags;
			run.flags = 0;
		}
		assert_int_equal(flags, host_offer(0, GIB).blocks_at_hand < ALCOVE_BLOCKS_AHEAD / 2
						? ALCOVE_RUN_LEND
						: 0);
		assert_true(host_take_back(0));
	}
}

static void a_cpu_takes_another_nodes_pages_only_when_dom0_has_no_more(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	take_all_back();
	assert_int_equal(host_lend(GIB, 0), ALCOVE_OK);
	assert_int_equal(host_lend(5 * GIB, 1), ALCOVE_OK);
	host_reclaim();
	for (unsigned node = 0; node < 2; node++) {
		describe_cpu(node, node);
		RUN(zone, LOAD(node * PAGE_BYTES));
		assert_int_equal(frame_of(zone, node * PAGE_BYTES), node ? 5 * GIB : GIB);
	}
	describe_cpu(2, 2);
	assert_int_equal(TRY(zone, LOAD(MIB)), ALCOVE_EXIT_NO_MEMORY);
	host_offer(2, 0);
	assert_int_equal(TRY(zone, LOAD(MIB)), ALCOVE_EXIT_HOST);
}

static void a_read_that_strays_into_a_lent_block_is_a_page_fault_there(void **state)
{
	describe_cpu(0, 0);
	RUN_DOM0(LOAD(5 * GIB));
	host_expect_event(&fake.dom0, EVENT_PF);
	assert_int_equal(host_vendor == ALCOVE_BACKEND_SVM
				 ? ((struct vmcb *)this_cpu()->dom0->control)->cr2
				 : FAKE_CPU->registers[REGISTER_CR2],
			 DIRECT_MAP + 5 * GIB);
	fake.privilege = 3;
	RUN_DOM0(LOAD(5 * GIB));
	host_expect_event(&fake.dom0, EVENT_GP);
}

static uint64_t poison(phys_t address)
{
	struct alcove_pool_poison request = {.address = address};

	assert_int_equal(CALL(POOL_POISON, &request), ALCOVE_OK);
	return request.zone;
}

static void a_memory_error_stops_the_pages_owner_and_retires_its_block(void **state)
{
	uint64_t hurt = host_zone(8 * MIB, 1), neighbour = host_zone(8 * MIB, 1);

	RUN(hurt, STORE(0, SECRET));
	RUN(neighbour, STORE(0, 7));

	phys_t frame = frame_of(hurt, 0), block = align_down(frame, LARGE_PAGE_BYTES);

	assert_int_equal(align_down(frame_of(neighbour, 0), LARGE_PAGE_BYTES), block);
	assert_int_equal(CALL(POOL_POISON, &(struct alcove_pool_poison){.address = 2 * MIB}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(poison(frame + 64), hurt);
	assert_int_equal(host_run(hurt, 0).exit.stop_reason, ALCOVE_STOP_MEMORY_ERROR);
	assert_int_equal(TRY(neighbour, LOAD(PAGE_BYTES), LOAD(0)), ALCOVE_EXIT_HOST);
	assert_int_equal(fake.zone.loaded, 7);
	assert_int_not_equal(align_down(frame_of(neighbour, PAGE_BYTES), LARGE_PAGE_BYTES), block);
	host_destroy(hurt);
	host_destroy(neighbour);
	host_reclaim();
	while (host_take_back(0))
		;
	assert_true(pool_is_lent(frame) && host_info().pool_lent_bytes == LARGE_PAGE_BYTES);
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES - LARGE_PAGE_BYTES);
	/* Not even clearing has touched it. */
	assert_int_equal(*(uint64_t *)(fake.memory + frame), SECRET);
}

static void each_cpu_takes_first_touches_from_a_stock_of_its_own(void **state)
{
	const unsigned pages = 32;
	uint64_t zones[2] = {host_zone(8 * MIB, 1), host_zone(8 * MIB, 1)};

	for (unsigned i = 0; i < 2 * pages; i++) {
		fake.cpu_index = i % 2;
		RUN(zones[i % 2], STORE(i / 2 * PAGE_BYTES, 1));
	}
	for (unsigned i = 4; i < 2 * pages; i++) {
		assert_int_equal(frame_of(zones[i % 2], i / 2 * PAGE_BYTES),
				 frame_of(zones[i % 2], (i / 2 - 1) * PAGE_BYTES) + PAGE_BYTES);
	}
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES - 2 * pages * PAGE_BYTES);
	host_destroy(zones[0]);
	host_destroy(zones[1]);
	host_reclaim();
	take_all_back();
}

static void a_poisoned_frame_leaves_the_stock_that_it_is_in(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, STORE(0, 1));

	phys_t next = frame_of(zone, 0) + PAGE_BYTES;

	fake.cpu_index = 1;
	assert_int_equal(poison(next), 0);
	fake.cpu_index = 0;
	RUN(zone, STORE(PAGE_BYTES, 1));
	assert_int_not_equal(frame_of(zone, PAGE_BYTES) / LARGE_PAGE_BYTES,
			     next / LARGE_PAGE_BYTES);
	assert_int_equal(host_info().pool_free_bytes,
			 HOST_POOL_BYTES - LARGE_PAGE_BYTES - PAGE_BYTES);
}

static uint64_t copy_of(uint64_t template, uint32_t flags)
{
	struct alcove_zone_copy copy = {.source = template, .flags = flags};

	assert_int_equal(CALL(ZONE_COPY, &copy), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, copy.zone), ALCOVE_OK);
	return copy.zone;
}

static void an_error_in_a_template_stops_only_the_copies_that_need_that_page(void **state)
{
	uint64_t template = host_zone(8 * MIB, 1), copies[4];

	RUN(template, STORE(0, 1), STORE(PAGE_BYTES, 2));

	phys_t frame = frame_of(template, 0);

	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_OK);
	for (size_t i = 0; i < COUNT_OF(copies); i++)
		copies[i] = copy_of(template, 0);
	RUN(copies[0], LOAD(0));
	assert_int_equal(poison(frame), template);
	assert_int_equal(CALL(ZONE_COPY, &(struct alcove_zone_copy){.source = template}),
			 ALCOVE_ERR_STATE);
	assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = template}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(TRY(copies[0], LOAD(0), LOAD(PAGE_BYTES)), ALCOVE_EXIT_HOST);
	assert_int_equal(fake.zone.loaded, 2);
	TRY(copies[1], LOAD(0));
	assert_int_equal(CALL(ZONE_GRANT, &(struct alcove_zone_grant){.zone = copies[2]}),
			 ALCOVE_ERR_STATE);
	assert_int_equal(CALL(ZONE_READ,
			      (&(struct alcove_zone_read){copies[3], 0, HOST_BUFFER, PAGE_BYTES})),
			 ALCOVE_ERR_STATE);
	for (size_t i = 0; i < COUNT_OF(copies); i++) {
		assert_int_equal(host_zone_info(copies[i]).stop_reason,
				 i ? ALCOVE_STOP_MEMORY_ERROR : 0);
		host_destroy(copies[i]);
	}
	host_destroy(template);
}

static void a_poisoned_page_is_no_spare(void **state)
{
	uint64_t template = host_zone(8 * MIB, 1), zone;

	RUN(template, STORE(0, 1));
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_OK);
	zone = copy_of(template, ALCOVE_COPY_TEACH);
	RUN(zone, LOAD(0));
	host_destroy(zone);
	for (unsigned is_spare_already = 0; is_spare_already < 2; is_spare_already++) {
		zone = copy_of(template, 0);

		phys_t frame = frame_of(zone, 0);

		if (is_spare_already)
			host_destroy(zone);
		assert_int_equal(poison(frame), is_spare_already ? 0 : zone);
		if (!is_spare_already)
			host_destroy(zone);
		zone = copy_of(template, 0);
		assert_int_not_equal(frame_of(zone, 0), frame);
		host_destroy(zone);
	}
	host_destroy(template);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(a_lent_block_is_used_only_once_no_cpu_of_dom0s_reaches_it),
		HOST_TEST(a_block_comes_back_only_whole_and_cleared_and_as_a_large_page),
		HOST_TEST(only_ram_is_lent_and_never_dom0s_floor),
		HOST_TEST(the_reserve_is_held_back_until_dom0_has_no_more),
		HOST_TEST(an_offer_that_comes_to_nothing_forgives_no_overdraft),
		HOST_TEST(dom0_is_asked_ahead_of_need),
		HOST_TEST(a_cpu_takes_another_nodes_pages_only_when_dom0_has_no_more),
		HOST_TEST(a_read_that_strays_into_a_lent_block_is_a_page_fault_there),
		HOST_TEST(a_memory_error_stops_the_pages_owner_and_retires_its_block),
		HOST_TEST(each_cpu_takes_first_touches_from_a_stock_of_its_own),
		HOST_TEST(a_poisoned_frame_leaves_the_stock_that_it_is_in),
		HOST_TEST(an_error_in_a_template_stops_only_the_copies_that_need_that_page),
		HOST_TEST(a_poisoned_page_is_no_spare),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
