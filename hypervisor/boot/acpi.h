/* The firmware's ACPI tables, and dom0's edited copies of them. */
#ifndef HYPERVISOR_BOOT_ACPI_H
#define HYPERVISOR_BOOT_ACPI_H

#include "boot/multiboot.h"

/* With its header; an empty range if the firmware has none. */
struct range acpi_find_table(const struct boot_info *info, const char *signature);

bool acpi_has_iommu(const struct boot_info *info);

/* Calls cpu_add for each enabled CPU in the MADT. */
void acpi_add_cpus(const struct boot_info *info, bool use_siblings);

/* Writes an RSDP, an XSDT, and a MADT that has the wake-up mailbox and none of the parked CPUs. */
void acpi_write_for_dom0(const struct boot_info *info, phys_t handoff, bool hides_iommu);

/* Whether dom0 has asked for that CPU. If so, acknowledges it and says where the CPU starts. */
bool acpi_take_wakeup(phys_t handoff, uint32_t apic_id, uint64_t *entry);

#endif
