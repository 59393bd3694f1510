/* What the files of the VT-x back end share. */
#ifndef HYPERVISOR_VMX_BACKEND_H
#define HYPERVISOR_VMX_BACKEND_H

#include "vcpu/vcpu.h"
#include "vmx/hardware.h"

/* How one kind of guest is run. */
struct vmx_controls {
	uint32_t pin, primary, secondary, exit, entry;
	uint64_t cr4_allowed;
	phys_t msr_bitmap;
};

/* Fixed at boot. */
extern struct vmx_host {
	uint32_t revision;
	struct vmx_controls dom0, zone;
} vmx_host;

extern const uint32_t vmx_syscall_msrs[ALCOVE_SYSCALL_MSRS];

struct vmx_vcpu {
	bool is_known;	  /* the CPU has initialised the VMCS */
	bool is_launched; /* since the last VMCLEAR */
	uint32_t shadow;  /* which of STI and MOV SS cast the interrupt shadow */
	/* What AMD keeps in the VMCB, and Intel leaves in the CPU. */
	uint64_t cr2, dr6;
	uint64_t syscall_msrs[ALCOVE_SYSCALL_MSRS];
	/* What the VMCS has in the fields that seldom change; all ones after a reset. */
	struct {
		uint64_t controls, efer, pat, vpid;
	} written;
};

_Static_assert(sizeof(struct vmx_vcpu) <= sizeof((struct vcpu){0}.backend), "too large");

static inline struct vmx_vcpu *vmx_vcpu(struct vcpu *vcpu)
{
	return (struct vmx_vcpu *)vcpu->backend;
}

static inline const struct vmx_controls *vmx_controls(const struct vcpu *vcpu)
{
	return vcpu->zone ? &vmx_host.zone : &vmx_host.dom0;
}

void vmx_vcpu_load(struct vcpu *vcpu);
void vmx_vcpu_unload(struct vcpu *vcpu);
void vmx_vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core);
void vmx_vcpu_reset(struct vcpu *vcpu);
void vmx_vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit);
void vmx_vcpu_set_fault_address(struct vcpu *vcpu, uint64_t address);
void vmx_translate_exit(struct vcpu *vcpu, struct vm_exit *exit);

/* Unlike AMD's, Intel's CPUs do not hold an NMI for dom0: whoever saw it must pass it on. */
enum exit_kind vmx_forward_nmi(void);

#endif
