/* A virtual CPU, of dom0 or of a zone. */
#ifndef HYPERVISOR_VCPU_VCPU_H
#define HYPERVISOR_VCPU_VCPU_H

#include "memory/tlb.h"
#include "vcpu/context.h"
#include "vcpu/event.h"
#include "vcpu/virt.h"
#include "zone/apic.h"
#include "zone/standing.h"

enum vcpu_activity {
	VCPU_AWAITS_START,
	VCPU_ACTIVE,
	VCPU_HALTED,
};

/* The access that the VMM was last asked to serve. */
struct vmm_request {
	enum alcove_exit_reason reason; /* 0: none */
	uint8_t length;
	struct device_access access;
};

/* What its siblings need to know to wake a vCPU. All atomic. */
struct presence {
	const struct cpu *cpu; /* on which it is in VCPU_RUN, or NULL */
	uint64_t halt_tsc;
	bool is_polling;
	bool was_woken_early;
};

/* Belongs to the CPU that runs it, unless a field says otherwise. */
struct vcpu {
	/* Fixed at creation. */
	struct zone *zone; /* NULL in dom0 */
	unsigned id;
	phys_t nested_root;
	uint64_t tsc_offset;
	void *control; /* a page for the VMCB or VMCS */

	/* The back end reads these at each entry, and but for the second writes them at each exit.
	 */
	uint64_t gpr[ALCOVE_GPR_COUNT];
	uint32_t defences; /* none in dom0; here, where the assembly finds it */
	uint64_t rip;
	uint64_t efer;
	struct guest_event event; /* to be delivered first */
	bool has_interrupt_shadow;
	bool is_nmi_blocked;

	/* It reads these at each entry. */
	uint64_t pat;
	struct tlb_tag tag;
	bool wants_interrupt_window;
	bool wants_nmi_window;

	/* It writes these at each exit. */
	uint64_t rflags, cr0, cr3, cr4;
	uint8_t privilege;
	bool is_64bit;

	uint64_t backend[12]; /* the back end's own; zero at creation */
	struct context context;
	bool nmi_is_pending; /* atomic: other vCPUs set it */
	bool needs_reset;    /* or else the back end has the core, and this one is out of date */
	struct alcove_vcpu_core core;

	/* Zones only. */
	bool is_claimed; /* atomic: a CPU is working on it */
	enum vcpu_activity activity;
	struct apic apic;
	struct vmm_request request;
	struct standing_answers standing;
	uint64_t kick_mask;
	struct presence presence;
	uint64_t exits; /* atomic: listings read it */
	uint64_t visible_pat;
	uint64_t pvclock_msr;
};

/* What became of an emulated instruction. */
enum outcome {
	OUTCOME_DONE,
	OUTCOME_FAULT,	   /* #GP */
	OUTCOME_NO_MEMORY, /* nothing changed, so it can run again */
};

/* NULL if the heap is dry. */
struct vcpu *vcpu_create(struct zone *zone, unsigned id, const struct page_table *nested);
void vcpu_destroy(struct vcpu *vcpu); /* takes NULL */

/* These three are for a zone's vCPU that is not running. */
void vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core);
void vcpu_set_core(struct vcpu *vcpu, const struct alcove_vcpu_core *core);
/* After this, any number of CPUs may copy it at once. */
void vcpu_freeze(struct vcpu *vcpu);

/* Gives a new vCPU the state of another. */
void vcpu_copy(struct vcpu *vcpu, struct vcpu *original);

void vcpu_start_long_mode(struct vcpu *vcpu, const struct alcove_vcpu_start *request);
void vcpu_start_real_mode(struct vcpu *vcpu, uint8_t sipi_vector);

/* Runs a loaded vCPU until its next exit. */
void vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit);

void vcpu_skip_instruction(struct vcpu *vcpu, unsigned length);

#endif
