/* Starts the other CPUs. Intel SDM, "MP Initialization Protocol Algorithm". */
#include "base/lock.h"
#include "base/log.h"
#include "machine/image.h"
#include "machine/machine.h"
#include "memory/heap.h"
#include "memory/physical.h"

#define COMMAND_INIT 0x4500
#define COMMAND_SIPI 0x4600

/* The TSC's rate is unknown, so these are 10 ms, 200 us and 2 s if it is as fast as 5 GHz. */
#define INIT_TICKS 50000000ULL
#define SIPI_TICKS 1000000ULL
#define START_TICKS 10000000000ULL

static bool has_started; /* atomic */

uint32_t smp_own_apic_id(void)
{
	struct cpuid topology = cpuid_if_present(0xb, 0);

	return topology.ebx ? topology.edx : cpuid_read(1, 0).ebx >> 24;
}

/*
 * The mode is otherwise the firmware's choice, and then dom0's. Linux too ignores a CPU with such
 * an ID unless it finds x2APIC on.
 */
static void enable_x2apic_for(uint32_t apic_id)
{
	if (apic_id > MAX_XAPIC_ID &&
	    !msr_try_write(MSR_APIC_BASE, msr_read(MSR_APIC_BASE) | APIC_BASE_X2APIC))
		panic("a CPU has APIC ID %u, but there is no x2APIC; enable it in the firmware",
		      apic_id);
}

static bool starts_within(uint64_t ticks)
{
	for (uint64_t start = tsc_read(); !shared_load(&has_started); __builtin_ia32_pause()) {
		if (tsc_read() - start > ticks)
			return false;
	}
	return true;
}

static void write_trampoline(phys_t page)
{
	const struct {
		uint16_t gdt_limit;
		uint32_t gdt, cr3, entry;
		uint16_t selector;
	} PACKED parameters = {GDT_BYTES - 1, image_address(host_gdt), image_address(root_table),
			       image_address(other_cpu_entry), CODE_SELECTOR};

	_Static_assert(TRAMPOLINE_GDT_POINTER + 6 == TRAMPOLINE_CR3, "trampoline");
	_Static_assert(TRAMPOLINE_CR3 + 4 == TRAMPOLINE_JUMP, "trampoline");
	physical_write(page, trampoline_start, trampoline_end - trampoline_start);
	physical_write(page + TRAMPOLINE_GDT_POINTER, &parameters, sizeof(parameters));
}

static void start_cpu(struct cpu *cpu, phys_t trampoline)
{
	other_cpu_stack =
		paging_map_stack(cpu->index, heap_address(heap_take(STACK_BYTES, PAGE_BYTES)));
	((struct cpu **)(other_cpu_stack + STACK_BYTES))[-1] = cpu;
	shared_store(&has_started, false);

	host_apic_send(cpu->apic_id, COMMAND_SIPI | trampoline / PAGE_BYTES);
	if (starts_within(SIPI_TICKS))
		return;
	host_apic_send(cpu->apic_id, COMMAND_SIPI | trampoline / PAGE_BYTES);
	if (!starts_within(START_TICKS))
		panic("the CPU with APIC ID %u did not start", cpu->apic_id);
}

void smp_start_cpus(phys_t trampoline)
{
	write_trampoline(trampoline);
	/* One wait for all, or hundreds of CPUs would take many seconds. */
	for (unsigned i = 1; i < cpu_count; i++) {
		enable_x2apic_for(cpus[i].apic_id);
		host_apic_send(cpus[i].apic_id, COMMAND_INIT);
	}
	if (cpu_count > 1)
		cpu_wait(INIT_TICKS);
	for (unsigned i = 1; i < cpu_count; i++)
		start_cpu(&cpus[i], trampoline);
}

void smp_report_started(void)
{
	shared_store(&has_started, true);
}
