/*
 * Confines every device to dom0's RAM and the regions that the firmware reserves for devices. That
 * never changes, since no device is given a zone's memory: one table is made at boot and left
 * alone.
 */
#ifndef HYPERVISOR_IOMMU_IOMMU_H
#define HYPERVISOR_IOMMU_IOMMU_H

#include "boot/layout.h"

/* Before dom0's page table is made: the units' registers join what is hidden from it. */
void iommu_enable(const struct boot_info *info, struct layout *layout);

/* Fixed at boot. */
extern bool iommu_is_on;

#endif
