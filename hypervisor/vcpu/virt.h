/*
 * The vendor table. A back end only translates between its hardware and struct vcpu: what to do
 * about an exit is decided once, above it.
 */
#ifndef HYPERVISOR_VCPU_VIRT_H
#define HYPERVISOR_VCPU_VIRT_H

#include "memory/page_table.h"

#include <alcove/vcpu_record.h>

struct vcpu;

enum exit_kind {
	EXIT_RESUME,	 /* a window opened, or the back end dealt with it */
	EXIT_HOST_EVENT, /* an interrupt or NMI waits for dom0 */
	EXIT_MACHINE_CHECK,
	EXIT_INIT,
	EXIT_TRIPLE_FAULT,
	EXIT_BAD_STATE, /* the entry failed, or the cause is not one that we know */
	EXIT_NESTED_FAULT,
	EXIT_PORT,
	EXIT_HALT,
	EXIT_HYPERCALL,
	EXIT_CPUID,
	EXIT_MSR_READ,
	EXIT_MSR_WRITE,
	EXIT_XSETBV,
	EXIT_CACHE_FLUSH, /* INVD or WBINVD */
	EXIT_UNDEFINED,	  /* an instruction that guests do not have */
	EXIT_FORBIDDEN,	  /* one that they have, but may not use this way */
};

struct vm_exit {
	enum exit_kind kind;
	uint64_t code;	  /* the vendor's own, for the log */
	uint64_t address; /* guest-physical, or a port */
	uint8_t length;	  /* of the instruction */
	uint8_t size;	  /* of a port access */
	bool is_write;
	bool is_fetch; /* a nested fault on an instruction fetch, or in the guest's own page walk */
};

struct virt_ops {
	const char *name;
	enum alcove_backend id;
	const struct pte_format *nested_format;

	/* Once, on the boot CPU. Fills in virt_limits, or says what the CPU lacks. */
	const char *(*probe)(void);
	/* On each CPU. Says what is wrong, or returns NULL. */
	const char *(*cpu_enable)(void);
	/* Drops every guest translation that this CPU holds, by its next entry at the latest. */
	void (*flush_tlb)(void);

	/* One vCPU at a time is loaded on a CPU. An unloaded zone's vCPU may go to any other. */
	void (*vcpu_load)(struct vcpu *vcpu);
	void (*vcpu_unload)(struct vcpu *vcpu);
	/* For a zone's vCPU that is unloaded, and has been entered since its last reset. */
	void (*vcpu_read_core)(struct vcpu *vcpu, struct alcove_vcpu_core *core);
	/* These three need the vCPU loaded. The first gives it its core. */
	void (*vcpu_reset)(struct vcpu *vcpu);
	void (*vcpu_enter)(struct vcpu *vcpu, struct vm_exit *exit);
	void (*vcpu_set_fault_address)(struct vcpu *vcpu, uint64_t address); /* CR2 */
};

struct virt_limits {
	uint32_t last_tag;
	uint64_t largest_page_bytes;
};

/* Fixed at boot. */
extern const struct virt_ops *virt;
extern struct virt_limits virt_limits;

extern const struct virt_ops svm_ops, vmx_ops;

/* Chooses the back end for this CPU, or stops the host with what is missing. Needs the heap. */
void virt_choose(void);
void virt_enable_cpu(void);

#endif
