/* What the hypervisor does about each CPU's flaws, and the MSRs that it keeps from dom0. */
#include "host.h"
#include "memory/heap.h"
#include "silicon/errata.h"
#include "silicon/microcode.h"
#include "silicon/speculation.h"
#include "zone/pv_eoi.h"

#include <stdio.h>

#define MSR_REVISION 0x8b
#define INITRD 0x100000

#define ALWAYS (ALCOVE_DEFENCE_PREDICTORS | ALCOVE_DEFENCE_RETURN_STACK)
#define AT_EXIT ALCOVE_DEFENCE_PREDICTORS_AT_EXIT
#define BUFFERS ALCOVE_DEFENCE_BUFFERS
#define L1 ALCOVE_DEFENCE_L1_CACHE
#define SMALL ALCOVE_DEFENCE_SMALL_PAGES

/* Leaf 7's EDX with current microcode: MD_CLEAR, IBPB, the L1 flush and ARCH_CAPABILITIES. */
#define UPDATED 0x34000400
#define NO_CAPABILITIES (UPDATED & ~BIT(29))

static void power_on_bare_metal(enum alcove_backend vendor, uint32_t signature)
{
	fake_power_on(vendor);
	fake_cpuid(1, 0)->eax = signature;
	fake_cpuid(1, 0)->ecx &= ~BIT(31);
}

static void each_intel_cpu_gets_what_it_needs(void **state)
{
	static const struct {
		uint32_t features;
		uint64_t claims;
		struct defences expected;
	} models[] = {
		{0,
		 0,
		 {ALCOVE_DEFENCE_RETURN_STACK | SMALL, ALCOVE_DEFENCE_PREDICTORS | BUFFERS | L1}},
		{NO_CAPABILITIES, UINT64_MAX, {ALWAYS | BUFFERS | L1 | SMALL, 0}},
		{UPDATED, 0x00000008, {ALWAYS | BUFFERS | SMALL, 0}}, /* nested */
		{UPDATED, 0x000000ab, {ALWAYS | BUFFERS | SMALL, 0}}, /* TAA and multihit */
		{UPDATED, 0x000001eb, {ALWAYS | BUFFERS, 0}},	      /* stale MMIO data */
		{UPDATED, 0x0000e0eb, {ALWAYS | BUFFERS, 0}},	      /* TAA alone */
		{UPDATED, 0x1000e1eb, {ALWAYS | BUFFERS, 0}},	      /* register files */
		{UPDATED, 0x0000e1eb, {ALWAYS, 0}},
	};

	for (size_t i = 0; i < COUNT_OF(models); i++) {
		fake_power_on(ALCOVE_BACKEND_VMX);
		*fake_cpuid(7, 0) = (struct cpuid){.edx = models[i].features};
		*fake_msr(MSR_ARCH_CAPABILITIES) = models[i].claims;
		speculation_choose();
		assert_int_equal(defences.used, models[i].expected.used);
		assert_int_equal(defences.missing, models[i].expected.missing);
	}
}

static void each_amd_cpu_gets_what_it_needs(void **state)
{
	static const struct {
		uint32_t signature, leaf8_ebx, leaf21_eax, leaf21_ecx;
		struct defences expected;
	} models[] = {
		{0x600f20,
		 0,
		 0,
		 0,
		 {ALCOVE_DEFENCE_RETURN_STACK, ALCOVE_DEFENCE_PREDICTORS | AT_EXIT}},
		{0x830f10, BIT(12), 0, 0, {ALWAYS | AT_EXIT, 0}},
		{0xa10f11, BIT(12) | BIT(29), 0, 0, {ALWAYS | AT_EXIT | BUFFERS, 0}},
		{0xb00f21, BIT(12) | BIT(29), BIT(29), BIT(1) | BIT(2), {ALWAYS, 0}},
	};

	for (size_t i = 0; i < COUNT_OF(models); i++) {
		power_on_bare_metal(ALCOVE_BACKEND_SVM, models[i].signature);
		*fake_cpuid(7, 0) = (struct cpuid){0};
		fake_cpuid(0x80000008, 0)->ebx = models[i].leaf8_ebx;
		*fake_cpuid(0x80000021, 0) =
			(struct cpuid){.eax = models[i].leaf21_eax, .ecx = models[i].leaf21_ecx};
		speculation_choose();
		assert_int_equal(defences.used, models[i].expected.used);
		assert_int_equal(defences.missing, models[i].expected.missing);
	}
}

static void reduced_speculation_saves_the_barrier_at_each_exit_only_if_it_is_on(void **state)
{
	power_on_bare_metal(ALCOVE_BACKEND_SVM, 0xb00f21);
	fake_cpuid(0x80000008, 0)->ebx = BIT(12);
	*fake_cpuid(0x80000021, 0) = (struct cpuid){.eax = BIT(31)};
	*fake_msr(0xc001102e) = 0;
	speculation_choose();
	assert_true(defences.used & AT_EXIT);
	errata_apply();
	assert_int_equal(*fake_msr(0xc001102e), BIT(4));
	speculation_choose();
	assert_int_equal(defences.used & (ALWAYS | AT_EXIT), ALWAYS);
}

static enum alcove_exit_reason exit_after(uint64_t zone, struct fake_op op)
{
	struct alcove_vcpu_run run = {.zone = zone};

	SCRIPT(&fake.zone, op, DO(OP_HALT));
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	return run.exit.reason;
}

static void intel_takes_back_a_cpu_that_a_zone_stalls(void **state)
{
	host_vendor = ALCOVE_BACKEND_VMX;
	host_set_up(state);

	uint64_t zone = host_zone(8 * MIB, 1);

	assert_int_equal(exit_after(zone, (struct fake_op){.code = OP_BUS_LOCK}), ALCOVE_EXIT_HOST);
	assert_int_equal(exit_after(zone, (struct fake_op){.code = OP_STALL}), ALCOVE_EXIT_HOST);
	assert_int_equal(exit_after(zone, (struct fake_op){.code = OP_STALL, .address = 1}),
			 ALCOVE_EXIT_STOPPED);
	host_tear_down(state);
}

static void old_microcode_leaves_a_defence_missing(void **state)
{
	power_on_bare_metal(ALCOVE_BACKEND_SVM, 0xa10f11);
	fake_cpuid(0x80000008, 0)->ebx = BIT(12);
	*fake_cpuid(0x80000021, 0) = (struct cpuid){0};
	fake.unwritable_msr = MSR_PRED_CMD;
	speculation_choose();
	assert_int_equal(defences.missing, AT_EXIT);
	fake_cpuid(0x80000021, 0)->eax = BIT(28);
	speculation_choose();
	assert_int_equal(defences.missing, 0);
}

static void an_init_cannot_restart_a_cpu_of_amds(void **state)
{
	host_vendor = ALCOVE_BACKEND_SVM;
	host_set_up(state);
	assert_int_equal(*fake_msr(MSR_VM_CR), BIT(1));
}

static void expect_flush_but_no_barrier_yet(void)
{
	assert_int_equal(*fake_msr(MSR_FLUSH_CMD), 1);
	assert_int_equal(*fake_msr(MSR_PRED_CMD), 0);
}

static void a_flawed_cpu_is_cleaned_around_a_zone(void **state)
{
	fake_power_on(ALCOVE_BACKEND_VMX);
	fake_msr_everywhere(MSR_ARCH_CAPABILITIES, 0);
	fake_msr_everywhere(MSR_FLUSH_CMD, 0);
	host_boot();

	uint64_t zone = host_zone(8 * MIB, 1);

	assert_int_equal(host_info().defences, ALWAYS | BUFFERS | L1 | SMALL);
	assert_int_equal(host_vcpu(zone, 0)->defences, host_info().defences);
	assert_int_equal(this_cpu()->dom0->defences | *fake_msr(MSR_FLUSH_CMD), 0);
	RUN(zone, {.code = OP_CALL, .function = expect_flush_but_no_barrier_yet});
	assert_int_equal(*fake_msr(MSR_PRED_CMD), 1);
	/* Delivering this interrupt writes to the zone's memory, which must come before the flush.
	 */
	*fake_msr(MSR_PRED_CMD) = 0;
	RUN(zone, APIC_ON, WRMSR(MSR_PV_EOI, 1), RAISE(0x40),
	    {.code = OP_CALL, .function = expect_flush_but_no_barrier_yet});
	host_expect_event(&fake.zone, INTERRUPT(0x40));
	assert_int_equal(host_grant(zone, 0, ALCOVE_GRANT_LARGE).bytes, PAGE_BYTES);
	host_destroy(zone);
}

static void errata_are_mended_on_their_models_alone(void **state)
{
	static const uint64_t expected[][2] = {
		{0x800f12, 0}, {0x830f10, BIT(33)}, {0xa00f11, 0}, {0xa10f11, BIT(5)}};

	for (size_t i = 0; i < COUNT_OF(expected); i++) {
		power_on_bare_metal(ALCOVE_BACKEND_SVM, expected[i][0]);
		*fake_msr(0xc001102e) = 0;
		*fake_msr(0xc0011029) = BIT(1);
		errata_apply();
		assert_int_equal(*fake_msr(0xc001102e), expected[i][1]);
		assert_int_equal(*fake_msr(0xc0011029), i == 1 ? BIT(1) | BIT(9) : BIT(1));
	}
}

static struct range add_file(struct range archive, const char *path, const void *data, size_t bytes)
{
	char *at = (char *)fake.memory + archive.end;
	int length = snprintf(at, 256, "070701%048d%08zX%032d%08zx%08d%s", 0, bytes, 0,
			      strlen(path) + 1, 0, path);
	phys_t contents = align_up(archive.end + length + 1, 4);

	memcpy(fake.memory + contents, data, bytes);
	return (struct range){archive.start, align_up(contents + bytes, 4)};
}

/* As Debian makes it: one archive for each vendor, and then the compressed one. */
static struct range initrd_with(const char *path, const void *data, size_t bytes)
{
	struct range archive = add_file((struct range){INITRD, INITRD}, "kernel/x86", "abcde", 5);

	heap_init((struct range){HOST_HEAP, HOST_HEAP + 16 * MIB});
	archive = add_file(archive, "TRAILER!!!", "", 0);
	archive.end = align_up(archive.end, 512);
	return add_file(archive, path, data, bytes);
}

/* The first word of what the CPU was given, or 0. */
static uint32_t load(struct range initrd, uint32_t loader)
{
	const uint32_t *given;

	*fake_msr(loader) = 0;
	microcode_find(initrd);
	microcode_load();
	memcpy(&given, fake_msr(loader), sizeof(given));
	return given ? *given : 0;
}

static void intel_microcode_is_matched_by_model_and_platform(void **state)
{
	/* The second update names a further model in its extended table. */
	static const uint32_t file[] = {
		1,	7,	0, 0x50654, 0,	     1, 0x01, 4,       52,   0,	 0, 0,
		0xaaaa, 1,	9, 0,	    0x50654, 0, 1,    0x80,    4,    84, 0, 0,
		0,	0xbbbb, 1, 0,	    0,	     0, 0,    0x50657, 0x80, 0,
	};
	static const uint32_t expected[][3] = {
		{0x50654, 0, 0xaaaa}, {0x50654, 7, 0xbbbb}, {0x50657, 7, 0xbbbb}, {0x50657, 0, 0}};
	struct range initrd;

	for (size_t i = 0; i < COUNT_OF(expected); i++) {
		power_on_bare_metal(ALCOVE_BACKEND_VMX, expected[i][0]);
		*fake_msr(0x17) = (uint64_t)expected[i][1] << 50;
		initrd = initrd_with("kernel/x86/microcode/GenuineIntel.bin", file, sizeof(file));
		assert_int_equal(load(initrd, MSR_INTEL_MICROCODE), expected[i][2]);
	}
	*fake_msr(0x17) = 7ULL << 50;
	for (initrd.end--; initrd.end > initrd.start; initrd.end--)
		assert_int_equal(load(initrd, MSR_INTEL_MICROCODE), 0);
}

static void amd_microcode_never_goes_back_or_under_a_hypervisor(void **state)
{
	/* Two containers, which use one id for different models. */
	static const uint32_t file[] = {
		0x414d44, 0, 16, 0x830f10, 0, 0, 0x31, 1, 28, 0xaaaa, 9, 0, 0, 0, 0, 0x31,
		0x414d44, 0, 16, 0xa10f11, 0, 0, 0x31, 1, 28, 0xbbbb, 5, 0, 0, 0, 0, 0x31,
	};

	power_on_bare_metal(ALCOVE_BACKEND_SVM, 0xa10f11);

	struct range initrd =
		initrd_with("kernel/x86/microcode/AuthenticAMD.bin", file, sizeof(file));

	*fake_msr(MSR_REVISION) = 5;
	assert_int_equal(load(initrd, MSR_AMD_MICROCODE), 0xbbbb);
	*fake_msr(MSR_REVISION) = 6;
	assert_int_equal(load(initrd, MSR_AMD_MICROCODE), 0);
	*fake_msr(MSR_REVISION) = 4;
	fake_cpuid(1, 0)->ecx |= BIT(31);
	assert_int_equal(load(initrd, MSR_AMD_MICROCODE), 0);
}

static void dom0_cannot_move_the_apic_or_name_memory_to_the_cpu(void **state)
{
	const uint64_t apic = 0xfee00000 | APIC_BASE_ENABLED;
	const uint32_t pinned[] = {MSR_APIC_BASE,     0x600, 0x17d0,	0xc001001a,
				   MSR_AMD_MICROCODE, 0x12,  0x4b564d00};

	for (host_vendor = ALCOVE_BACKEND_SVM; host_vendor <= ALCOVE_BACKEND_VMX; host_vendor++) {
		host_set_up(state);
		for (size_t i = 0; i < COUNT_OF(pinned); i++) {
			*fake_msr(pinned[i]) = apic;
			RUN_DOM0(WRMSR(pinned[i], HOST_HEAP | APIC_BASE_ENABLED));
			host_expect_event(&fake.dom0, EVENT_GP);
			assert_int_equal(*fake_msr(pinned[i]), apic);
		}
		RUN_DOM0(WRMSR(MSR_APIC_BASE, apic | APIC_BASE_X2APIC));
		host_expect_event(&fake.dom0, 0);
		assert_int_equal(*fake_msr(MSR_APIC_BASE), apic | APIC_BASE_X2APIC);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_intel_cpu_gets_what_it_needs),
		cmocka_unit_test(each_amd_cpu_gets_what_it_needs),
		cmocka_unit_test(
			reduced_speculation_saves_the_barrier_at_each_exit_only_if_it_is_on),
		cmocka_unit_test(intel_takes_back_a_cpu_that_a_zone_stalls),
		cmocka_unit_test(old_microcode_leaves_a_defence_missing),
		cmocka_unit_test(an_init_cannot_restart_a_cpu_of_amds),
		cmocka_unit_test(a_flawed_cpu_is_cleaned_around_a_zone),
		cmocka_unit_test(errata_are_mended_on_their_models_alone),
		cmocka_unit_test(intel_microcode_is_matched_by_model_and_platform),
		cmocka_unit_test(amd_microcode_never_goes_back_or_under_a_hypervisor),
		cmocka_unit_test(dom0_cannot_move_the_apic_or_name_memory_to_the_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
