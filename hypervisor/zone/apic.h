/*
 * A zone's local APIC. It is always in x2APIC mode, and its interrupts are edge-triggered.
 * Intel SDM, "Advanced Programmable Interrupt Controller (APIC)".
 */
#ifndef HYPERVISOR_ZONE_APIC_H
#define HYPERVISOR_ZONE_APIC_H

#include "base/base.h"

#include <alcove/vcpu_record.h>

#define APIC_VECTOR_WORDS 4
#define APIC_LVT_MASKED 0x10000U

#define APIC_SIGNAL_SIPI_VECTOR 0xffU
#define APIC_SIGNAL_SIPI 0x100U
#define APIC_SIGNAL_INIT 0x200U

/* The timer counts the TSC's ticks. */
struct apic_timer {
	uint32_t lvt;
	uint32_t initial_count;
	uint32_t divide;
	uint64_t due_tsc; /* in the zone's TSC; 0 when stopped */
};

struct apic {
	uint64_t requested[APIC_VECTOR_WORDS]; /* atomic: any CPU sets bits */
	uint32_t signals;		       /* atomic: APIC_SIGNAL_* from other vCPUs */
	bool is_unhalted;		       /* atomic: another vCPU has ended its next halt */
	bool is_pv_eoi_offered;
	uint64_t pv_eoi_msr;
	uint64_t in_service[APIC_VECTOR_WORDS];
	uint64_t command;
	uint32_t task_priority;
	uint32_t spurious;
	uint32_t lvt[5]; /* thermal, counters, LINT0, LINT1, error: kept, but nothing raises them */
	struct apic_timer timer;
};

struct vcpu;

void apic_reset(struct apic *apic);

/* Without its flags. Loading drops the bits that the guest could not have set. */
void apic_save(const struct apic *apic, struct alcove_apic_record *record);
void apic_load(struct apic *apic, const struct alcove_apic_record *record);

/* From any CPU. */
void apic_raise(struct apic *apic, unsigned vector);
void apic_raise_all(struct apic *apic, const uint64_t vectors[APIC_VECTOR_WORDS]);

bool apic_has_requests(const struct apic *apic);

/* The interrupt that its priorities allow now, or 0. */
unsigned apic_next_vector(struct apic *apic);
void apic_accept(struct apic *apic, unsigned vector);
void apic_end_interrupt(struct apic *apic);

/* The x2APIC MSRs, the APIC base and the TSC deadline. False for #GP. */
bool apic_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value);
bool apic_write(struct vcpu *vcpu, uint32_t msr, uint64_t value);

#endif
