/* What VT-d and AMD-Vi each supply. */
#ifndef HYPERVISOR_IOMMU_DRIVER_H
#define HYPERVISOR_IOMMU_DRIVER_H

#include "memory/page_table.h"

#define MAX_IOMMU_UNITS 64

struct iommu_unit {
	struct range registers;
	uint8_t flags; /* from the firmware's table */
};

struct iommu_survey {
	struct iommu_unit units[MAX_IOMMU_UNITS];
	unsigned unit_count;
	struct ranges reachable;
	uint64_t largest_page_bytes;
};

struct iommu_driver {
	const char *name;
	const char *acpi_signature;
	const struct pte_format *format;
	/* Reads the entries of the ACPI table, and changes no hardware. Says what is wrong. */
	const char *(*survey)(struct range entries, struct iommu_survey *survey);
	/* False if a unit does not answer. */
	bool (*enable)(const struct iommu_survey *survey, const struct page_table *table);
};

extern const struct iommu_driver vtd_driver, amdvi_driver;

/* A unit may be listed more than once. */
void iommu_add_unit(struct iommu_survey *survey, struct iommu_unit unit);
void iommu_add_reserved(struct iommu_survey *survey, phys_t start, uint64_t bytes);

/* Both give up after a while. */
bool iommu_await_register(phys_t address, uint32_t mask, uint32_t value);
bool iommu_await_store(const uint64_t *word);

#endif
