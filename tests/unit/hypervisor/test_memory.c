/* First touch, ownership, grants, and the memory types that no emulator shows. */
#include "host.h"
#include "memory/pool.h"
#include "zone/ram.h"

#define SECRET 0x5ec2e75ec2e7

static uint64_t leaf_of(const struct vcpu *vcpu, uint64_t address)
{
	phys_t frame;

	return fake_walk(vcpu->nested_root, address, &frame);
}

static void touch_pages(uint64_t zone, uint64_t start, uint64_t bytes)
{
	for (uint64_t at = start; at < start + bytes; at += PAGE_BYTES) {
		assert_int_equal(RUN(zone, LOAD(at), STORE(at, SECRET)).exit.reason,
				 ALCOVE_EXIT_HOST);
		assert_int_equal(fake.zone.loaded, 0);
	}
}

static void pages_come_on_first_touch_and_cleared(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	assert_int_equal(host_zone_info(zone).resident_bytes, 0);
	touch_pages(zone, MIB, 3 * PAGE_BYTES);
	assert_int_equal(host_zone_info(zone).resident_bytes, 3 * PAGE_BYTES);
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES - 3 * PAGE_BYTES);
}

static void only_a_growing_zone_gets_large_pages(void **state)
{
	uint64_t zone = host_zone(7 * MIB, 1);
	const struct vcpu *vcpu = host_vcpu(zone, 0);

	touch_pages(zone, 0, 7 * MIB);
	assert_false(leaf_of(vcpu, 0) & PTE_LARGE);
	assert_true(leaf_of(vcpu, 2 * MIB) & leaf_of(vcpu, 4 * MIB) & PTE_LARGE);
	/* A large page here would reach past the zone's end. */
	assert_int_equal(leaf_of(vcpu, 7 * MIB), 0);
	assert_int_equal(host_zone_info(zone).resident_bytes, 7 * MIB);
}

static void a_busy_zone_gets_blank_pages_in_clusters(void **state)
{
	uint64_t zone = host_zone(16 * MIB, 1);

	touch_pages(zone, 0, 2 * MIB);
	assert_int_equal(host_zone_info(zone).faults, 512);
	touch_pages(zone, 8 * MIB, 65 * PAGE_BYTES);
	assert_int_equal(host_zone_info(zone).faults, 512 + 16 + 4);
	assert_int_equal(host_zone_info(zone).resident_bytes, 2 * MIB + 80 * PAGE_BYTES);
}

static void a_dry_pool_stops_only_the_zone_that_asks(void **state)
{
	uint64_t hog = host_zone(HOST_POOL_BYTES, 1), other = host_zone(8 * MIB, 1);

	touch_pages(hog, 0, HOST_POOL_BYTES);
	assert_int_equal(host_info().pool_free_bytes, 0);
	assert_int_equal(RUN(other, LOAD(0)).exit.reason, ALCOVE_EXIT_NO_MEMORY);
	assert_int_equal(CALL(ZONE_GRANT, &(struct alcove_zone_grant){.zone = other}),
			 ALCOVE_ERR_NO_MEMORY);
	assert_int_equal(RUN(hog, LOAD(0)).exit.reason, ALCOVE_EXIT_HOST);

	/* Every frame held the secret, and none does when it comes round again. */
	host_destroy(hog);
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES);
	host_reclaim();
	touch_pages(other, 0, 8 * MIB);
}

static uint32_t load_unforgiven(uint64_t zone, uint64_t address, uint32_t flags)
{
	struct alcove_vcpu_run run = {.zone = zone, .flags = flags};

	SCRIPT(&fake.zone, LOAD(address));
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_int_equal(run.flags, 0);
	return run.exit.reason;
}

static void a_growing_zone_leaves_the_reserve_to_the_others(void **state)
{
	const uint64_t reserve = ALCOVE_RESERVE_BYTES(HOST_POOL_BYTES);
	uint64_t hog = host_zone(HOST_POOL_BYTES, 1), other = host_zone(8 * MIB, 1);
	uint64_t idle = host_zone(8 * MIB, 1), at = 0;

	touch_pages(idle, 0, 3 * MIB / 2);
	while (load_unforgiven(hog, at, 0) != ALCOVE_EXIT_OVERDRAWN)
		at += PAGE_BYTES;

	uint64_t left = host_info().pool_free_bytes;

	assert_in_range(left, reserve / 4, reserve);
	assert_int_equal(host_zone_info(hog).shortages, ALCOVE_SHORT_OVERDRAWN);
	assert_int_equal(host_zone_info(other).shortages, 0);
	assert_int_equal(load_unforgiven(hog, at + PAGE_BYTES, 0), ALCOVE_EXIT_OVERDRAWN);
	assert_int_equal(host_info().pool_free_bytes, left);
	assert_int_equal(load_unforgiven(other, 0, 0), ALCOVE_EXIT_HOST);
	assert_int_equal(load_unforgiven(hog, at + PAGE_BYTES, ALCOVE_RUN_FORGIVE),
			 ALCOVE_EXIT_HOST);

	/* What dom0 touches for a zone counts too. */
	for (uint64_t page = 0; page <= reserve / 8; page += PAGE_BYTES)
		host_grant(other, MIB + page, 0);
	assert_int_equal(load_unforgiven(other, 0, 0), ALCOVE_EXIT_OVERDRAWN);
	while (host_info().pool_free_bytes >= reserve / 8) {
		assert_false(host_zone_info(idle).shortages);
		host_grant(hog, at += PAGE_BYTES, 0);
	}
	assert_int_equal(host_zone_info(idle).shortages, ALCOVE_SHORT_NEARLY_DRY);
	host_destroy(idle);
	assert_int_equal(load_unforgiven(other, 0, 0), ALCOVE_EXIT_HOST);
	assert_int_equal(CALL(VCPU_RUN, (&(struct alcove_vcpu_run){.zone = other, .flags = 2})),
			 ALCOVE_ERR_INVALID);
}

static void destruction_is_in_steps_and_returns_everything(void **state)
{
	uint64_t heap_pages = heap_free_pages();
	uint64_t zone = host_zone(HOST_POOL_BYTES, 4);

	for (uint64_t at = 0; at < HOST_POOL_BYTES; at += MIB)
		touch_pages(zone, at, PAGE_BYTES);
	assert_int_equal(CALL(ZONE_DESTROY, &(struct alcove_zone_handle){zone}), ALCOVE_ERR_AGAIN);
	assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = zone}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(CALL(ZONE_GRANT, &(struct alcove_zone_grant){.zone = zone}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(host_zone_info(zone).stop_reason, ALCOVE_STOP_DESTROYED);
	host_destroy(zone);
	assert_int_equal(heap_free_pages(), heap_pages);
}

static void dom0_reaches_a_frame_only_while_it_is_granted(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	phys_t frame = 0;

	RUN(zone, STORE(0x3008, SECRET));
	assert_true(fake_walk(host_vcpu(zone, 0)->nested_root, 0x3000, &frame));
	RUN_DOM0(LOAD(frame + 8));
	host_expect_event(&fake.dom0, EVENT_PF);

	struct alcove_zone_grant grant = host_grant(zone, 0x3abc, 0);

	assert_true(grant.address == 0x3000 && grant.frame == frame && grant.bytes == PAGE_BYTES);
	RUN_DOM0(LOAD(frame + 8), LOAD(frame ^ PAGE_BYTES));
	assert_int_equal(fake.dom0.loaded, SECRET);
	host_expect_event(&fake.dom0, EVENT_PF);

	grant = host_grant(zone, 3 * MIB, ALCOVE_GRANT_LARGE);
	assert_true(grant.address == 2 * MIB && grant.bytes == LARGE_PAGE_BYTES);
	host_destroy(zone);
	RUN_DOM0(STORE(grant.frame + MIB, 0));
	host_expect_event(&fake.dom0, EVENT_GP);
}

static void dom0_reaches_devices_but_not_the_hypervisor(void **state)
{
	RUN_DOM0(LOAD(0xfee00000), LOAD(GIB + HOST_POOL_BYTES / 2), LOAD(12 * GIB));
	host_expect_event(&fake.dom0, 0);
	RUN_DOM0(STORE(HOST_HEAP, 0));
	host_expect_event(&fake.dom0, EVENT_GP);
	RUN_DOM0(STORE(GIB + HOST_POOL_BYTES / 2 - 8, 0));
	host_expect_event(&fake.dom0, EVENT_GP);
}

static void addresses_outside_ram_are_devices_or_fatal(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 2);
	struct alcove_vcpu_run run = RUN(zone, STORE(ALCOVE_DEVICE_WINDOW_START + 4, 0));

	assert_int_equal(run.exit.reason, ALCOVE_EXIT_MMIO);
	assert_true(run.exit.address == ALCOVE_DEVICE_WINDOW_START + 4 && run.exit.is_write);
	assert_int_equal(CALL(ZONE_GRANT, (&(struct alcove_zone_grant){zone, .address = 8 * MIB})),
			 ALCOVE_ERR_INVALID);

	run = RUN(zone, LOAD(8 * MIB));
	assert_int_equal(run.exit.stop_reason, ALCOVE_STOP_BAD_ADDRESS);
	assert_int_equal(run.kick_mask, BIT(1));
	assert_int_equal(host_run(zone, 1).exit.reason, ALCOVE_EXIT_STOPPED);
}

static void a_large_zone_skips_the_device_window(void **state)
{
	const struct zone zone = {.memory_bytes = 5 * GIB};

	assert_true(ram_contains(&zone, GPA(3 * GIB - 1)) && ram_contains(&zone, GPA(4 * GIB)));
	assert_false(ram_contains(&zone, GPA(3 * GIB)) || ram_contains(&zone, GPA(4 * GIB - 1)));
	assert_true(ram_contains(&zone, GPA(6 * GIB - 1)));
	assert_false(ram_contains(&zone, GPA(6 * GIB)));
}

static void set_mtrr(unsigned index, phys_t base, uint64_t bytes, enum memory_type type)
{
	fake_msr_everywhere(MSR_MTRR_CAP, index + 1);
	fake_msr_everywhere(0x200 + 2 * index, base | type);
	fake_msr_everywhere(0x201 + 2 * index, (-bytes & (BIT(46) - 1)) | BIT(11));
}

static void mtrrs_are_read_with_their_precedences(void **state)
{
	fake_msr_everywhere(MSR_MTRR_DEF_TYPE, BIT(11) | BIT(10) | MEMORY_UNCACHED);
	fake_msr_everywhere(0x259, 0x0101010101010100);
	fake_msr_everywhere(0x26f, 0x0500000000000000);
	set_mtrr(0, 0, 8 * GIB, MEMORY_WRITE_BACK);
	set_mtrr(1, 3 * GIB, GIB, MEMORY_UNCACHED);
	set_mtrr(2, 2 * GIB, MIB, MEMORY_WRITE_THROUGH);

	assert_int_equal(mtrr_type(0xa0000, PAGE_BYTES), MEMORY_UNCACHED);
	assert_int_equal(mtrr_type(0xa4000, PAGE_BYTES), MEMORY_WRITE_COMBINING);
	assert_int_equal(mtrr_type(0xff000, PAGE_BYTES), MEMORY_WRITE_PROTECTED);
	assert_int_equal(mtrr_type(0, LARGE_PAGE_BYTES), MEMORY_MIXED);
	assert_int_equal(mtrr_type(GIB, GIB), MEMORY_WRITE_BACK);
	assert_int_equal(mtrr_type(2 * GIB, LARGE_PAGE_BYTES), MEMORY_MIXED);
	assert_int_equal(mtrr_type(2 * GIB, PAGE_BYTES), MEMORY_WRITE_THROUGH);
	assert_int_equal(mtrr_type(3 * GIB, GIB), MEMORY_UNCACHED);
	assert_int_equal(mtrr_type(8 * GIB, GIB), MEMORY_UNCACHED);
}

static void devices_are_uncached_and_zones_always_write_back(void **state)
{
	const uint64_t ept_type_and_ignore_pat = 0x78;
	uint64_t zone = host_zone(8 * MIB, 1);
	const struct vcpu *dom0 = this_cpu()->dom0, *vcpu = host_vcpu(zone, 0);

	set_mtrr(0, 0xfe000000, 32 * MIB, MEMORY_UNCACHED);
	RUN_DOM0(LOAD(0xfee00000), WRMSR(MSR_PAT, 0x0001));
	RUN(zone, WRMSR(MSR_PAT, 0), LOAD(0));
	assert_int_equal(leaf_of(dom0, 0xfd000000), 0);
	assert_int_equal(dom0->pat, 0x0001);
	assert_int_equal(vcpu->pat, PAT_ALL_WRITE_BACK);
	if (host_vendor == ALCOVE_BACKEND_SVM) {
		/* No PWT or PCD, so the MTRRs and the guest's PAT decide. */
		assert_int_equal((leaf_of(dom0, 0xfee00000) | leaf_of(vcpu, 0)) & 0x18, 0);
		return;
	}
	assert_int_equal(leaf_of(dom0, 0xfee00000) & ept_type_and_ignore_pat, 0x00);
	assert_int_equal(leaf_of(dom0, MIB) & ept_type_and_ignore_pat, 0x30);
	assert_int_equal(leaf_of(vcpu, 0) & ept_type_and_ignore_pat, 0x70);
	assert_int_equal(leaf_of(dom0, host_grant(zone, 0, 0).frame) & ept_type_and_ignore_pat,
			 0x70);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(pages_come_on_first_touch_and_cleared),
		HOST_TEST(only_a_growing_zone_gets_large_pages),
		HOST_TEST(a_busy_zone_gets_blank_pages_in_clusters),
		HOST_TEST(a_dry_pool_stops_only_the_zone_that_asks),
		HOST_TEST(a_growing_zone_leaves_the_reserve_to_the_others),
		HOST_TEST(destruction_is_in_steps_and_returns_everything),
		HOST_TEST(dom0_reaches_a_frame_only_while_it_is_granted),
		HOST_TEST(dom0_reaches_devices_but_not_the_hypervisor),
		HOST_TEST(addresses_outside_ram_are_devices_or_fatal),
		HOST_TEST(a_large_zone_skips_the_device_window),
		HOST_TEST(mtrrs_are_read_with_their_precedences),
		HOST_TEST(devices_are_uncached_and_zones_always_write_back),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
