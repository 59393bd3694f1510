/* CPUs that lack something: the host says what, or does without. */
#include "host.h"
#include "svm/hardware.h"
#include "vmx/hardware.h"

static void take_away(uint32_t msr, uint64_t bits)
{
	fake_msr_everywhere(msr, *fake_msr(msr) & ~bits);
}

static void no_virtualisation_at_all(void **state)
{
	fake_power_on(ALCOVE_BACKEND_SVM);
	fake_cpuid(0x80000001, 0)->ecx = 0;
	FAKE_HALTS(host_boot(), "alcove: stopped: this CPU offers neither AMD-V nor VT-x");
}

static void no_nested_paging(void **state)
{
	fake_power_on(ALCOVE_BACKEND_SVM);
	fake_cpuid(SVM_LEAF, 0)->edx = 0;
	FAKE_HALTS(host_boot(), "has AMD-V but lacks nested paging (NPT)");

	fake_power_on(ALCOVE_BACKEND_VMX);
	take_away(MSR_VMX_SECONDARY, SECONDARY_EPT << 32);
	FAKE_HALTS(host_boot(), "has VT-x but lacks extended page tables (EPT)");

	fake_power_on(ALCOVE_BACKEND_VMX);
	take_away(MSR_VMX_SECONDARY, SECONDARY_UNRESTRICTED << 32);
	FAKE_HALTS(host_boot(), "lacks unrestricted guests");
}

static void locked_off_on_any_cpu(void **state)
{
	fake_power_on(ALCOVE_BACKEND_SVM);
	fake_msr_everywhere(MSR_VM_CR, VM_CR_SVM_DISABLED);
	FAKE_HALTS(host_boot(), "CPU 0: AMD-V is locked off in the firmware");

	fake_power_on(ALCOVE_BACKEND_VMX);
	fake.cpu_index = 2;
	*fake_msr(MSR_FEATURE_CONTROL) = FEATURE_CONTROL_LOCKED;
	fake.cpu_index = 0;
	FAKE_HALTS(host_boot(), "CPU 2: VT-x is locked off in the firmware");
}

static void optional_controls_are_done_without(void **state)
{
	const uint64_t optional =
		SECONDARY_VPID | SECONDARY_RDTSCP | SECONDARY_INVPCID | SECONDARY_XSAVES;

	fake_power_on(ALCOVE_BACKEND_VMX);
	take_away(MSR_VMX_SECONDARY, optional << 32);
	take_away(MSR_VMX_TRUE_PIN, PIN_PREEMPTION_TIMER << 32);
	take_away(MSR_VMX_EPT_VPID, VPID_CAN_INVALIDATE_ALL | EPT_CAN_1G_PAGES);
	host_boot();

	uint64_t zone = host_zone(8 * MIB, 1);
	phys_t frame;

	RUN(zone, STORE(0, 7), LOAD(0));
	assert_int_equal(fake.zone.loaded, 7);
	RUN_DOM0(LOAD(9 * GIB));
	assert_false(fake_walk(this_cpu()->dom0->nested_root, 9 * GIB + LARGE_PAGE_BYTES, &frame));
	host_destroy(zone);
}

static void sibling_threads_are_parked_unless_asked_for(void **state)
{
	const uint32_t apic_ids[] = {5, 0, 4, 254, 1, 5};

	for (unsigned use_siblings = 0; use_siblings < 2; use_siblings++) {
		fake_power_on(ALCOVE_BACKEND_VMX);
		*fake_cpuid(0xb, 0) = (struct cpuid){1, 2, 0x100, 0};
		for (size_t i = 0; i < COUNT_OF(apic_ids); i++)
			cpu_add(apic_ids[i], use_siblings);
		assert_int_equal(cpu_count, 5);
		assert_int_equal(cpu_count_for_dom0(), use_siblings ? 5 : 3);
		assert_true(cpu_is_for_dom0(5) && cpu_is_for_dom0(4) == use_siblings);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_virtualisation_at_all),
		cmocka_unit_test(no_nested_paging),
		cmocka_unit_test(locked_off_on_any_cpu),
		cmocka_unit_test(optional_controls_are_done_without),
		cmocka_unit_test(sibling_threads_are_parked_unless_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
