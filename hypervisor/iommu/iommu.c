#include "iommu/iommu.h"

#include "base/lock.h"
#include "base/log.h"
#include "boot/acpi.h"
#include "iommu/driver.h"
#include "machine/machine.h"

/* DMAR's header is as long as IVRS's. */
#define TABLE_HEADER_BYTES 48
#define MAX_POLLS 20000000

bool iommu_is_on;

void iommu_add_unit(struct iommu_survey *survey, struct iommu_unit unit)
{
	for (unsigned i = 0; i < survey->unit_count; i++) {
		if (survey->units[i].registers.start == unit.registers.start)
			return;
	}
	if (survey->unit_count == MAX_IOMMU_UNITS)
		panic("this host has more than %u IOMMUs; boot with iommu=off", MAX_IOMMU_UNITS);
	survey->units[survey->unit_count++] = unit;
}

void iommu_add_reserved(struct iommu_survey *survey, phys_t start, uint64_t bytes)
{
	if (start < PAGE_TABLE_ADDRESS_LIMIT && bytes <= PAGE_TABLE_ADDRESS_LIMIT - start)
		ranges_add(&survey->reachable, (struct range){align_down(start, PAGE_BYTES),
							      align_up(start + bytes, PAGE_BYTES)});
}

bool iommu_await_register(phys_t address, uint32_t mask, uint32_t value)
{
	for (unsigned i = 0; i < MAX_POLLS; i++) {
		if ((device_read(address, sizeof(uint32_t)) & mask) == value)
			return true;
	}
	return false;
}

bool iommu_await_store(const uint64_t *word)
{
	for (unsigned i = 0; i < MAX_POLLS && !shared_load(word); i++)
		__builtin_ia32_pause();
	return shared_load(word);
}

static void map_range(struct page_table *table, struct range range, uint64_t largest_bytes)
{
	phys_t end = align_down(range.end, PAGE_BYTES);

	for (phys_t at = align_up(range.start, PAGE_BYTES); at < end;) {
		uint64_t bytes =
			at % largest_bytes || end - at < largest_bytes ? PAGE_BYTES : largest_bytes;
		uint64_t *entry = page_table_reserve(table, at, bytes);

		if (!entry)
			panic("no memory for the devices' page table; boot with iommu=off");
		page_table_commit(table, entry, (struct extent){true, at, bytes, false},
				  MEMORY_WRITE_BACK);
		at += bytes;
	}
}

static const char *enable(const struct iommu_driver *driver, struct range entries,
			  struct layout *layout)
{
	struct iommu_survey survey = {
		.reachable = layout->dom0_map.of[KIND_RAM],
		.largest_page_bytes = LARGE_PAGE_BYTES,
	};
	const char *problem = driver->survey(entries, &survey);
	struct page_table table;

	if (problem || !survey.unit_count)
		return problem ?: "the firmware lists no unit";
	for (unsigned i = 0; i < survey.unit_count; i++)
		layout_hide(layout, survey.units[i].registers);
	/* Whatever the firmware asks for. */
	for (size_t i = 0; i < layout->hidden.count; i++)
		ranges_remove(&survey.reachable, layout->hidden.at[i]);
	INVARIANT(page_table_init(&table, driver->format, HEAP_FOR_DOM0));
	for (size_t i = 0; i < survey.reachable.count; i++)
		map_range(&table, survey.reachable.at[i], survey.largest_page_bytes);
	if (!driver->enable(&survey, &table))
		panic("%s does not answer; boot with iommu=off", driver->name);
	return NULL;
}

void iommu_enable(const struct boot_info *info, struct layout *layout)
{
	static const struct iommu_driver *const drivers[] = {&vtd_driver, &amdvi_driver};

	for (size_t i = 0; i < COUNT_OF(drivers); i++) {
		struct range table = acpi_find_table(info, drivers[i]->acpi_signature);

		if (!range_bytes(table))
			continue;
		range_take(&table, TABLE_HEADER_BYTES);

		const char *problem = enable(drivers[i], table, layout);

		iommu_is_on = !problem;
		log_line("%s is %s%s", drivers[i]->name, problem ? "off: " : "on", problem ?: "");
		return;
	}
	log_line("no IOMMU: devices can reach all memory");
}
