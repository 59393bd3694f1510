/* SPDX-License-Identifier: MIT */
/*
 * A zone's vCPU, as snapshots store it. It is the same for both vendors, and holds nothing that
 * the guest could not have set itself. An access that its VMM had not finished is made again.
 */
#ifndef ALCOVE_VCPU_RECORD_H
#define ALCOVE_VCPU_RECORD_H

#include <alcove/hypercall.h>

#define ALCOVE_VCPU_RECORD_VERSION 1

/* As in a VMCB. */
struct alcove_segment {
	uint16_t selector;
	uint16_t attributes; /* bits 8 to 23 of the descriptor's upper half */
	uint32_t limit;
	uint64_t base;
};

enum alcove_segment_name {
	ALCOVE_ES,
	ALCOVE_CS,
	ALCOVE_SS,
	ALCOVE_DS,
	ALCOVE_FS,
	ALCOVE_GS,
	ALCOVE_LDT,
	ALCOVE_TR,
	ALCOVE_GDT, /* the last two have only a limit and a base */
	ALCOVE_IDT,
	ALCOVE_SEGMENTS,
};

enum alcove_syscall_msr {
	ALCOVE_STAR,
	ALCOVE_LSTAR,
	ALCOVE_CSTAR,
	ALCOVE_SFMASK,
	ALCOVE_KERNEL_GS_BASE,
	ALCOVE_SYSCALL_MSRS,
};

/* The part that a VMCB or a VMCS holds. */
struct alcove_vcpu_core {
	struct alcove_segment segments[ALCOVE_SEGMENTS];
	uint64_t cr0, cr2, cr3, cr4, rflags;
	uint64_t syscall_msrs[ALCOVE_SYSCALL_MSRS];
	uint64_t sysenter_esp, sysenter_eip;
	uint64_t spec_ctrl; /* where the CPU keeps the guest's apart, as AMD's do from Zen 3 on */
	uint32_t sysenter_cs, dr6, dr7, pending_debug;
	uint32_t privilege;
	uint32_t is_after_mov_ss; /* what cast the interrupt shadow, if not STI */
};

struct alcove_apic_record {
	uint64_t requested[4], in_service[4];
	uint64_t command, pv_eoi_msr, timer_due_tsc;
	uint32_t signals, task_priority, spurious, lvt[5];
	uint32_t timer_lvt, timer_count, timer_divide, reserved;
};

/* The zone's, and so taken from its first vCPU alone. */
struct alcove_clock_record {
	uint64_t tsc, ns;
	uint32_t version; /* of the paravirtual clock's page */
	uint32_t reserved;
};

#define ALCOVE_VCPU_STARTED 0x1
#define ALCOVE_VCPU_HALTED 0x2
#define ALCOVE_VCPU_UNHALTED 0x4
#define ALCOVE_VCPU_INTERRUPT_SHADOW 0x8
#define ALCOVE_VCPU_NMI_BLOCKED 0x10
#define ALCOVE_VCPU_NMI_PENDING 0x20
#define ALCOVE_VCPU_PV_EOI_OFFERED 0x40
#define ALCOVE_VCPU_FLAGS 0x7f

#define ALCOVE_FEATURE_WORDS 10

struct alcove_vcpu_record {
	struct alcove_vcpu_registers {
		uint32_t version;
		uint32_t flags; /* ALCOVE_VCPU_* */
		/* Of the zone's CPUID. A CPU must have the first, its vendor, and all bits of the
		 * rest. */
		uint32_t features[ALCOVE_FEATURE_WORDS];
		struct alcove_clock_record clock;
		struct alcove_vcpu_core core;
		struct alcove_apic_record apic;
		uint64_t gpr[ALCOVE_GPR_COUNT];
		uint64_t rip, efer, pat, xcr0, debug_address[4];
		uint64_t tsc_aux, spec_ctrl, pvclock_msr;
		uint32_t event, error_code; /* what was being delivered, in the vendors' layout */
	} registers;
	uint8_t xsave[ALCOVE_PAGE_BYTES]; /* in the standard format */
};

_Static_assert(sizeof(struct alcove_vcpu_record) == 4816, "a stored format");

#endif
