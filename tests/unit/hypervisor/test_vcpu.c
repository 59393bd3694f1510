/* State across a switch, events, timers, and what the CPU looks like from inside. */
#include "host.h"
#include "vcpu/cpuid.h"
#include "zone/pvclock.h"

static const uint32_t switched_msrs[] = {
	MSR_STAR,    MSR_LSTAR,	    MSR_CSTAR, MSR_SFMASK, MSR_KERNEL_GS_BASE,
	MSR_TSC_AUX, MSR_SPEC_CTRL, MSR_XSS,   MSR_U_CET,  MSR_PERF_GLOBAL_CTRL,
};
static const unsigned switched_xstates[] = {0, 1, 2, 5, 6, 7, 9};
static uint64_t pattern;

static void fill_registers(void)
{
	for (size_t i = 0; i < COUNT_OF(switched_msrs); i++)
		*fake_msr(switched_msrs[i]) = pattern;
	for (size_t i = 0; i < COUNT_OF(switched_xstates); i++)
		FAKE_CPU->xstate[switched_xstates[i]] = pattern;
	for (unsigned i = REGISTER_DR0; i <= REGISTER_DR3; i++)
		FAKE_CPU->registers[i] = pattern;
}

static void expect_registers(void)
{
	for (size_t i = 0; i < COUNT_OF(switched_msrs); i++)
		assert_int_equal(*fake_msr(switched_msrs[i]), pattern);
	for (size_t i = 0; i < COUNT_OF(switched_xstates); i++)
		assert_int_equal(FAKE_CPU->xstate[switched_xstates[i]], pattern);
	for (unsigned i = REGISTER_DR0; i <= REGISTER_DR3; i++)
		assert_int_equal(FAKE_CPU->registers[i], pattern);
}

static void in_zone(uint64_t zone, void (*function)(void), uint64_t value)
{
	pattern = value;
	RUN(zone, {.code = OP_CALL, .function = function});
}

static void no_register_crosses_a_switch(void **state)
{
	uint64_t first = host_zone(8 * MIB, 1), second = host_zone(8 * MIB, 1);

	pattern = 0xd0;
	fill_registers();
	FAKE_CPU->xcr0 = 0x602e7;
	in_zone(first, expect_registers, 0);
	in_zone(first, fill_registers, 0xa1);
	in_zone(second, expect_registers, 0);
	pattern = 0xd0;
	expect_registers();
	assert_int_equal(FAKE_CPU->xcr0, 0x602e7);
	fake.cpu_index = 1;
	in_zone(first, expect_registers, 0xa1);
}

static void xcr0_is_checked(void **state)
{
	const uint64_t refused[] = {0, XSTATE_X87 | XSTATE_AVX, 0x60007, BIT(63) | 1};
	uint64_t zone = host_zone(8 * MIB, 1);

	for (size_t i = 0; i < COUNT_OF(refused); i++) {
		RUN(zone, {.code = OP_XSETBV, .value = refused[i]});
		host_expect_event(&fake.zone, EVENT_GP);
	}
	RUN(zone, {.code = OP_XSETBV, .value = 0x2e7});
	host_expect_event(&fake.zone, 0);
	assert_int_equal(host_vcpu(zone, 0)->context.xcr0, 0x2e7);
	assert_int_equal(FAKE_CPU->xcr0, XSTATE_X87);
}

static void cpuid_shows_a_zone_only_what_is_listed(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 3);
	const uint64_t *gpr = host_vcpu(zone, 0)->gpr;

	/* The fake has every feature. Not these: TSX, SGX, PT; CET, LA57, WAITPKG; AMX, IBT. */
	RUN(zone, {.code = OP_CPUID, .address = 7});
	assert_int_equal(gpr[ALCOVE_RBX] & (BIT(4) | BIT(11) | BIT(2) | BIT(25) | BIT(5)), BIT(5));
	assert_int_equal(gpr[ALCOVE_RCX] & (BIT(7) | BIT(16) | BIT(5)), 0);
	assert_int_equal(gpr[ALCOVE_RDX] & (BIT(22) | BIT(24) | BIT(20)), 0);
	RUN(zone, {.code = OP_CPUID, .address = 0xd});
	assert_true(gpr[ALCOVE_RAX] == 0x2e7 && gpr[ALCOVE_RCX] == 2696);
	RUN(zone, {.code = OP_CPUID, .address = 0xd, .value = 1});
	assert_int_equal(gpr[ALCOVE_RAX], 1);
	RUN(zone, {.code = OP_CPUID, .address = 1});
	assert_int_equal(gpr[ALCOVE_RBX], 0x00040800);
	RUN(zone, {.code = OP_CPUID, .address = 0xb, .value = 1});
	assert_true(gpr[ALCOVE_RAX] == 2 && gpr[ALCOVE_RBX] == 3);
}

static void dom0_sees_only_the_hypervisor_that_the_machine_has(void **state)
{
	const struct vcpu *dom0 = this_cpu()->dom0, *zone = host_vcpu(host_zone(8 * MIB, 1), 0);
	const uint32_t kvm = 0x40000000;

	memcpy(&fake_cpuid(kvm, 0)->ebx, "VMwa", 4);
	*fake_cpuid(kvm + 1, 0) = (struct cpuid){UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
	assert_true(cpuid_for_guest(dom0, 1, 0).ecx & BIT(31));
	assert_int_equal(cpuid_for_guest(dom0, kvm, 0).ebx, 0);
	assert_int_equal(cpuid_for_guest(dom0, kvm + 1, 0).eax, 0);

	memcpy((char *)fake_cpuid(kvm, 0) + 4, "KVMKVMKVM", 10);
	assert_int_equal(cpuid_for_guest(dom0, kvm, 0).edx, 'M');
	assert_int_equal(cpuid_for_guest(dom0, kvm + 1, 0).eax, BIT(15));
	assert_int_equal(cpuid_for_guest(dom0, kvm + 1, 0).edx, BIT(0));

	fake_cpuid(1, 0)->ecx &= ~BIT(31);
	assert_false(cpuid_for_guest(dom0, 1, 0).ecx & BIT(31));
	assert_int_equal(cpuid_for_guest(dom0, kvm, 0).edx, 0);
	assert_int_equal(cpuid_for_guest(dom0, ALCOVE_CPUID_LEAF + 1, 0).eax, ALCOVE_ABI_VERSION);
	assert_true(cpuid_for_guest(zone, 1, 0).ecx & BIT(31));
	assert_int_equal(cpuid_for_guest(zone, kvm, 0).edx, 'M');
}

static void dom0_keeps_its_msrs_but_not_the_hypervisors(void **state)
{
	const uint32_t machine_check_bank = 0xc0002001;

	*fake_msr(machine_check_bank) = 1;
	RUN_DOM0(WRMSR(machine_check_bank, 5));
	assert_int_equal(*fake_msr(machine_check_bank), 5);
	RUN_DOM0(RDMSR(machine_check_bank + 1));
	host_expect_event(&fake.dom0, EVENT_GP);
	RUN_DOM0(WRMSR(MSR_VM_HSAVE_PA, 0));
	host_expect_event(&fake.dom0, EVENT_GP);
	RUN_DOM0(WRMSR(MSR_EFER, EFER_LME | EFER_SVME));
	host_expect_event(&fake.dom0, EVENT_GP);
}

static void an_event_cut_short_is_delivered_once_even_on_another_cpu(void **state)
{
	const uint64_t commands[] = {0x40040, 0x40400}; /* to itself: vector 0x40, then an NMI */
	const uint32_t events[] = {INTERRUPT(0x40), EVENT_NMI};

	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		uint64_t hog = host_zone(HOST_POOL_BYTES, 1), zone = host_zone(8 * MIB, 1);

		for (uint64_t at = 0; at < HOST_POOL_BYTES; at += LARGE_PAGE_BYTES)
			host_grant(hog, at, ALCOVE_GRANT_LARGE);
		assert_int_equal(RUN(zone, APIC_ON, WRMSR(0x830, commands[i]),
				     {.code = OP_STORE, .is_event_stack = true})
					 .exit.reason,
				 ALCOVE_EXIT_NO_MEMORY);
		host_expect_event(&fake.zone, 0);
		host_destroy(hog);
		host_reclaim();
		fake.cpu_index = i + 1;
		host_run(zone, 0);
		host_expect_event(&fake.zone, events[i]);
		host_destroy(zone);
		host_reclaim();
	}
}

static void host_events_during_a_zone_go_to_dom0(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	/* AMD keeps the NMI pending in the CPU. */
	RUN(zone, DO(OP_NMI));
	host_expect_event(&fake.dom0, host_vendor == ALCOVE_BACKEND_VMX ? EVENT_NMI : 0);
	assert_int_equal(RUN(zone, DO(OP_MACHINE_CHECK)).exit.reason, ALCOVE_EXIT_MACHINE_CHECK);
	host_expect_event(&fake.dom0, 0);
	host_expect_event(&fake.zone, 0);
}

static void strike_before_the_next_entry(void)
{
	fake.nmi_strikes_hypervisor = true;
}

static void an_nmi_in_the_hypervisor_reaches_dom0_and_loses_no_event(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, {.code = OP_CALL, .function = strike_before_the_next_entry}, RDMSR(0x1234));
	host_expect_event(&fake.zone, EVENT_GP);
	host_expect_event(&fake.dom0, host_vendor == ALCOVE_BACKEND_VMX ? EVENT_NMI : 0);
}

static void init_resets_the_host_rather_than_free_one_cpu(void **state)
{
	FAKE_HALTS(RUN_DOM0(DO(OP_INIT)), "");
	assert_true(fake.was_reset);
}

static void endless_exceptions_still_return_to_dom0(void **state)
{
	struct alcove_vcpu_run run = {.zone = host_zone(8 * MIB, 1)};

	for (fake.zone.count = 0; fake.zone.count < COUNT_OF(fake.zone.ops); fake.zone.count++)
		fake.zone.ops[fake.zone.count].code = OP_ALIGNMENT_CHECK;
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_int_equal(run.exit.reason, ALCOVE_EXIT_HOST);
	assert_true(fake.zone.next < fake.zone.count);
	assert_int_equal(fake.zone.delivered[0], EXCEPTION(VECTOR_AC) | EVENT_HAS_ERROR_CODE);
}

static void a_zone_never_runs_past_an_unarmed_deadline(void **state)
{
	uint64_t born = fake.tsc;
	struct alcove_vcpu_run run = {.zone = host_zone(8 * MIB, 1), .deadline_tsc = born + 9000};

	SCRIPT(&fake.zone, APIC_ON, WRMSR(0x832, 0x40050), WRMSR(MSR_TSC_DEADLINE, 5000),
	       DO(OP_HALT));
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_true(run.exit.reason == ALCOVE_EXIT_HOST && run.deadline_tsc == born + 5000);
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_int_equal(run.exit.reason, ALCOVE_EXIT_IDLE);
	fake.tsc += 4999;
	assert_int_equal(host_run(run.zone, 0).exit.reason, ALCOVE_EXIT_IDLE);
	fake.tsc++;
	assert_int_equal(host_run(run.zone, 0).deadline_tsc, 0);
	host_expect_event(&fake.zone, INTERRUPT(0x50));

	/* Added to the host's TSC, this would wrap into the past. */
	assert_int_equal(RUN(run.zone, WRMSR(MSR_TSC_DEADLINE, UINT64_MAX)).deadline_tsc, 0);
}

static void a_periodic_timer_cannot_flood_dom0(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, WRMSR(0x832, 0x20050), WRMSR(0x83e, 0xb), WRMSR(0x838, 1));
	fake.tsc++;
	assert_int_equal(RUN(zone, DO(OP_HALT)).deadline_tsc, fake.tsc + HOST_TSC_KHZ / 5);
}

static void ipis_reach_only_their_targets(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 20);

	assert_int_equal(RUN(zone, WRMSR(0x830, 3ULL << 32 | 0x40)).kick_mask, BIT(3));
	assert_int_equal(RUN(zone, WRMSR(0x830, 0x10005ULL << 32 | 0x840)).kick_mask,
			 BIT(16) | BIT(18));
	assert_int_equal(RUN(zone, WRMSR(0x830, 0xc0040)).kick_mask, BIT(20) - 2);
	assert_int_equal(RUN(zone, WRMSR(0x830, 20ULL << 32 | 0x40)).kick_mask, 0);
	assert_int_equal(RUN(zone, WRMSR(0x830, 1ULL << 32 | 0x200)).kick_mask, 0); /* an SMI */
}

static void the_vmm_can_only_finish_what_it_was_asked(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	const struct vcpu *vcpu = host_vcpu(zone, 0);
	struct alcove_vcpu_run run = RUN(zone, LOAD(ALCOVE_DEVICE_WINDOW_START));
	const struct alcove_finish read = {ALCOVE_FINISH_SKIP | ALCOVE_FINISH_SET_GPR, 3, ALCOVE_R8,
					   .value = 42};
	struct alcove_finish bad[4] = {read, read, read, read};

	fake.zone.count = 0;
	bad[0].gpr = ALCOVE_GPR_COUNT;
	bad[1].length = 16;
	bad[2].length = 0;
	bad[3].flags = ALCOVE_FINISH_SET_GPR;
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		run.finish = bad[i];
		assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_ERR_INVALID);
	}
	run.finish = read;
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_true(vcpu->rip == 3 && vcpu->gpr[ALCOVE_R8] == 42);
	run.finish = read;
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_ERR_STATE);
}

/* The fake guest repeats a load that exits, so one that was answered exits from the next RIP. */
static struct alcove_vcpu_run load_at(uint64_t zone, uint64_t rip, uint64_t address)
{
	host_vcpu(zone, 0)->rip = rip;
	return RUN(zone, LOAD(address));
}

static void answer_for_good(struct alcove_vcpu_run run, uint64_t value)
{
	assert_int_equal(run.exit.reason, ALCOVE_EXIT_MMIO);
	fake.zone.count = 0;
	run.finish = (struct alcove_finish){ALCOVE_FINISH_SKIP | ALCOVE_FINISH_SET_GPR |
						    ALCOVE_FINISH_STANDING,
					    3, ALCOVE_R8, .value = value};
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
}

static void a_standing_answer_serves_only_the_same_access_until_it_is_pushed_out(void **state)
{
	const uint64_t device = ALCOVE_DEVICE_WINDOW_START, rip = 0x100;
	uint64_t zone = host_zone(8 * MIB, 1);
	struct vcpu *vcpu = host_vcpu(zone, 0);

	for (uint64_t i = 0; i < ALCOVE_STANDING_ANSWERS; i++)
		answer_for_good(load_at(zone, rip, device + i), 42 + i);
	assert_int_equal(load_at(zone, rip, device).exit.rip, rip + 3);
	assert_int_equal(vcpu->gpr[ALCOVE_R8], 42);

	vcpu->rip = rip;
	assert_int_equal(RUN(zone, STORE(device, 0)).exit.rip, rip);
	answer_for_good(load_at(zone, rip + 1, device), 0);
	assert_int_equal(load_at(zone, rip, device).exit.rip, rip);
	assert_int_equal(load_at(zone, rip, device + 1).exit.rip, rip + 3);
}

static void the_clock_is_right_at_any_tsc_rate(void **state)
{
	const uint32_t rates_khz[] = {1000, 99999, 1000000, 2000000, 2596137, UINT32_MAX};

	for (size_t i = 0; i < COUNT_OF(rates_khz); i++) {
		struct alcove_zone_create create = {
			.memory_bytes = MIB, .vcpus = 1, .tsc_khz = rates_khz[i]};

		assert_int_equal(CALL(ZONE_CREATE, &create), ALCOVE_OK);
		CALL(VCPU_START, &(struct alcove_vcpu_start){.zone = create.zone});
		RUN(create.zone, WRMSR(MSR_PVCLOCK_TIME, 0x1001), LOAD(0x1018));

		uint64_t hour = rates_khz[i] * 3600000ULL;
		int8_t shift = fake.zone.loaded >> 32;
		unsigned __int128 ticks = shift < 0 ? hour >> -shift : hour << shift;

		assert_in_range(ticks * (uint32_t)fake.zone.loaded >> 32, 3599999998000,
				3600000000000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(no_register_crosses_a_switch),
		HOST_TEST(xcr0_is_checked),
		HOST_TEST(cpuid_shows_a_zone_only_what_is_listed),
		HOST_TEST(dom0_sees_only_the_hypervisor_that_the_machine_has),
		HOST_TEST(dom0_keeps_its_msrs_but_not_the_hypervisors),
		HOST_TEST(an_event_cut_short_is_delivered_once_even_on_another_cpu),
		HOST_TEST(host_events_during_a_zone_go_to_dom0),
		HOST_TEST(an_nmi_in_the_hypervisor_reaches_dom0_and_loses_no_event),
		HOST_TEST(init_resets_the_host_rather_than_free_one_cpu),
		HOST_TEST(endless_exceptions_still_return_to_dom0),
		HOST_TEST(a_zone_never_runs_past_an_unarmed_deadline),
		HOST_TEST(a_periodic_timer_cannot_flood_dom0),
		HOST_TEST(ipis_reach_only_their_targets),
		HOST_TEST(the_vmm_can_only_finish_what_it_was_asked),
		HOST_TEST(a_standing_answer_serves_only_the_same_access_until_it_is_pushed_out),
		HOST_TEST(the_clock_is_right_at_any_tsc_rate),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
