/* The hypervisor's address space, and what its assembly and its C code share. */
#ifndef HYPERVISOR_MACHINE_IMAGE_H
#define HYPERVISOR_MACHINE_IMAGE_H

/* All three lie under the last entry of the root table. The image fits one large page. */
#define HEAP_BASE 0xffffff8000000000
#define WINDOW_BASE 0xfffffffe00000000
#define IMAGE_BASE 0xffffffff80000000

/* A stack is aligned to its size, and its top word points to the CPU's struct cpu. */
#define STACK_BYTES 0x8000

#define CODE_SELECTOR 0x08
#define DATA_SELECTOR 0x10
#define TSS_SELECTOR 0x18
#define GDT_BYTES 0x20

/* Offsets of what the boot CPU fills in on the page where the others start. */
#define TRAMPOLINE_GDT_POINTER 0x42
#define TRAMPOLINE_CR3 0x48
#define TRAMPOLINE_JUMP 0x4c

#define TRAP_STUB_BYTES 16

/* A vCPU's defences lie this far past its first register. vcpu/vcpu.c checks all four. */
#define DEFENCES_OFFSET 128
#define DEFENCE_PREDICTORS_AT_EXIT 0x2
#define DEFENCE_RETURN_STACK 0x4
#define DEFENCE_BUFFERS 0x8

#define RETURN_STACK_ENTRIES 32

#ifndef __ASSEMBLER__
#include "base/cpu.h"

/* The linker's and the assembly's symbols. */
extern char image_start[], image_rodata[], image_data[], image_end[];
extern char boot_stack_guard[], boot_stack[];
extern char trampoline_start[], trampoline_end[], other_cpu_entry[], trap_stubs[];
extern uint64_t host_gdt[], root_table[], top_pointers[], image_pages[];
extern char *other_cpu_stack;

/* Where entry.S calls C. */
_Noreturn void boot_cpu_main(uint32_t magic, phys_t multiboot, phys_t load_address);
_Noreturn void other_cpu_main(void);

/* paging.c */
void paging_init(phys_t load_address);
phys_t image_address(const void *symbol);
/* Maps a CPU's stack with nothing below it, and returns its lowest address. */
char *paging_map_stack(unsigned cpu_index, phys_t memory);
/* Once no CPU needs them to start: unmaps the first 4 GiB, and makes code read-only. */
void paging_seal(void);

/* canary.c: the caller must never return. */
void canary_init(void);

/* traps.c */
void traps_init(void);
void traps_load(void);

/* console.c */
void console_init(void);

/* smp.c: starts the other CPUs in turn, each of which must call smp_report_started. */
uint32_t smp_own_apic_id(void);
void smp_start_cpus(phys_t trampoline);
void smp_report_started(void);

static inline void port_write(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static inline uint8_t port_read(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
	return value;
}
#endif

#endif
