/* AMD-V's structures and instructions. AMD APM volume 2, "VMCB Layout" and "SVM Intercept Exit
 * Codes". */
#ifndef HYPERVISOR_SVM_HARDWARE_H
#define HYPERVISOR_SVM_HARDWARE_H

#include "vcpu/virt.h"

#define SVM_LEAF 0x8000000a
#define SVM_FEATURE_NPT BIT(0)
#define SVM_FEATURE_NEXT_RIP BIT(3)
#define SVM_FEATURE_CLEAN_BITS BIT(5)
#define VM_CR_REDIRECT_INIT BIT(1)
#define VM_CR_SVM_DISABLED BIT(4)

/* Below 0xa0, an exit's code is also the number of its intercept bit. */
enum svm_exit_code {
	SVM_EXIT_EXCEPTION = 0x40, /* plus the vector */
	SVM_EXIT_INTR = 0x60,
	SVM_EXIT_NMI = 0x61,
	SVM_EXIT_INIT = 0x63,
	SVM_EXIT_VINTR = 0x64,
	SVM_EXIT_RDPMC = 0x6f,
	SVM_EXIT_CPUID = 0x72,
	SVM_EXIT_RSM = 0x73,
	SVM_EXIT_IRET = 0x74,
	SVM_EXIT_INVD = 0x76,
	SVM_EXIT_HLT = 0x78,
	SVM_EXIT_INVLPGA = 0x7a,
	SVM_EXIT_IOIO = 0x7b,
	SVM_EXIT_MSR = 0x7c,
	SVM_EXIT_FERR_FREEZE = 0x7e,
	SVM_EXIT_SHUTDOWN = 0x7f,
	SVM_EXIT_VMRUN = 0x80,
	SVM_EXIT_VMMCALL = 0x81,
	SVM_EXIT_VMLOAD = 0x82,
	SVM_EXIT_VMSAVE = 0x83,
	SVM_EXIT_STGI = 0x84,
	SVM_EXIT_CLGI = 0x85,
	SVM_EXIT_SKINIT = 0x86,
	SVM_EXIT_WBINVD = 0x89,
	SVM_EXIT_MONITOR = 0x8a,
	SVM_EXIT_MWAIT = 0x8b,
	SVM_EXIT_MWAIT_ARMED = 0x8c,
	SVM_EXIT_XSETBV = 0x8d,
	SVM_EXIT_RDPRU = 0x8e,
	SVM_EXIT_NPF = 0x400,
};

/* In 32 bits, because emulators and outer hypervisors leave the upper half zero. */
#define SVM_EXIT_INVALID UINT32_MAX

#define SVM_FLUSH_ALL 1

#define SVM_V_TPR 0xfU
#define SVM_V_IRQ 0x100U
#define SVM_V_HIGHEST_PRIORITY 0xf0000U
#define SVM_V_IGNORE_TPR 0x100000U
#define SVM_V_INTR_MASKING 0x1000000U

#define SVM_CLEAN_PERMISSION_MAPS BIT(1)
#define SVM_CLEAN_DEBUG_REGISTERS BIT(6)
#define SVM_CLEAN_DESCRIPTOR_TABLES BIT(7)
#define SVM_CLEAN_SEGMENTS BIT(8)
#define SVM_CLEAN_CR2 BIT(9)

#define SVM_IOIO_IN BIT(0)
#define SVM_IOIO_STRING BIT(2)
#define SVM_NPF_WRITE BIT(1)
#define SVM_NPF_FETCH BIT(4)
#define SVM_NPF_GUEST_WALK BIT(33)

#define SVM_SEGMENT_LONG 0x200

#define SVM_PORT_MAP_BYTES (3 * PAGE_BYTES)
#define SVM_MSR_MAP_BYTES (2 * PAGE_BYTES)

struct vmcb {
	uint32_t intercepts[6];
	uint8_t reserved_018[0x28];
	uint64_t port_map, msr_map, tsc_offset;
	uint32_t asid, tlb_control;
	uint32_t interrupt_control, interrupt_vector;
	uint64_t interrupt_shadow;
	uint32_t exit_code, exit_code_high;
	uint64_t exit_info1, exit_info2;
	uint32_t interrupted_event, interrupted_error_code;
	uint64_t nested_control;
	uint8_t reserved_098[0x10];
	uint32_t injected_event, injected_error_code;
	uint64_t nested_cr3;
	uint64_t reserved_0b8;
	uint64_t clean_bits;
	uint64_t next_rip;
	uint8_t reserved_0d0[0x330];

	/* Attributes are packed into 12 bits here. */
	struct alcove_segment es, cs, ss, ds, fs, gs, gdt, ldt, idt, tr;
	uint8_t reserved_4a0[0x2b];
	uint8_t cpl;
	uint32_t reserved_4cc;
	uint64_t efer;
	uint8_t reserved_4d8[0x70];
	uint64_t cr4, cr3, cr0, dr7, dr6, rflags, rip;
	uint8_t reserved_580[0x58];
	uint64_t rsp;
	uint8_t reserved_5e0[0x18];
	uint64_t rax;
	uint64_t syscall_msrs[ALCOVE_SYSCALL_MSRS];
	uint64_t sysenter_cs, sysenter_esp, sysenter_eip, cr2;
	uint8_t reserved_648[0x20];
	uint64_t pat;
	uint8_t reserved_670[0x70];
	uint64_t spec_ctrl;
};

_Static_assert(offsetof(struct vmcb, exit_code) == 0x70, "VMCB");
_Static_assert(offsetof(struct vmcb, next_rip) == 0xc8, "VMCB");
_Static_assert(offsetof(struct vmcb, es) == 0x400, "VMCB");
_Static_assert(offsetof(struct vmcb, efer) == 0x4d0, "VMCB");
_Static_assert(offsetof(struct vmcb, rip) == 0x578, "VMCB");
_Static_assert(offsetof(struct vmcb, pat) == 0x668, "VMCB");
_Static_assert(offsetof(struct vmcb, spec_ctrl) == 0x6e0, "VMCB");

/* VMRUN, with every register but RAX and RSP taken from gpr and put back there. */
void svm_run(phys_t address, uint64_t gpr[ALCOVE_GPR_COUNT]);

/* FS, GS, TR, LDTR and the system-call MSRs. The hypervisor uses none, so they stay loaded. */
void svm_vmload(phys_t vmcb);
void svm_vmsave(phys_t vmcb);

#endif
