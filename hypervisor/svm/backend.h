/* What the files of the AMD-V back end share. */
#ifndef HYPERVISOR_SVM_BACKEND_H
#define HYPERVISOR_SVM_BACKEND_H

#include "svm/hardware.h"
#include "vcpu/vcpu.h"

/* Fixed at boot. */
extern struct svm_host {
	uint32_t features;
	phys_t port_map, dom0_msr_map, zone_msr_map;
} svm_host;

struct svm_vcpu {
	struct tlb_tag last_tag; /* while it stays the same, the CPU may have cached the VMCB */
	bool is_leaving_nmi;
	uint64_t nmi_iret_rip;
};

_Static_assert(sizeof(struct svm_vcpu) <= sizeof((struct vcpu){0}.backend), "too large");

static inline struct svm_vcpu *svm_vcpu(struct vcpu *vcpu)
{
	return (struct svm_vcpu *)vcpu->backend;
}

void svm_vcpu_load(struct vcpu *vcpu);
void svm_vcpu_unload(struct vcpu *vcpu);
void svm_vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core);
void svm_vcpu_reset(struct vcpu *vcpu);
void svm_vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit);
void svm_vcpu_set_fault_address(struct vcpu *vcpu, uint64_t address);
void svm_translate_exit(struct vcpu *vcpu, struct vm_exit *exit);

#endif
