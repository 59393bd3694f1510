/*
 * Lets a zone's vCPUs wake each other with no trip to dom0. One that is on a CPU gets a real IPI,
 * and one that expects to be woken soon watches for that, and needs none.
 */
#ifndef HYPERVISOR_ZONE_SIBLINGS_H
#define HYPERVISOR_ZONE_SIBLINGS_H

#include "vcpu/vcpu.h"

/* Clears from the sender's kick mask those that dom0 need not kick. */
void siblings_kick(struct vcpu *sender);

/*
 * A vCPU gets no kick from dom0 between these. After the first and after the second, it must look
 * for itself at what it has been sent.
 */
void siblings_arrive(struct vcpu *vcpu);
void siblings_leave(struct vcpu *vcpu);

/*
 * For a vCPU that has just halted. Spins while is_idle(), if a sibling ended the last halt early,
 * until the CPU's limit or an interrupt for dom0. It must then look once more.
 */
void siblings_await(struct vcpu *vcpu, bool may_poll, bool (*is_idle)(struct vcpu *vcpu));

#endif
