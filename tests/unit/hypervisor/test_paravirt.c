/* The ways around an exit: the paravirtual EOI, IPI and spinlock, and interrupts that ride a run.
 */
#include "host.h"
#include "zone/pv_calls.h"
#include "zone/pv_eoi.h"

#define EOI WRMSR(0x80b, 0)
#define IN_SERVICE_FROM_0X40 RDMSR(0x812)
#define FLAG 0x3008

static uint64_t zone_in_a_handler(void)
{
	uint64_t zone = host_zone(8 * MIB, 1);

	RUN(zone, APIC_ON, WRMSR(MSR_PV_EOI, FLAG | 1), RAISE(0x40), LOAD(FLAG));
	host_expect_event(&fake.zone, INTERRUPT(0x40));
	assert_int_equal(fake.zone.loaded, 1);
	return zone;
}

static void clearing_the_flag_ends_the_interrupt(void **state)
{
	uint64_t zone = zone_in_a_handler();

	RUN(zone, STORE(FLAG, 0), RAISE(0x41));
	host_expect_event(&fake.zone, INTERRUPT(0x41));
	assert_int_equal(host_vcpu(zone, 0)->apic.in_service[1], BIT(1));
	RUN(zone, STORE(FLAG, 0), IN_SERVICE_FROM_0X40);
	assert_int_equal(host_vcpu(zone, 0)->gpr[ALCOVE_RAX], 0);
}

static void an_interrupt_that_must_wait_withdraws_the_offer(void **state)
{
	uint64_t zone = zone_in_a_handler();

	RUN(zone, RAISE(0x41), RAISE(0x42), LOAD(FLAG));
	host_expect_event(&fake.zone, 0);
	assert_int_equal(fake.zone.loaded, 0);
	RUN(zone, EOI, LOAD(FLAG));
	host_expect_event(&fake.zone, INTERRUPT(0x42));
	assert_int_equal(fake.zone.loaded, 0);
}

static void a_zone_may_ignore_the_offer(void **state)
{
	uint64_t zone = zone_in_a_handler();

	RUN(zone, EOI, LOAD(FLAG));
	assert_int_equal(fake.zone.loaded, 0);
}

static void the_flag_must_lie_in_ram(void **state)
{
	const uint64_t refused[] = {8 * MIB | 1, ALCOVE_DEVICE_WINDOW_START | 1, FLAG | 3, ~2ULL};
	uint64_t zone = host_zone(8 * MIB, 1);

	for (size_t i = 0; i < COUNT_OF(refused); i++) {
		RUN(zone, WRMSR(MSR_PV_EOI, refused[i]));
		host_expect_event(&fake.zone, EVENT_GP);
	}
}

struct pv_call {
	uint64_t number, rbx, rcx, rdx, rsi;
};

/* Returns RAX, or the call's own number if it was not served. */
static uint64_t pv_call(struct vcpu *caller, struct pv_call call)
{
	caller->is_64bit = true;
	caller->kick_mask = 0;
	caller->gpr[ALCOVE_RAX] = call.number;
	caller->gpr[ALCOVE_RBX] = call.rbx;
	caller->gpr[ALCOVE_RCX] = call.rcx;
	caller->gpr[ALCOVE_RDX] = call.rdx;
	caller->gpr[ALCOVE_RSI] = call.rsi;
	pv_calls_serve(caller);
	return caller->gpr[ALCOVE_RAX];
}

static void one_call_reaches_several_vcpus_and_none_beyond(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 5);
	struct vcpu *caller = host_vcpu(zone, 0);
	struct pv_call call = {PV_CALL_SEND_IPI, .rbx = ~2ULL, .rdx = 1, .rsi = 0x40};

	assert_int_equal(pv_call(caller, call), 3);
	assert_int_equal(caller->kick_mask, BIT(1) | BIT(3) | BIT(4));
	assert_true(apic_has_requests(&host_vcpu(zone, 3)->apic));
	assert_false(apic_has_requests(&host_vcpu(zone, 2)->apic));
	call.rdx = UINT64_MAX;
	assert_int_equal(pv_call(caller, call), 0);
	call.rdx = 0;
	caller->privilege = 3;
	assert_int_equal(pv_call(caller, call), PV_CALL_SEND_IPI);
}

static void an_unhalt_ends_one_halt_even_if_it_comes_first(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 2);
	struct vcpu *holder = host_vcpu(zone, 1);

	pv_call(holder, (struct pv_call){PV_CALL_UNHALT, .rcx = 2});
	assert_int_equal(holder->kick_mask, 0);
	pv_call(holder, (struct pv_call){PV_CALL_UNHALT, .rcx = 0});
	assert_int_equal(holder->kick_mask, BIT(0));
	assert_int_equal(RUN(zone, DO(OP_HALT)).exit.reason, ALCOVE_EXIT_HOST);
	assert_int_equal(RUN(zone, DO(OP_HALT)).exit.reason, ALCOVE_EXIT_IDLE);
}

static void a_run_raises_its_interrupts_once(void **state)
{
	struct alcove_vcpu_run run = RUN(host_zone(8 * MIB, 1), APIC_ON, DO(OP_HALT));

	run.interrupts[0] = BIT(31);
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_ERR_INVALID);
	run.interrupts[0] = 0;
	run.interrupts[3] = BIT(2);
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	host_expect_event(&fake.zone, INTERRUPT(0xc2));
	assert_int_equal(run.interrupts[3], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(clearing_the_flag_ends_the_interrupt),
		HOST_TEST(an_interrupt_that_must_wait_withdraws_the_offer),
		HOST_TEST(a_zone_may_ignore_the_offer),
		HOST_TEST(the_flag_must_lie_in_ram),
		HOST_TEST(one_call_reaches_several_vcpus_and_none_beyond),
		HOST_TEST(an_unhalt_ends_one_halt_even_if_it_comes_first),
		HOST_TEST(a_run_raises_its_interrupts_once),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
