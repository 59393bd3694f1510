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

#define VMX_SYSCALL_MSR_COUNT 5

struct vmx_vcpu {
	bool is_known;	  /* the CPU has initialised the VMCS */
	bool is_frozen;	  /* the page holds a list of fields instead */
	bool is_launched; /* since the last VMCLEAR */
	uint32_t shadow;  /* which of STI and MOV SS cast the interrupt shadow */
	/* What AMD keeps in the VMCB, and Intel leaves in the CPU. */
	uint64_t cr2, dr6;
	uint64_t syscall_msrs[VMX_SYSCALL_MSR_COUNT];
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

/* Makes the page a VMCS, and current. A frozen vCPU gets its fields back. */
void vmx_initialise(struct vcpu *vcpu);

void vmx_vcpu_load(struct vcpu *vcpu);
void vmx_vcpu_unload(struct vcpu *vcpu);
void vmx_vcpu_freeze(struct vcpu *vcpu);
void vmx_vcpu_reset(struct vcpu *vcpu, const struct start_segments *segments);
void vmx_vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit);
void vmx_translate_exit(struct vcpu *vcpu, struct vm_exit *exit);

/* Unlike AMD's, Intel's CPUs do not hold an NMI for dom0: whoever saw it must pass it on. */
enum exit_kind vmx_forward_nmi(void);

#endif
