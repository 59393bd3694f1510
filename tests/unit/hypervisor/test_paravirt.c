/* The ways around an exit or a trip to dom0: the paravirtual calls, real IPIs, and polling. */
#include "host.h"
#include "zone/pv_calls.h"
#include "zone/pv_eoi.h"
#include "zone/siblings.h"
#include "zone/zone.h"

#define EOI WRMSR(0x80b, 0)
#define IN_SERVICE_FROM_0X40 RDMSR(0x812)
#define FLAG 0x3008
#define KICK_VECTOR 0xfd
#define POLL_TICKS 1000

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

static struct vcpu *sibling;

static uint64_t zone_of_two(void)
{
	struct alcove_cpu_describe cpu = {.kick_vector = KICK_VECTOR, .poll_ticks = POLL_TICKS};
	uint64_t zone = host_zone(8 * MIB, 2);

	for (fake.cpu_index = 0; fake.cpu_index < 2; fake.cpu_index++)
		assert_int_equal(CALL(CPU_DESCRIBE, &cpu), ALCOVE_OK);
	fake.cpu_index = 1;
	sibling = host_vcpu(zone, 1);
	RUN(zone, APIC_ON);
	return zone;
}

/* From CPU 0, to vCPU 0. */
static void sibling_sends(void)
{
	fake.cpu_index = 0;
	fake.on_wait = NULL;
	pv_call(sibling, (struct pv_call){PV_CALL_SEND_IPI, .rbx = 1, .rsi = 0x40});
	siblings_kick(sibling);
	fake.cpu_index = 1;
}

static void a_running_vcpu_gets_a_real_ipi_and_only_an_absent_one_needs_dom0(void **state)
{
	uint64_t zone = zone_of_two();

	RUN(zone, {.code = OP_CALL, .function = sibling_sends});
	assert_int_equal(fake.sent_ipi, 1ULL << 32 | KICK_VECTOR);
	assert_int_equal(sibling->kick_mask, 0);
	fake.sent_ipi = 0;
	sibling_sends();
	assert_true(sibling->kick_mask == BIT(0) && !fake.sent_ipi);
}

/* Returns for how long it polled. */
static uint64_t halt(uint64_t zone, uint32_t flags, uint32_t reason)
{
	struct alcove_vcpu_run run = {.zone = zone, .flags = flags};
	uint64_t start = fake.tsc;

	SCRIPT(&fake.zone, EOI, DO(OP_HALT));
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_int_equal(run.exit.reason, reason);
	return fake.tsc - start;
}

static void a_vcpu_that_was_woken_early_polls_at_its_next_halt(void **state)
{
	uint64_t zone = zone_of_two();

	fake.tsc += POLL_TICKS;
	assert_int_equal(halt(zone, ALCOVE_RUN_POLL, ALCOVE_EXIT_IDLE), 0);
	sibling_sends();
	fake.on_wait = sibling_sends;
	assert_int_equal(halt(zone, ALCOVE_RUN_POLL, ALCOVE_EXIT_HOST), 1);
	assert_true(fake.zone.delivered_count == 2 && !sibling->kick_mask && !fake.sent_ipi);
	assert_int_equal(halt(zone, ALCOVE_RUN_POLL, ALCOVE_EXIT_IDLE), POLL_TICKS);
	/* That came too late, so it stops polling. */
	sibling_sends();
	assert_int_equal(sibling->kick_mask, BIT(0));
	assert_int_equal(halt(zone, ALCOVE_RUN_POLL, ALCOVE_EXIT_IDLE), 0);
}

static void polling_gives_way_to_dom0(void **state)
{
	uint64_t zone = zone_of_two();

	halt(zone, 0, ALCOVE_EXIT_IDLE);
	sibling_sends();
	assert_int_equal(halt(zone, 0, ALCOVE_EXIT_IDLE), 0);
	sibling_sends();
	fake.has_host_interrupt = true;
	assert_int_equal(halt(zone, ALCOVE_RUN_POLL, ALCOVE_EXIT_IDLE), 0);
}

static void send_as_the_context_changes(uint32_t msr, uint64_t value)
{
	if (sibling->zone->vcpus[0]->activity != VCPU_HALTED)
		return;
	fake.on_msr_write = NULL;
	sibling_sends();
}

static void an_ipi_to_a_vcpu_on_its_way_to_sleep_is_not_lost(void **state)
{
	uint64_t zone = zone_of_two();

	RUN(zone, WRMSR(MSR_TSC_AUX, 1));
	fake.on_msr_write = send_as_the_context_changes;
	halt(zone, 0, ALCOVE_EXIT_HOST);
	assert_true(fake.sent_ipi && !sibling->kick_mask);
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
		HOST_TEST(a_running_vcpu_gets_a_real_ipi_and_only_an_absent_one_needs_dom0),
		HOST_TEST(a_vcpu_that_was_woken_early_polls_at_its_next_halt),
		HOST_TEST(polling_gives_way_to_dom0),
		HOST_TEST(an_ipi_to_a_vcpu_on_its_way_to_sleep_is_not_lost),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
