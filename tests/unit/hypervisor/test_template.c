/* Templates, their private copies, the working set, and memory that a live zone gives back. */
#include "host.h"

#define CODE 0x1000 /* only ever read */
#define DATA 0x2000
#define FRESH 0x400000

static uint64_t template;

static int set_up(void **state)
{
	host_set_up(state);
	template = host_zone(16 * MIB, 2);
	RUN(template, STORE(CODE, 0xc0de), STORE(DATA, 0xda7a), WRMSR(MSR_LSTAR, 0x1234));
	host_grant(template, DATA, 0);
	fake.tsc += 5000;
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_OK);
	return 0;
}

static int tear_down(void **state)
{
	for (struct alcove_zone_info info = {0}; CALL(ZONE_NEXT, &info) == ALCOVE_OK;)
		host_destroy(info.zone);
	host_destroy(template);
	assert_int_equal(host_info().templates, 0);
	return host_tear_down(state);
}

static uint64_t copy_with(uint32_t flags)
{
	struct alcove_zone_copy copy = {.source = template, .flags = flags};

	assert_int_equal(CALL(ZONE_COPY, &copy), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, copy.zone), ALCOVE_OK);
	return copy.zone;
}

static uint64_t load(uint64_t zone, uint64_t address)
{
	RUN(zone, LOAD(address));
	return fake.zone.loaded;
}

static phys_t frame_of(uint64_t zone, uint64_t address)
{
	phys_t frame = 0;

	fake_walk(host_vcpu(zone, 0)->nested_root, address, &frame);
	return frame;
}

static uint64_t counter(enum alcove_counter which)
{
	struct alcove_host_counters counters = {0};

	assert_int_equal(CALL(HOST_COUNTERS, &counters), ALCOVE_OK);
	return counters.count[which];
}

/* Leaves a spare of CODE. */
static phys_t warm_up_twice(void)
{
	uint64_t zone = copy_with(ALCOVE_COPY_TEACH);

	RUN(zone, LOAD(CODE), LOAD(DATA), STORE(DATA, 1), STORE(FRESH, 1));
	host_destroy(zone);
	zone = copy_with(0);

	phys_t code = frame_of(zone, CODE);

	host_destroy(zone);
	host_reclaim();
	return code;
}

static void copies_are_private(void **state)
{
	uint64_t first = copy_with(0), second = copy_with(0);

	assert_true(host_info().zones == 2 && host_info().templates == 1);
	RUN(first, LOAD(CODE), STORE(DATA, 1), STORE(FRESH, 1));
	assert_int_equal(load(second, DATA), 0xda7a);
	assert_int_equal(load(second, FRESH), 0);
	assert_int_equal(load(second, CODE), 0xc0de);
	assert_int_not_equal(frame_of(first, CODE), frame_of(second, CODE));
	assert_int_equal(load(first, DATA), 1);
}

static void a_copy_goes_on_with_the_templates_registers_and_tsc(void **state)
{
	fake.tsc += 1000000;
	fake.cpu_index = 1;

	uint64_t zone = copy_with(0);

	fake.tsc += 7;
	RUN(zone, RDMSR(MSR_LSTAR));
	assert_int_equal(fake.zone.loaded, 0x1234);
	RUN(zone, RDMSR(MSR_TSC));
	assert_int_equal(host_vcpu(zone, 0)->gpr[ALCOVE_RAX], 5007);
	assert_int_equal(host_run(zone, 1).exit.reason, ALCOVE_EXIT_IDLE);
}

static void a_template_can_only_be_copied(void **state)
{
	uint64_t zone = copy_with(ALCOVE_COPY_TEACH);

	assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = template}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(CALL(ZONE_GRANT, &(struct alcove_zone_grant){.zone = template}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_DESTROY, template), ALCOVE_ERR_BUSY);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_ERR_STATE);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, zone), ALCOVE_ERR_STATE);
	assert_int_equal(CALL(ZONE_COPY, &(struct alcove_zone_copy){.source = zone}),
			 ALCOVE_ERR_STATE);

	struct alcove_zone_copy second_warm_up = {.source = template, .flags = ALCOVE_COPY_TEACH};

	assert_int_equal(CALL(ZONE_COPY, &second_warm_up), ALCOVE_ERR_STATE);
}

static void freezing_revokes_the_grants(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	phys_t frame = host_grant(zone, 0, 0).frame;

	RUN_DOM0(STORE(frame, 1));
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, zone), ALCOVE_OK);
	RUN_DOM0(STORE(frame, 2));
	host_expect_event(&fake.dom0, EVENT_GP);
	host_destroy(zone);
}

static void the_working_set_is_filled_ahead_and_its_unwritten_pages_pass_on(void **state)
{
	uint64_t free_bytes = host_info().pool_free_bytes;
	phys_t code = warm_up_twice();

	assert_int_equal(host_info().pool_free_bytes, free_bytes);
	assert_int_equal(fake.pages_flushed, 1);

	uint64_t faults = counter(ALCOVE_COUNT_EXITS_MEMORY);
	uint64_t zone = copy_with(0), other = copy_with(0);

	assert_int_equal(counter(ALCOVE_COUNT_BYTES_REUSED), PAGE_BYTES);
	assert_true(frame_of(zone, CODE) == code && frame_of(other, CODE) != code);
	assert_true(load(zone, CODE) == 0xc0de && load(zone, DATA) == 0xda7a && !load(zone, FRESH));
	RUN(zone, STORE(DATA, 2), STORE(FRESH, 2));
	assert_int_equal(counter(ALCOVE_COUNT_EXITS_MEMORY), faults);

	/* What a later copy touches adds nothing. */
	load(zone, 0x3000);
	host_destroy(zone);
	assert_int_equal(host_zone_info(copy_with(0)).resident_bytes, 3 * PAGE_BYTES);
}

static void a_page_that_anyone_could_write_never_passes_on(void **state)
{
	for (warm_up_twice(); fake.pages_flushed <= 3; host_destroy(copy_with(0))) {
		uint64_t zone = copy_with(0);

		if (fake.pages_flushed == 1)
			RUN(zone, LOAD(CODE), STORE(CODE, 0xbad));
		else if (fake.pages_flushed == 2)
			RUN(zone, WRMSR(0x4b564d00, CODE)); /* has the hypervisor write it */
		else
			RUN_DOM0(STORE(host_grant(zone, CODE, 0).frame, 0xbad));
		assert_int_not_equal(load(zone, CODE), 0xc0de);
		host_destroy(zone);

		zone = copy_with(0);
		assert_int_equal(load(zone, CODE), 0xc0de);
		RUN(zone, STORE(CODE, 0));
		host_destroy(zone);
	}
}

static void forks_start_with_their_pages_and_leave_none_to_the_template(void **state)
{
	warm_up_twice();

	uint64_t parent = copy_with(0);
	struct alcove_zone_copy frozen = {.source = parent, .flags = ALCOVE_COPY_CLONE};

	RUN(parent, STORE(CODE, 0xbad), STORE(0x3000, 3));
	assert_int_equal(CALL(ZONE_COPY, &frozen), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, frozen.zone), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, frozen.zone), ALCOVE_OK);

	struct alcove_zone_copy fork = {.source = frozen.zone, .flags = ALCOVE_COPY_TEACH};
	uint64_t faults = counter(ALCOVE_COUNT_EXITS_MEMORY);

	assert_int_equal(CALL(ZONE_COPY, &fork), ALCOVE_ERR_STATE);
	fork.flags = 0;
	assert_int_equal(CALL(ZONE_COPY, &fork), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, fork.zone), ALCOVE_OK);
	assert_true(load(fork.zone, CODE) == 0xbad && load(fork.zone, 0x3000) == 3 &&
		    load(fork.zone, DATA) == 0xda7a);
	assert_int_equal(counter(ALCOVE_COUNT_EXITS_MEMORY), faults);
	host_destroy(fork.zone);
	host_destroy(frozen.zone);
	assert_int_equal(load(copy_with(0), CODE), 0xc0de);
}

static void copies_that_ended_together_each_leave_a_whole_spare(void **state)
{
	uint64_t zones[3];
	phys_t frames[3];

	warm_up_twice();
	for (int i = 0; i < 3; i++)
		frames[i] = frame_of(zones[i] = copy_with(0), CODE);
	for (int i = 0; i < 3; i++)
		host_destroy(zones[i]);
	host_reclaim();

	uint64_t reused = counter(ALCOVE_COUNT_BYTES_REUSED);

	/* The one at hand, and then the stack from its top. */
	for (int i = 0; i < 3; i++) {
		assert_int_equal(frame_of(zones[i] = copy_with(0), CODE), frames[(3 - i) % 3]);
		assert_int_equal(load(zones[i], CODE), 0xc0de);
	}
	assert_int_equal(counter(ALCOVE_COUNT_BYTES_REUSED) - reused, 3 * PAGE_BYTES);
	for (int i = 0; i < 3; i++)
		host_destroy(zones[i]);
}

static int64_t shed(uint64_t zone)
{
	return host_steps(ALCOVE_CALL_ZONE_SHED, zone);
}

static void an_idle_copy_sheds_what_it_never_wrote_and_no_cpu_keeps_it(void **state)
{
	phys_t code = warm_up_twice();
	uint64_t zone = copy_with(0);

	fake.cpu_index = 1;
	RUN(zone, LOAD(CODE), STORE(DATA, 7));
	fake.cpu_index = 0;
	assert_int_equal(shed(zone), ALCOVE_OK);
	assert_int_equal(host_zone_info(zone).resident_bytes, 2 * PAGE_BYTES);

	uint64_t heir = copy_with(0);

	assert_int_equal(frame_of(heir, CODE), code);
	RUN(heir, STORE(CODE, 0xbad));
	fake.cpu_index = 1;
	assert_true(load(zone, CODE) == 0xc0de && load(zone, DATA) == 7);
}

static void a_copy_can_refill_and_shed_again_but_not_while_it_runs(void **state)
{
	phys_t code = warm_up_twice();
	uint64_t zone = copy_with(0);

	for (int round = 0; round < 3; round++) {
		assert_int_equal(shed(zone), ALCOVE_OK);
		assert_int_equal(frame_of(zone, CODE), 0);
		assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, zone), ALCOVE_OK);
		assert_int_equal(frame_of(zone, CODE), code);
	}
	host_vcpu(zone, 1)->is_claimed = true;
	assert_int_equal(shed(zone), ALCOVE_ERR_BUSY);
	host_vcpu(zone, 1)->is_claimed = false;
	assert_true(frame_of(zone, CODE) == code && load(zone, CODE) == 0xc0de);
	assert_int_equal(shed(host_zone(8 * MIB, 1)), ALCOVE_ERR_STATE);
}

static void a_frozen_copy_has_a_working_set_of_its_own_and_is_the_last_such(void **state)
{
	uint64_t base = template;

	warm_up_twice();
	template = copy_with(0);
	RUN(template, STORE(0x3000, 3));
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_OK);

	uint64_t zone = copy_with(ALCOVE_COPY_TEACH);

	RUN(zone, LOAD(0x3000));
	host_destroy(zone);
	zone = copy_with(0);
	assert_true(frame_of(zone, 0x3000) && !frame_of(zone, CODE));
	assert_true(load(zone, 0x3000) == 3 && load(zone, CODE) == 0xc0de);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, zone), ALCOVE_ERR_STATE);
	host_destroy(zone);
	host_destroy(template);
	template = base;
	assert_int_equal(load(copy_with(0), 0x3000), 0);
}

static void spares_give_way_when_the_pool_is_dry(void **state)
{
	phys_t spare = warm_up_twice();
	uint64_t zone = host_zone(HOST_POOL_BYTES, 1);
	struct alcove_zone_grant grant = {.zone = zone};

	while (CALL(ZONE_GRANT, &grant) == ALCOVE_OK)
		grant.address += grant.bytes;
	assert_int_equal(host_info().pool_free_bytes, PAGE_BYTES);
	assert_int_equal(host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0), ALCOVE_ERR_UNSYNCED);
	host_reclaim();
	assert_int_equal(host_grant(zone, grant.address, 0).frame, spare);
	assert_int_equal(load(zone, grant.address), 0);
}

static int64_t discard(uint64_t zone, uint64_t address, uint64_t bytes)
{
	struct alcove_zone_discard request = {zone, address, bytes};
	int64_t status;

	do
		status = CALL(ZONE_DISCARD, &request);
	while (status == ALCOVE_OK && request.bytes);
	return status;
}

static void discarding_frees_whole_pages_and_no_cpu_keeps_them(void **state)
{
	uint64_t zone = copy_with(0);

	host_grant(zone, 8 * MIB, ALCOVE_GRANT_LARGE);
	fake.cpu_index = 1;
	RUN(zone, STORE(FRESH, 1), STORE(8 * MIB, 1));
	fake.cpu_index = 0;
	assert_int_equal(discard(zone, FRESH, 5 * MIB), ALCOVE_OK);
	assert_int_equal(host_zone_info(zone).resident_bytes, LARGE_PAGE_BYTES);
	assert_int_equal(host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0), ALCOVE_ERR_UNSYNCED);
	fake.cpu_index = 1;
	assert_true(load(zone, FRESH) == 0 && load(zone, 8 * MIB) == 1);

	assert_int_equal(discard(zone, 0, 16 * MIB), ALCOVE_OK);
	assert_int_equal(host_zone_info(zone).resident_bytes, 0);
	assert_int_equal(discard(zone, 1, PAGE_BYTES), ALCOVE_ERR_INVALID);
	assert_int_equal(discard(zone, 16 * MIB, PAGE_BYTES), ALCOVE_ERR_INVALID);
	assert_int_equal(discard(zone, PAGE_BYTES, -PAGE_BYTES), ALCOVE_ERR_INVALID);
}

#define TEMPLATE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEMPLATE_TEST(copies_are_private),
		TEMPLATE_TEST(a_copy_goes_on_with_the_templates_registers_and_tsc),
		TEMPLATE_TEST(a_template_can_only_be_copied),
		TEMPLATE_TEST(freezing_revokes_the_grants),
		TEMPLATE_TEST(the_working_set_is_filled_ahead_and_its_unwritten_pages_pass_on),
		TEMPLATE_TEST(a_page_that_anyone_could_write_never_passes_on),
		TEMPLATE_TEST(forks_start_with_their_pages_and_leave_none_to_the_template),
		TEMPLATE_TEST(copies_that_ended_together_each_leave_a_whole_spare),
		TEMPLATE_TEST(an_idle_copy_sheds_what_it_never_wrote_and_no_cpu_keeps_it),
		TEMPLATE_TEST(a_copy_can_refill_and_shed_again_but_not_while_it_runs),
		TEMPLATE_TEST(a_frozen_copy_has_a_working_set_of_its_own_and_is_the_last_such),
		TEMPLATE_TEST(spares_give_way_when_the_pool_is_dry),
		TEMPLATE_TEST(discarding_frees_whole_pages_and_no_cpu_keeps_them),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
