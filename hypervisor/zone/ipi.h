/* Interrupts between the vCPUs of one zone. */
#ifndef HYPERVISOR_ZONE_IPI_H
#define HYPERVISOR_ZONE_IPI_H

#include "vcpu/vcpu.h"

uint32_t ipi_logical_id(unsigned apic_id);

/* Carries out an x2APIC interrupt command, and adds its targets to the sender's kick mask. */
void ipi_send(struct vcpu *sender, uint64_t command);

/* The same for one vCPU, which must exist, whatever the command's destination. */
bool ipi_send_to(struct vcpu *sender, unsigned id, uint64_t command);

/* Acts on an INIT or SIPI that was sent to this vCPU. */
void ipi_take_signals(struct vcpu *vcpu);

#endif
