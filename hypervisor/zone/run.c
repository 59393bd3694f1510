#include "zone/run.h"

#include "dom0/memory.h"
#include "machine/machine.h"
#include "silicon/speculation.h"
#include "zone/apic_timer.h"
#include "zone/exit.h"
#include "zone/ipi.h"
#include "zone/ram.h"
#include "zone/record.h"
#include "zone/siblings.h"

/*
 * A guest can exit again and again without finishing an instruction, and then no interrupt ever
 * makes it exit. This bounds how long it keeps a CPU from dom0.
 */
#define MAX_EXITS_PER_RUN 64

static enum alcove_status claim(struct zone *zone, uint32_t id)
{
	if (id >= zone->vcpu_count)
		return ALCOVE_ERR_NOT_FOUND;
	return shared_swap(&zone->vcpus[id]->is_claimed, true) ? ALCOVE_ERR_BUSY : ALCOVE_OK;
}

enum alcove_status run_start_vcpu(struct zone *zone, const struct alcove_vcpu_start *request)
{
	if (request->reserved || request->gdt_limit > UINT16_MAX || request->cr3 % PAGE_BYTES)
		return ALCOVE_ERR_INVALID;

	enum alcove_status status = claim(zone, request->vcpu);

	if (status != ALCOVE_OK)
		return status;

	struct vcpu *vcpu = zone->vcpus[request->vcpu];

	if (vcpu->activity == VCPU_AWAITS_START)
		vcpu_start_long_mode(vcpu, request);
	else
		status = ALCOVE_ERR_STATE;
	shared_store(&vcpu->is_claimed, false);
	return status;
}

enum alcove_status run_transfer_vcpu(struct zone *zone, const struct alcove_vcpu_transfer *request,
				     bool is_load)
{
	if (request->reserved)
		return ALCOVE_ERR_INVALID;
	if (!dom0_memory_is_ram(request->record, sizeof(struct alcove_vcpu_record)))
		return ALCOVE_ERR_ADDRESS;

	enum alcove_status status = claim(zone, request->vcpu);

	if (status != ALCOVE_OK)
		return status;

	struct vcpu *vcpu = zone->vcpus[request->vcpu];

	status = (is_load ? record_load : record_save)(vcpu, request->record);
	shared_store(&vcpu->is_claimed, false);
	return status;
}

enum alcove_status run_interrupt_vcpu(struct zone *zone,
				      const struct alcove_vcpu_interrupt *request)
{
	if (request->vector < VECTOR_FIRST_INTERRUPT || request->vector > UINT8_MAX)
		return ALCOVE_ERR_INVALID;
	if (request->vcpu >= zone->vcpu_count)
		return ALCOVE_ERR_NOT_FOUND;
	apic_raise(&zone->vcpus[request->vcpu]->apic, request->vector);
	return ALCOVE_OK;
}

/* Brings the vCPU up to date with the clock and its siblings. */
static bool is_idle(struct vcpu *vcpu)
{
	ipi_take_signals(vcpu);
	apic_timer_poll(vcpu);
	if (vcpu->activity == VCPU_HALTED && event_ends_halt(vcpu))
		vcpu->activity = VCPU_ACTIVE;
	return vcpu->activity != VCPU_ACTIVE;
}

/* 0 if it can be entered. */
static enum alcove_exit_reason reason_not_to_enter(struct vcpu *vcpu, uint64_t armed_tsc)
{
	if (shared_load(&vcpu->zone->stop_reason))
		return ALCOVE_EXIT_STOPPED;
	if (is_idle(vcpu))
		return ALCOVE_EXIT_IDLE;
	if (ram_is_overdrawn(vcpu->zone))
		return ALCOVE_EXIT_OVERDRAWN;

	uint64_t deadline_tsc = apic_timer_deadline(vcpu);

	if (vcpu->kick_mask || (deadline_tsc && (!armed_tsc || deadline_tsc < armed_tsc)))
		return ALCOVE_EXIT_HOST;
	return 0;
}

static enum alcove_exit_reason run_loaded(struct vcpu *vcpu, struct alcove_vcpu_run *request)
{
	enum alcove_exit_reason reason = 0;
	unsigned exits = 0;

	while (!reason && exits < MAX_EXITS_PER_RUN) {
		struct vm_exit exit;

		vcpu_enter(vcpu, &exit);
		exits++;
		reason = exit_handle(vcpu, &exit, &request->exit);
		siblings_kick(vcpu);
		if (exit.kind == EXIT_HALT)
			siblings_await(vcpu, request->flags & ALCOVE_RUN_POLL, is_idle);
		if (!reason)
			reason = reason_not_to_enter(vcpu, request->deadline_tsc);
	}
	shared_add(&vcpu->exits, exits);
	return reason ? reason : ALCOVE_EXIT_HOST;
}

static void run_claimed(struct vcpu *vcpu, struct alcove_vcpu_run *request)
{
	struct vcpu *dom0 = this_cpu()->dom0;

	siblings_arrive(vcpu);

	enum alcove_exit_reason reason = reason_not_to_enter(vcpu, request->deadline_tsc);

	request->exit = (struct alcove_exit){0};
	if (!reason) {
		context_switch(dom0, vcpu);
		reason = run_loaded(vcpu, request);
		speculation_return_to_dom0();
		context_switch(vcpu, dom0);
	}
	siblings_leave(vcpu);
	if (reason == ALCOVE_EXIT_IDLE && (!is_idle(vcpu) || shared_load(&vcpu->zone->stop_reason)))
		reason = ALCOVE_EXIT_HOST;
	request->exit.reason = reason;
	request->exit.stop_reason = shared_load(&vcpu->zone->stop_reason);
	request->exit.rip = vcpu->rip;
	memset(request->interrupts, 0, sizeof(request->interrupts));
	request->finish = (struct alcove_finish){0};
	request->deadline_tsc = apic_timer_deadline(vcpu);
	request->kick_mask = vcpu->kick_mask;
	vcpu->kick_mask = 0;
}

enum alcove_status run_vcpu(struct zone *zone, struct alcove_vcpu_run *request)
{
	if ((request->flags & ~(ALCOVE_RUN_FORGIVE | ALCOVE_RUN_POLL)) ||
	    (request->interrupts[0] & (BIT(VECTOR_FIRST_INTERRUPT) - 1)))
		return ALCOVE_ERR_INVALID;

	enum alcove_status status = claim(zone, request->vcpu);

	if (status != ALCOVE_OK)
		return status;

	struct vcpu *vcpu = zone->vcpus[request->vcpu];

	status = exit_finish(vcpu, &request->finish);
	if (status == ALCOVE_OK) {
		if (request->flags & ALCOVE_RUN_FORGIVE)
			shared_store(&zone->overdraft_bytes, 0);
		apic_raise_all(&vcpu->apic, request->interrupts);
		run_claimed(vcpu, request);
		request->flags = this_cpu()->wants_blocks ? ALCOVE_RUN_LEND : 0;
		this_cpu()->wants_blocks = false;
	}
	shared_store(&vcpu->is_claimed, false);
	return status;
}
