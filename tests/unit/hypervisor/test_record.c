/* A vCPU's record, and clones: what they carry over, and what is refused. */
#include "host.h"
#include "svm/hardware.h"
#include "zone/pvclock.h"

#define ZONE_BYTES (8 * MIB)
#define CLOCK_PAGE 0x3000
#define DATA 0x5000
#define VECTOR 0x41
#define TSC_DEADLINE_MODE 0x40000
#define MSR_PVCLOCK 0x4b564d01

static uint64_t original;
static struct alcove_vcpu_record record;

static void use_vector_registers(void)
{
	FAKE_CPU->xstate[0] = 0x87;
}

static void expect_vector_registers(void)
{
	assert_int_equal(FAKE_CPU->xstate[0], 0x87);
}

static int set_up(void **state)
{
	host_set_up(state);
	original = host_zone(ZONE_BYTES, 2);
	RUN(original, STORE(DATA, 0xda7a), WRMSR(MSR_LSTAR, 0x1234), WRMSR(MSR_TSC_AUX, 7),
	    WRMSR(MSR_PVCLOCK, CLOCK_PAGE | 1), APIC_ON,
	    {OP_CALL, .function = use_vector_registers});
	assert_int_equal(
		CALL(VCPU_INTERRUPT, (&(struct alcove_vcpu_interrupt){original, .vector = VECTOR})),
		ALCOVE_OK);
	fake.tsc += 3ULL * HOST_TSC_KHZ;
	assert_int_equal(host_save(original, 0, &record), ALCOVE_OK);
	return 0;
}

static uint64_t blank_zone(uint64_t tsc_khz)
{
	struct alcove_zone_create create = {
		.memory_bytes = ZONE_BYTES, .vcpus = 2, .tsc_khz = tsc_khz};

	assert_int_equal(CALL(ZONE_CREATE, &create), ALCOVE_OK);
	return create.zone;
}

static void expect_the_original(uint64_t zone)
{
	fake.cpu_index = 1;
	RUN(zone, RDMSR(MSR_LSTAR), {OP_CALL, .function = expect_vector_registers});
	assert_int_equal(fake.zone.loaded, 0x1234);
	RUN(zone, RDMSR(MSR_TSC_AUX));
	assert_int_equal(fake.zone.loaded, 7);
	fake.cpu_index = 0;
}

static void a_loaded_vcpu_is_the_saved_one(void **state)
{
	uint64_t zone = blank_zone(HOST_TSC_KHZ);
	struct alcove_vcpu_record again;

	assert_int_equal(host_load(zone, 0, &record), ALCOVE_OK);
	assert_int_equal(host_load(zone, 0, &record), ALCOVE_ERR_STATE);
	assert_int_equal(host_save(zone, 0, &again), ALCOVE_OK);
	assert_true(again.registers.apic.requested[VECTOR / 64] & BIT(VECTOR % 64));
	again.registers.clock = record.registers.clock;
	assert_memory_equal(&again, &record, sizeof(record));
	expect_the_original(zone);
	expect_the_original(original);
}

static void its_clock_goes_on_at_the_rate_of_a_faster_tsc(void **state)
{
	uint64_t zone = blank_zone(2 * HOST_TSC_KHZ);
	struct alcove_vcpu_record later;

	assert_in_range(record.registers.clock.ns, 2999999, 3010000);
	fake.tsc += 1000ULL * HOST_TSC_KHZ;
	assert_int_equal(host_load(zone, 0, &record), ALCOVE_OK);
	fake.tsc += 2 * HOST_TSC_KHZ;
	assert_int_equal(host_save(zone, 0, &later), ALCOVE_OK);
	assert_in_range(later.registers.clock.ns - record.registers.clock.ns, 999999, 1010000);
	RUN(zone, LOAD(CLOCK_PAGE + offsetof(struct pvclock_time, base_ns)));
	assert_int_equal(fake.zone.loaded, record.registers.clock.ns);
}

static void its_timer_works_on_a_host_that_has_only_just_booted(void **state)
{
	uint64_t zone = blank_zone(HOST_TSC_KHZ), born = fake.tsc;

	record.registers.clock.tsc = BIT(50);
	assert_int_equal(host_load(zone, 0, &record), ALCOVE_OK);
	assert_int_equal(RUN(zone, WRMSR(0x832, TSC_DEADLINE_MODE | VECTOR),
			     WRMSR(MSR_TSC_DEADLINE, BIT(50) + 5000))
				 .deadline_tsc,
			 born + 5000);
}

static void the_speculation_controls_in_a_vmcb_carry_over(void **state)
{
	struct alcove_zone_copy copy = {.source = original, .flags = ALCOVE_COPY_CLONE};

	if (host_vendor != ALCOVE_BACKEND_SVM)
		return;
	((struct vmcb *)host_vcpu(original, 0)->control)->spec_ctrl = 6;
	assert_int_equal(CALL(ZONE_COPY, &copy), ALCOVE_OK);
	RUN(copy.zone, LOAD(DATA));
	assert_int_equal(((struct vmcb *)host_vcpu(copy.zone, 0)->control)->spec_ctrl, 6);
}

#define EXPECT_REFUSAL(member, value, status)                                                      \
	do {                                                                                       \
		struct alcove_vcpu_record damaged = record;                                        \
                                                                                                   \
		damaged.member = value;                                                            \
		assert_int_equal(host_load(zone, 0, &damaged), ALCOVE_ERR_##status);               \
	} while (0)

static void what_the_host_would_fault_on_or_lacks_is_refused(void **state)
{
	uint64_t zone = blank_zone(HOST_TSC_KHZ);

	EXPECT_REFUSAL(registers.version, 2, INVALID);
	EXPECT_REFUSAL(registers.features[0], 1, OTHER_CPU);
	EXPECT_REFUSAL(registers.features[3], UINT32_MAX, OTHER_CPU);
	EXPECT_REFUSAL(registers.xcr0, XSTATE_SSE, INVALID);
	EXPECT_REFUSAL(registers.efer, EFER_SVME, INVALID);
	EXPECT_REFUSAL(registers.core.syscall_msrs[ALCOVE_LSTAR], BIT(55), INVALID);
	EXPECT_REFUSAL(registers.core.segments[ALCOVE_GS].base, BIT(55), INVALID);
	EXPECT_REFUSAL(registers.pvclock_msr, ZONE_BYTES | 1, INVALID);
	EXPECT_REFUSAL(xsave[27], 1, INVALID);	/* MXCSR */
	EXPECT_REFUSAL(xsave[519], 1, INVALID); /* XSTATE_BV */
	EXPECT_REFUSAL(xsave[527], 0x80, INVALID);
	fake.unwritable_msr = MSR_TSC_AUX;
	assert_int_equal(host_load(zone, 0, &record), ALCOVE_ERR_INVALID);
	fake.unwritable_msr = 0;
	assert_int_equal(host_load(zone, 0, &record), ALCOVE_OK);
}

static void nothing_is_moved_to_or_from_memory_that_is_not_dom0s(void **state)
{
	struct alcove_vcpu_transfer transfer = {blank_zone(HOST_TSC_KHZ),
						.record = HOST_HEAP - PAGE_BYTES};
	struct alcove_zone_read read = {original, 0, HOST_HEAP - PAGE_BYTES, 2 * PAGE_BYTES};

	assert_int_equal(CALL(VCPU_SAVE, &transfer), ALCOVE_ERR_ADDRESS);
	assert_int_equal(CALL(VCPU_LOAD, &transfer), ALCOVE_ERR_ADDRESS);
	assert_int_equal(CALL(ZONE_READ, &read), ALCOVE_ERR_ADDRESS);
}

static void a_refused_entry_leaves_nothing_to_save_or_clone(void **state)
{
	struct alcove_zone_copy copy = {.source = original, .flags = ALCOVE_COPY_CLONE};

	RUN(original, DO(OP_REFUSE_ENTRY));
	assert_int_equal(host_save(original, 0, &record), ALCOVE_ERR_STATE);
	assert_int_equal(CALL(ZONE_COPY, &copy), ALCOVE_ERR_STATE);
}

static void a_clone_needs_its_original_only_until_it_has_its_pages(void **state)
{
	struct alcove_zone_copy whole = {.source = original, .flags = ALCOVE_COPY_CLONE},
				late = whole;

	assert_int_equal(CALL(ZONE_COPY, &whole), ALCOVE_OK);
	assert_int_equal(CALL(ZONE_COPY, &late), ALCOVE_OK);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, whole.zone), ALCOVE_OK);
	host_destroy(original);
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_PREFILL, late.zone), ALCOVE_ERR_NOT_FOUND);
	expect_the_original(whole.zone);
	RUN(whole.zone, LOAD(DATA));
	assert_int_equal(fake.zone.loaded, 0xda7a);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, host_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_loaded_vcpu_is_the_saved_one),
		TEST(its_clock_goes_on_at_the_rate_of_a_faster_tsc),
		TEST(its_timer_works_on_a_host_that_has_only_just_booted),
		TEST(the_speculation_controls_in_a_vmcb_carry_over),
		TEST(what_the_host_would_fault_on_or_lacks_is_refused),
		TEST(nothing_is_moved_to_or_from_memory_that_is_not_dom0s),
		TEST(a_refused_entry_leaves_nothing_to_save_or_clone),
		TEST(a_clone_needs_its_original_only_until_it_has_its_pages),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
