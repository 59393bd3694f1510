/* Exceptions and NMIs that strike the hypervisor itself. It takes no interrupts. */
#include "base/lock.h"
#include "base/log.h"
#include "machine/image.h"
#include "machine/machine.h"

#define INTERRUPT_GATE 0x8e00

struct gate {
	uint16_t offset_low, selector, attributes, offset_middle;
	uint64_t offset_high;
};

struct trap_frame {
	uint64_t vector, error_code;
	const char *rip;
};

void trap_handle(struct trap_frame *frame);

extern const char may_fault_begin[], may_fault_failed[], nmi_restart_begin[], nmi_restart_end[];

/* A VM exit sets the limit to its maximum, so every vector has an entry. */
static struct gate idt[256];

/* VT-x wants one, but with no change of stack or privilege the CPU never reads it. */
static uint32_t tss[26];

void traps_init(void)
{
	for (uint64_t vector = 0; vector < VECTOR_FIRST_INTERRUPT; vector++) {
		uint64_t stub = (uint64_t)&trap_stubs[vector * TRAP_STUB_BYTES];

		idt[vector] =
			(struct gate){stub, CODE_SELECTOR, INTERRUPT_GATE, stub >> 16, stub >> 32};
	}
}

void traps_load(void)
{
	struct {
		uint16_t limit;
		const void *base;
	} PACKED pointer = {sizeof(idt) - 1, idt};

	__asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

struct host_tables host_tables(void)
{
	return (struct host_tables){
		.gdt = (uint64_t)host_gdt,
		.idt = (uint64_t)idt,
		.tss = (uint64_t)tss,
		.code_selector = CODE_SELECTOR,
		.data_selector = DATA_SELECTOR,
		.tss_selector = TSS_SELECTOR,
	};
}

void trap_handle(struct trap_frame *frame)
{
	if (frame->vector == VECTOR_NMI) {
		shared_store(&this_cpu()->nmi_arrived, true);
		if (frame->rip >= nmi_restart_begin && frame->rip < nmi_restart_end)
			frame->rip = nmi_restart_begin;
	} else if (frame->vector == VECTOR_GP && frame->rip >= may_fault_begin &&
		   frame->rip < may_fault_failed) {
		frame->rip = may_fault_failed;
	} else if (frame->vector == VECTOR_MC && this_cpu()->is_parked) {
		/* Intel sends machine checks to every thread. dom0 deals with it on the others. */
		msr_write(MSR_MCG_STATUS, 0);
	} else {
		panic("CPU %u took exception %lu at %lx (error %lx, CR2 %lx)", this_cpu()->index,
		      frame->vector, (uint64_t)frame->rip, frame->error_code,
		      register_read(REGISTER_CR2));
	}
}
