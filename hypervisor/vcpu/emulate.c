#include "vcpu/emulate.h"

#include "dom0/hypercall.h"
#include "machine/machine.h"
#include "vcpu/cpuid.h"
#include "vcpu/msr.h"
#include "zone/pv_calls.h"

static uint64_t edx_eax(const struct vcpu *vcpu)
{
	return vcpu->gpr[ALCOVE_RDX] << 32 | (uint32_t)vcpu->gpr[ALCOVE_RAX];
}

static enum outcome emulate_cpuid(struct vcpu *vcpu)
{
	struct cpuid result = cpuid_for_guest(vcpu, vcpu->gpr[ALCOVE_RAX], vcpu->gpr[ALCOVE_RCX]);

	vcpu->gpr[ALCOVE_RAX] = result.eax;
	vcpu->gpr[ALCOVE_RBX] = result.ebx;
	vcpu->gpr[ALCOVE_RCX] = result.ecx;
	vcpu->gpr[ALCOVE_RDX] = result.edx;
	return OUTCOME_DONE;
}

static enum outcome emulate_rdmsr(struct vcpu *vcpu)
{
	uint64_t value = 0;

	if (!msr_guest_read(vcpu, vcpu->gpr[ALCOVE_RCX], &value))
		return OUTCOME_FAULT;
	vcpu->gpr[ALCOVE_RAX] = (uint32_t)value;
	vcpu->gpr[ALCOVE_RDX] = value >> 32;
	return OUTCOME_DONE;
}

/* The guest's XCR0 stays in the CPU, which is also left to refuse bad combinations. */
static enum outcome emulate_xsetbv(struct vcpu *vcpu)
{
	uint64_t value = edx_eax(vcpu);

	if ((uint32_t)vcpu->gpr[ALCOVE_RCX] || (vcpu->zone && (value & ~context_zone_xstates())))
		return OUTCOME_FAULT;
	return xcr0_try_write(value) ? OUTCOME_DONE : OUTCOME_FAULT;
}

static enum outcome carry_out(struct vcpu *vcpu, enum exit_kind kind)
{
	if (kind == EXIT_CPUID)
		return emulate_cpuid(vcpu);
	if (kind == EXIT_HYPERCALL) {
		if (!pv_calls_serve(vcpu))
			vcpu->gpr[ALCOVE_RAX] = (uint64_t)(int64_t)hypercall_serve(vcpu);
		return OUTCOME_DONE;
	}
	if (vcpu->privilege != 0)
		return OUTCOME_FAULT;
	switch (kind) {
	case EXIT_MSR_READ:
		return emulate_rdmsr(vcpu);
	case EXIT_MSR_WRITE:
		return msr_guest_write(vcpu, vcpu->gpr[ALCOVE_RCX], edx_eax(vcpu));
	case EXIT_XSETBV:
		return emulate_xsetbv(vcpu);
	case EXIT_CACHE_FLUSH:
		/* A zone's memory is coherent, and INVD would lose everyone's writes. */
		return OUTCOME_DONE;
	default:
		return OUTCOME_FAULT;
	}
}

enum outcome emulate_instruction(struct vcpu *vcpu, const struct vm_exit *exit)
{
	enum outcome outcome = carry_out(vcpu, exit->kind);

	if (outcome == OUTCOME_DONE)
		vcpu_skip_instruction(vcpu, exit->length);
	else if (outcome == OUTCOME_FAULT)
		event_raise_exception(vcpu, exit->kind == EXIT_UNDEFINED ? VECTOR_UD : VECTOR_GP);
	return outcome;
}
