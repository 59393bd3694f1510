/* The physical CPUs. */
#ifndef HYPERVISOR_BASE_CPU_H
#define HYPERVISOR_BASE_CPU_H

#include "base/base.h"

#include <alcove/hypercall.h>

#define MAX_CPUS ALCOVE_MAX_CPUS

/* Higher IDs need x2APIC. The next one is xAPIC's broadcast. */
#define MAX_XAPIC_ID 254

#define CACHE_LINE_BYTES 64

/* Only that CPU uses a field, unless the field says otherwise. */
struct cpu {
	_Alignas(CACHE_LINE_BYTES) unsigned index; /* fixed at boot */
	uint32_t apic_id;			   /* fixed at boot */
	bool is_parked;				   /* fixed at boot: it runs nothing */
	bool nmi_arrived;			   /* set by this CPU's NMI handler */
	bool flush_is_due; /* for a back end that flushes as part of its next entry */
	bool wants_blocks; /* until its next VCPU_RUN has said so */
	unsigned node;	   /* as dom0 has described it, like the next three */
	uint64_t direct_map;
	uint64_t poll_ticks;
	uint8_t kick_vector; /* atomic: other CPUs read it */
	struct vcpu *dom0;
	uint64_t flushed_epoch; /* atomic, read by all CPUs; 0 until it runs a guest */
	uint64_t tag_generation;
	uint32_t tags_used;
	uint64_t counters[ALCOVE_COUNTER_SLOTS]; /* atomic: any CPU reads them */
};

/* The boot CPU is the first. */
extern struct cpu cpus[MAX_CPUS];
extern unsigned cpu_count;

/* Lists a CPU, once, and parks it if another thread of its core is listed and !use_siblings. */
void cpu_add(uint32_t apic_id, bool use_siblings);

/* Parks the CPUs that an interrupt reaches only if it is remapped. */
void cpu_park_wide_ids(void);

bool cpu_is_for_dom0(uint32_t apic_id);
unsigned cpu_count_for_dom0(void);

#endif
