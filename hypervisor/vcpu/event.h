/* Exceptions, NMIs and interrupts on their way into a guest. */
#ifndef HYPERVISOR_VCPU_EVENT_H
#define HYPERVISOR_VCPU_EVENT_H

#include "base/base.h"
#include "base/x86.h"

#define EVENT_VECTOR 0xffU
#define EVENT_TYPE 0x700U
#define EVENT_TYPE_INTERRUPT 0x000U
#define EVENT_TYPE_NMI 0x200U
#define EVENT_TYPE_EXCEPTION 0x300U
#define EVENT_HAS_ERROR_CODE 0x800U
#define EVENT_VALID 0x80000000U
#define EVENT_NMI (EVENT_VALID | EVENT_TYPE_NMI | VECTOR_NMI)

/*
 * Zones exit on these: an endless chain of #DB or #AC would never let an interrupt in, and a
 * machine check is dom0's to handle.
 */
#define ZONE_TRAPPED_EXCEPTIONS (BIT(VECTOR_DB) | BIT(VECTOR_AC) | BIT(VECTOR_MC))

/* In the layout that both vendors use. All zero is no event. */
struct guest_event {
	uint32_t info;
	uint32_t error_code;
};

struct vcpu;

/* With an error code of 0 where the vector has one. Replaces an event that was being delivered. */
void event_raise_exception(struct vcpu *vcpu, unsigned vector);

/* For back ends, at each exit: keeps the event whose delivery the exit cut short, if any. */
void event_note_interrupted(struct vcpu *vcpu, uint32_t info, uint32_t error_code);

/* Before each entry: picks what to deliver, and asks for windows for what must wait. */
void event_choose(struct vcpu *vcpu);

/* Whether a halted zone's vCPU has a reason to go on. */
bool event_ends_halt(struct vcpu *vcpu);

#endif
