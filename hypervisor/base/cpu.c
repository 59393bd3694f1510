#include "base/cpu.h"

#include "base/log.h"
#include "machine/machine.h"

struct cpu cpus[MAX_CPUS];
unsigned cpu_count;

/* How many low bits of an APIC ID tell the threads of one core apart. */
static unsigned thread_bits(void)
{
	struct cpuid topology = cpuid_if_present(0xb, 0);
	bool is_thread_level = (topology.ecx >> 8 & 0xff) == 1;
	bool has_amd_topology = cpuid_if_present(0x80000001, 0).ecx & BIT(22);

	if (is_thread_level)
		return topology.eax & 0x1f;
	/* The first Zen has two threads a core and no leaf 0xb. */
	return has_amd_topology && (cpuid_if_present(0x8000001e, 0).ebx & 0xff00);
}

void cpu_add(uint32_t apic_id, bool use_siblings)
{
	unsigned bits = thread_bits();
	bool has_sibling = false;

	for (unsigned i = 0; i < cpu_count; i++) {
		if (cpus[i].apic_id == apic_id)
			return;
		has_sibling |= cpus[i].apic_id >> bits == apic_id >> bits;
	}
	if (cpu_count == MAX_CPUS)
		panic("this host has more than %u threads; turn off SMT in the firmware", MAX_CPUS);
	cpus[cpu_count] = (struct cpu){
		.index = cpu_count,
		.apic_id = apic_id,
		.is_parked = has_sibling && !use_siblings,
	};
	cpu_count++;
}

void cpu_park_wide_ids(void)
{
	unsigned before = cpu_count_for_dom0();

	for (unsigned i = 1; i < cpu_count; i++)
		cpus[i].is_parked |= cpus[i].apic_id > MAX_XAPIC_ID;
	if (cpu_count_for_dom0() < before)
		log_line("without an IOMMU, CPUs with an APIC ID above %u stay parked",
			 MAX_XAPIC_ID);
}

bool cpu_is_for_dom0(uint32_t apic_id)
{
	for (unsigned i = 0; i < cpu_count; i++) {
		if (cpus[i].apic_id == apic_id)
			return !cpus[i].is_parked;
	}
	return false;
}

unsigned cpu_count_for_dom0(void)
{
	unsigned count = 0;

	for (unsigned i = 0; i < cpu_count; i++)
		count += !cpus[i].is_parked;
	return count;
}
