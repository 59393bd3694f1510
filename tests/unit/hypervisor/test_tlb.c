/* No guest ever uses a stale translation, on a machine that keeps them all. */
#include "host.h"

#define LOAD_LINEAR DO(OP_LOAD_LINEAR)
#define REMAP(to) {.code = OP_REMAP_LINEAR, .address = (to)}

/* Without this, the others would prove nothing. */
static void the_fake_does_keep_stale_entries(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, STORE(0x1000, 1), STORE(0x2000, 2), REMAP(0x1000), LOAD_LINEAR);
	unsigned flushes = FAKE_CPU->flushes;

	fake.linear_target = 0x2000;
	RUN(zone, LOAD_LINEAR);
	assert_int_equal(fake.zone.loaded, 1);
	assert_int_equal(FAKE_CPU->flushes, flushes);
}

static void a_frame_waits_for_every_cpu_to_flush(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	phys_t frame = host_grant(zone, 0, 0).frame;

	fake.cpu_index = 2;
	RUN_DOM0(STORE(frame, 7));
	fake.cpu_index = 0;
	host_destroy(zone);

	/* CPU 2 has not left dom0 since, and could still write the frame. */
	fake.cpu_index = 1;
	assert_int_equal(host_call_at(ALCOVE_CALL_CPU_SYNC, 0, 0), ALCOVE_OK);
	assert_int_equal(host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0), ALCOVE_ERR_UNSYNCED);
	zone = host_zone(HOST_POOL_BYTES, 1);
	for (uint64_t at = 0; at < HOST_POOL_BYTES - PAGE_BYTES; at += PAGE_BYTES)
		assert_int_not_equal(host_grant(zone, at, 0).frame, frame);

	host_reclaim();
	assert_int_equal(host_grant(zone, HOST_POOL_BYTES - PAGE_BYTES, 0).frame, frame);
	assert_int_equal(*(uint64_t *)(fake.memory + frame), 0);
}

static void an_ending_of_many_steps_costs_other_cpus_one_flush(void **state)
{
	struct alcove_zone_handle ending = {host_zone(HOST_POOL_BYTES, 1)};
	unsigned steps = 0;

	for (uint64_t at = 0; at < HOST_POOL_BYTES; at += 2 * MIB)
		RUN(ending.zone, STORE(at, 1));
	fake.cpu_index = 1;
	assert_int_equal(host_call_at(ALCOVE_CALL_CPU_SYNC, 0, 0), ALCOVE_OK);

	unsigned flushes = FAKE_CPU->flushes;

	for (int64_t status = ALCOVE_ERR_AGAIN; status == ALCOVE_ERR_AGAIN; steps++) {
		fake.cpu_index = 0;
		status = CALL(ZONE_DESTROY, &ending);
		fake.cpu_index = 1;
		assert_int_equal(host_call_at(ALCOVE_CALL_CPU_SYNC, 0, 0), ALCOVE_OK);
	}
	assert_true(steps > 2);
	assert_int_equal(FAKE_CPU->flushes, flushes + 1);
}

static void a_revoked_grant_leaves_every_tlb(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	phys_t frame = host_grant(zone, 0, 0).frame;

	fake.cpu_index = 2;
	RUN_DOM0(LOAD(frame));
	fake.cpu_index = 0;
	host_destroy(zone);
	host_reclaim();
	fake.cpu_index = 2;
	RUN_DOM0(LOAD(frame));
	host_expect_event(&fake.dom0, EVENT_PF);
}

static void a_reused_root_table_brings_no_translations(void **state)
{
	uint64_t old = host_zone(8 * MIB, 1);
	phys_t root = host_vcpu(old, 0)->nested_root;
	uint64_t new;

	fake.cpu_index = 1;
	RUN(old, STORE(0, 7));
	fake.cpu_index = 0;
	host_destroy(old);
	do
		new = host_zone(8 * MIB, 1);
	while (host_vcpu(new, 0)->nested_root != root && host_info().zones < 10);
	assert_int_equal(host_vcpu(new, 0)->nested_root, root);
	fake.cpu_index = 1;
	RUN(new, LOAD(0));
	assert_int_equal(fake.zone.loaded, 0);
}

static void tags_wrap_around_without_mixing_zones(void **state)
{
	uint64_t zones[20];

	virt_limits.last_tag = 7;
	for (size_t i = 0; i < COUNT_OF(zones); i++) {
		zones[i] = host_zone(8 * MIB, 1);
		RUN(zones[i], STORE(0, i + 1));
	}
	unsigned flushes = FAKE_CPU->flushes;

	for (size_t turn = 0; turn < 200; turn++) {
		size_t i = turn * 7 % COUNT_OF(zones);

		RUN(zones[i], LOAD(0));
		assert_int_equal(fake.zone.loaded, i + 1);
		RUN_DOM0(LOAD(0));
		assert_int_equal(fake.dom0.loaded, 0);
	}
	assert_in_range(FAKE_CPU->flushes - flushes, 20, 40);
}

static void a_vcpu_that_comes_back_forgets_what_it_invalidated_elsewhere(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, STORE(0x1000, 1), STORE(0x2000, 2), REMAP(0x1000), LOAD_LINEAR);
	fake.cpu_index = 1;
	RUN(zone, REMAP(0x2000));
	fake.cpu_index = 0;
	RUN(zone, LOAD_LINEAR);
	assert_int_equal(fake.zone.loaded, 2);
}

static void two_vcpus_on_one_cpu_share_no_translations(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 2);

	assert_int_equal(CALL(VCPU_START, (&(struct alcove_vcpu_start){zone, .vcpu = 1})),
			 ALCOVE_OK);
	RUN(zone, STORE(0x1000, 1), STORE(0x2000, 2), REMAP(0x1000), LOAD_LINEAR);
	fake.linear_target = 0x2000;
	SCRIPT(&fake.zone, LOAD_LINEAR);
	host_run(zone, 1);
	assert_int_equal(fake.zone.loaded, 2);
}

static void a_refused_entry_does_not_swallow_a_flush(void **state)
{
	uint64_t first = host_zone(8 * MIB, 1), broken = host_zone(8 * MIB, 1);

	/* The broken zone's tag is the one that wraps, onto the numbers that are in the TLB. */
	RUN_DOM0(LOAD(0));
	RUN(first, STORE(0, 7));
	virt_limits.last_tag = this_cpu()->tags_used;
	assert_int_equal(RUN(broken, DO(OP_REFUSE_ENTRY)).exit.stop_reason, ALCOVE_STOP_BAD_STATE);
	RUN_DOM0(LOAD(0));
	assert_int_equal(fake.dom0.loaded, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(the_fake_does_keep_stale_entries),
		HOST_TEST(a_frame_waits_for_every_cpu_to_flush),
		HOST_TEST(an_ending_of_many_steps_costs_other_cpus_one_flush),
		HOST_TEST(a_revoked_grant_leaves_every_tlb),
		HOST_TEST(a_reused_root_table_brings_no_translations),
		HOST_TEST(tags_wrap_around_without_mixing_zones),
		HOST_TEST(a_vcpu_that_comes_back_forgets_what_it_invalidated_elsewhere),
		HOST_TEST(two_vcpus_on_one_cpu_share_no_translations),
		HOST_TEST(a_refused_entry_does_not_swallow_a_flush),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
