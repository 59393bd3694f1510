#include "vcpu/event.h"

#include "base/lock.h"
#include "vcpu/vcpu.h"
#include "zone/pv_eoi.h"

void event_raise_exception(struct vcpu *vcpu, unsigned vector)
{
	bool has_code = (vector == VECTOR_GP || vector == VECTOR_PF || vector == VECTOR_AC) &&
			(vcpu->cr0 & CR0_PE);

	vcpu->event = (struct guest_event){
		.info = EVENT_VALID | EVENT_TYPE_EXCEPTION | vector |
			(has_code ? EVENT_HAS_ERROR_CODE : 0),
	};
}

void event_note_interrupted(struct vcpu *vcpu, uint32_t info, uint32_t error_code)
{
	uint32_t type = info & EVENT_TYPE;
	uint32_t vector = info & EVENT_VECTOR;

	vcpu->event = (struct guest_event){0};
	if (!(info & EVENT_VALID))
		return;
	/* INT n, INT3 and INTO raise their event again, for RIP is still on the instruction. */
	if (type > EVENT_TYPE_EXCEPTION ||
	    (type == EVENT_TYPE_EXCEPTION && (vector == VECTOR_BP || vector == VECTOR_OF)))
		return;
	/* QEMU calls interrupts and NMIs exceptions here, and then refuses them as such. */
	if (type == EVENT_TYPE_EXCEPTION && vector >= VECTOR_FIRST_INTERRUPT)
		type = EVENT_TYPE_INTERRUPT;
	if (type == EVENT_TYPE_EXCEPTION && vector == VECTOR_NMI)
		type = EVENT_TYPE_NMI;
	vcpu->event.info = EVENT_VALID | type | vector;
	if (type == EVENT_TYPE_EXCEPTION && (info & EVENT_HAS_ERROR_CODE)) {
		vcpu->event.info |= EVENT_HAS_ERROR_CODE;
		vcpu->event.error_code = error_code;
	}
}

static unsigned next_vector(struct vcpu *vcpu)
{
	if (!apic_has_requests(&vcpu->apic))
		return 0;
	pv_eoi_settle(vcpu);
	return apic_next_vector(&vcpu->apic);
}

void event_choose(struct vcpu *vcpu)
{
	bool is_open = !vcpu->event.info && !vcpu->has_interrupt_shadow;

	if (is_open && !vcpu->is_nmi_blocked && shared_load(&vcpu->nmi_is_pending)) {
		shared_store(&vcpu->nmi_is_pending, false);
		vcpu->event.info = EVENT_NMI;
		is_open = false;
	}
	vcpu->wants_nmi_window = shared_load(&vcpu->nmi_is_pending);

	/* dom0's interrupts come straight from the real APIC. */
	unsigned vector = vcpu->zone ? next_vector(vcpu) : 0;

	if (vector && is_open && (vcpu->rflags & RFLAGS_IF)) {
		apic_accept(&vcpu->apic, vector);
		pv_eoi_offer(vcpu);
		vcpu->event.info = EVENT_VALID | EVENT_TYPE_INTERRUPT | vector;
		vector = 0;
	}
	vcpu->wants_interrupt_window = vector;
}

bool event_ends_halt(struct vcpu *vcpu)
{
	if (shared_swap(&vcpu->apic.is_unhalted, false))
		return true;
	if (shared_load(&vcpu->nmi_is_pending) && !vcpu->is_nmi_blocked)
		return true;
	return (vcpu->rflags & RFLAGS_IF) && next_vector(vcpu);
}
