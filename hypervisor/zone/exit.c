#include "zone/exit.h"

#include "base/counters.h"
#include "base/log.h"
#include "dom0/dom0.h"
#include "vcpu/emulate.h"
#include "zone/ram.h"

#define MAX_INSTRUCTION_BYTES 15

static enum alcove_exit_reason stop(struct vcpu *vcpu, const struct vm_exit *exit,
				    enum alcove_stop_reason reason)
{
	struct zone *zone = vcpu->zone;
	bool is_first = zone_stop(zone, reason);

	/* A triple fault is also how a zone reboots, and would crowd out everything else. */
	if (is_first && reason != ALCOVE_STOP_TRIPLE_FAULT)
		log_line("zone %lx stopped: %s (exit %lx, address %lx, rip %lx)", zone->handle,
			 reason == ALCOVE_STOP_BAD_ADDRESS ? "bad address" : "bad state",
			 exit->code, exit->address, vcpu->rip);
	vcpu->kick_mask = (UINT64_MAX >> (64 - zone->vcpu_count)) & ~BIT(vcpu->id);
	return ALCOVE_EXIT_STOPPED;
}

static struct device_access access_of(const struct vcpu *vcpu, const struct vm_exit *exit)
{
	return (struct device_access){vcpu->rip, exit->address, exit->is_write};
}

static enum alcove_exit_reason ask_vmm(struct vcpu *vcpu, const struct vm_exit *exit,
				       enum alcove_exit_reason reason, struct alcove_exit *report)
{
	vcpu->request = (struct vmm_request){reason, exit->length, access_of(vcpu, exit)};
	report->address = exit->address;
	report->is_write = exit->is_write;
	report->size = exit->size;
	report->is_64bit = vcpu->is_64bit;
	report->cr3 = vcpu->cr3;
	memcpy(report->gpr, vcpu->gpr, sizeof(report->gpr));
	return reason;
}

static void apply(struct vcpu *vcpu, const struct alcove_finish *finish, unsigned length)
{
	if (finish->flags & ALCOVE_FINISH_FAULT)
		event_raise_exception(vcpu, VECTOR_GP);
	if (finish->flags & ALCOVE_FINISH_SET_GPR)
		vcpu->gpr[finish->gpr] = finish->value;
	if (finish->flags & ALCOVE_FINISH_SKIP)
		vcpu_skip_instruction(vcpu, length);
}

static enum alcove_exit_reason device_access(struct vcpu *vcpu, const struct vm_exit *exit,
					     struct alcove_exit *report)
{
	const struct alcove_finish *finish = standing_find(&vcpu->standing, access_of(vcpu, exit));

	if (!finish)
		return ask_vmm(vcpu, exit, ALCOVE_EXIT_MMIO, report);
	apply(vcpu, finish, finish->length);
	return 0;
}

static enum alcove_exit_reason nested_fault(struct vcpu *vcpu, const struct vm_exit *exit,
					    struct alcove_exit *report)
{
	if (ram_contains(vcpu->zone, GPA(exit->address)))
		return ram_fill(vcpu->zone, GPA(exit->address), exit->is_write)
			       ? 0
			       : ALCOVE_EXIT_NO_MEMORY;

	/* Only an instruction's own operand can be emulated: not a fetch, and not an event's stack.
	 */
	if (exit->address >= ALCOVE_DEVICE_WINDOW_START &&
	    exit->address < ALCOVE_DEVICE_WINDOW_END && !exit->is_fetch && !vcpu->event.info)
		return device_access(vcpu, exit, report);
	report->address = exit->address;
	return stop(vcpu, exit, ALCOVE_STOP_BAD_ADDRESS);
}

static enum alcove_exit_reason port_access(struct vcpu *vcpu, const struct vm_exit *exit,
					   struct alcove_exit *report)
{
	for (unsigned i = 0; i < ALCOVE_MAX_PORT_RANGES; i++) {
		struct alcove_port_range range = vcpu->zone->ports[i];

		if (exit->address >= range.first && exit->address - range.first < range.count)
			return ask_vmm(vcpu, exit, ALCOVE_EXIT_PORT, report);
	}
	/* Linux probes for legacy devices, and takes all ones to mean that one is absent. */
	if (!exit->is_write && exit->size == 4)
		vcpu->gpr[ALCOVE_RAX] = UINT32_MAX;
	else if (!exit->is_write)
		vcpu->gpr[ALCOVE_RAX] |= BIT(exit->size * 8) - 1;
	vcpu_skip_instruction(vcpu, exit->length);
	return 0;
}

static enum alcove_counter counter_for(const struct vcpu *vcpu, const struct vm_exit *exit)
{
	switch (exit->kind) {
	case EXIT_HOST_EVENT:
		return ALCOVE_COUNT_EXITS_HOST;
	case EXIT_NESTED_FAULT:
		return ram_contains(vcpu->zone, GPA(exit->address)) ? ALCOVE_COUNT_EXITS_MEMORY
								    : ALCOVE_COUNT_EXITS_MMIO;
	case EXIT_PORT:
		return ALCOVE_COUNT_EXITS_PORT;
	case EXIT_HALT:
		return ALCOVE_COUNT_EXITS_HALT;
	case EXIT_MSR_READ:
	case EXIT_MSR_WRITE:
		return ALCOVE_COUNT_EXITS_MSR;
	default:
		return ALCOVE_COUNT_EXITS_OTHER;
	}
}

enum alcove_exit_reason exit_handle(struct vcpu *vcpu, const struct vm_exit *exit,
				    struct alcove_exit *report)
{
	counter_add(counter_for(vcpu, exit), 1);
	switch (exit->kind) {
	case EXIT_RESUME:
		return 0;
	case EXIT_HOST_EVENT:
		return ALCOVE_EXIT_HOST;
	case EXIT_MACHINE_CHECK:
		/* As an exception, dom0 would take it for one in its own kernel, and panic. */
		return ALCOVE_EXIT_MACHINE_CHECK;
	case EXIT_INIT:
		dom0_take_init();
	case EXIT_TRIPLE_FAULT:
		return stop(vcpu, exit, ALCOVE_STOP_TRIPLE_FAULT);
	case EXIT_BAD_STATE:
		return stop(vcpu, exit, ALCOVE_STOP_BAD_STATE);
	case EXIT_NESTED_FAULT:
		return nested_fault(vcpu, exit, report);
	case EXIT_PORT:
		return port_access(vcpu, exit, report);
	case EXIT_HALT:
		vcpu_skip_instruction(vcpu, exit->length);
		vcpu->activity = VCPU_HALTED;
		return 0;
	default:
		return emulate_instruction(vcpu, exit) == OUTCOME_NO_MEMORY ? ALCOVE_EXIT_NO_MEMORY
									    : 0;
	}
}

static bool is_well_formed(const struct alcove_finish *finish)
{
	const unsigned with_skip = ALCOVE_FINISH_SET_GPR | ALCOVE_FINISH_STANDING;
	bool has_known_flags = finish->flags == 0 || finish->flags == ALCOVE_FINISH_FAULT ||
			       (finish->flags & ~with_skip) == ALCOVE_FINISH_SKIP;

	return has_known_flags && finish->gpr < ALCOVE_GPR_COUNT &&
	       finish->length <= MAX_INSTRUCTION_BYTES &&
	       is_all_zero(finish->reserved, sizeof(finish->reserved));
}

enum alcove_status exit_finish(struct vcpu *vcpu, const struct alcove_finish *finish)
{
	bool is_mmio = vcpu->request.reason == ALCOVE_EXIT_MMIO;

	if (!is_well_formed(finish))
		return ALCOVE_ERR_INVALID;
	if (finish->flags && !vcpu->request.reason)
		return ALCOVE_ERR_STATE;
	if ((finish->flags & ALCOVE_FINISH_SKIP) && is_mmio != (finish->length != 0))
		return ALCOVE_ERR_INVALID;
	if ((finish->flags & ALCOVE_FINISH_STANDING) && !is_mmio)
		return ALCOVE_ERR_INVALID;

	if (finish->flags & ALCOVE_FINISH_STANDING)
		standing_add(&vcpu->standing, vcpu->request.access, finish);
	apply(vcpu, finish, is_mmio ? finish->length : vcpu->request.length);
	vcpu->request = (struct vmm_request){0};
	return ALCOVE_OK;
}
