/*
 * The seam between the hypervisor's logic and privileged instructions. This folder implements it
 * on the real machine; the unit tests link the same logic against a fake one.
 */
#ifndef HYPERVISOR_MACHINE_MACHINE_H
#define HYPERVISOR_MACHINE_MACHINE_H

#include "base/base.h"
#include "base/ranges.h"
#include "base/x86.h"

struct cpu *this_cpu(void);
_Noreturn void cpu_park(void);
void cpu_wait(uint64_t tsc_ticks);
_Noreturn void machine_reset(void);
void console_write(const char *text, size_t length);

struct cpuid {
	uint32_t eax, ebx, ecx, edx;
};

struct cpuid cpuid_read(uint32_t leaf, uint32_t subleaf);

/* Past its last leaf, an Intel CPU answers with that leaf's data rather than zeros. */
static inline struct cpuid cpuid_if_present(uint32_t leaf, uint32_t subleaf)
{
	if (leaf > cpuid_read(leaf & 0x80000000, 0).eax)
		return (struct cpuid){0};
	return cpuid_read(leaf, subleaf);
}

uint64_t tsc_read(void);

/* The "try" forms return false where the instruction raises #GP. */
uint64_t msr_read(uint32_t msr);
void msr_write(uint32_t msr, uint64_t value);
bool msr_try_read(uint32_t msr, uint64_t *value);
bool msr_try_write(uint32_t msr, uint64_t value);
uint64_t xcr0_read(void);
bool xcr0_try_write(uint64_t value);

/* XSAVE and XRSTOR, in the standard format. */
void xstate_save(void *area, uint64_t components);
void xstate_restore(const void *area, uint64_t components);

enum system_register {
	REGISTER_DR0,
	REGISTER_DR1,
	REGISTER_DR2,
	REGISTER_DR3,
	REGISTER_DR6,
	REGISTER_CR0,
	REGISTER_CR2,
	REGISTER_CR3,
	REGISTER_CR4,
};

uint64_t register_read(enum system_register which);
void register_write(enum system_register which, uint64_t value);

/* What the CPU must load to return to the hypervisor. The same on every CPU. */
struct host_tables {
	uint64_t gdt, idt, tss;
	uint16_t code_selector, data_selector, tss_selector;
};

struct host_tables host_tables(void);

/* Maps one aligned page or large page, for this CPU, until window_close. One at a time. */
void *window_open(phys_t frame, uint64_t bytes);
void window_close(void *window);

/* Writes back and drops the cache lines of a mapped page, on every CPU. */
void cache_flush_page(const void *page);

/* The real local APIC, which is dom0's. It has interrupts off, and so is not halfway through a
 * send. */
void host_apic_send(uint32_t apic_id, uint32_t command);
bool host_apic_has_request(void);

/* Makes the standing mapping of the heap, which is whole large pages. */
void *heap_map(struct range range);

#endif
