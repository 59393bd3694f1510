/* Intel VT-d in legacy mode. Its specification: "BIOS Considerations", "Register Descriptions". */
#include "iommu/driver.h"
#include "machine/machine.h"
#include "memory/physical.h"

#define ENTRY_UNIT 0
#define ENTRY_RESERVED_MEMORY 1

struct entry_header {
	uint16_t type, length;
};

struct unit_entry {
	uint8_t flags, size_order;
	uint16_t segment;
	uint64_t base;
} PACKED;

struct reserved_entry {
	uint16_t reserved, segment;
	uint64_t first, last;
} PACKED;

enum {
	CAPABILITIES = 0x08,
	EXTENDED_CAPABILITIES = 0x10,
	COMMAND = 0x18,
	STATUS = 0x1c,
	ROOT_TABLE = 0x20,
	PROTECTED_MEMORY = 0x64,
	QUEUE_TAIL = 0x88,
	QUEUE_ADDRESS = 0x90,
};

#define NEEDS_WRITE_BUFFER_FLUSH BIT(4)
#define CAN_THREE_LEVELS BIT(9)
#define CAN_FOUR_LEVELS BIT(10)
#define CAN_LARGE_PAGES BIT(34)
#define CAN_QUEUE BIT(1)
#define THREE_LEVEL_LIMIT BIT(39)

/* The same bits in COMMAND and in STATUS. */
#define TRANSLATE BIT(31)
#define SET_ROOT_TABLE BIT(30)
#define FLUSH_WRITE_BUFFER BIT(27)
#define USE_QUEUE BIT(26)
#define REMAP_INTERRUPTS BIT(25)

#define INVALIDATE_ALL_CONTEXTS 0x11
#define INVALIDATE_ALL_PAGES 0x12
#define STORE_ONE_WHEN_DONE (BIT(32) | 0x25)

#define READ_WRITE 0x3
#define PRESENT 0x1
#define DOMAIN_ONE 0x100
#define BUSES_OR_DEVICES 256

struct wide_entry {
	uint64_t low, high;
};

static uint64_t leaf_bits(enum memory_type type)
{
	(void)type;
	return READ_WRITE;
}

static const struct pte_format format = {.table_bits = READ_WRITE, .leaf_bits = leaf_bits};

static const char *check_unit(phys_t unit, struct iommu_survey *survey)
{
	uint64_t capabilities = device_read(unit + CAPABILITIES, 8);
	bool three_levels_do =
		survey->reachable.at[survey->reachable.count - 1].end <= THREE_LEVEL_LIMIT;

	if (capabilities == UINT64_MAX)
		return "a unit that the firmware lists is not there";
	if (!(device_read(unit + EXTENDED_CAPABILITIES, 8) & CAN_QUEUE))
		return "a unit lacks queued invalidation";
	if (!(capabilities & (CAN_FOUR_LEVELS | (three_levels_do ? CAN_THREE_LEVELS : 0))))
		return "a unit cannot address dom0's RAM";
	if (!(capabilities & CAN_LARGE_PAGES))
		survey->largest_page_bytes = PAGE_BYTES;
	return NULL;
}

static const char *survey_table(struct range entries, struct iommu_survey *survey)
{
	struct entry_header header;
	const char *problem = NULL;

	while (physical_take(&header, &entries, sizeof(header))) {
		struct unit_entry unit;
		struct reserved_entry region;

		if (header.length - sizeof(header) > range_bytes(entries))
			return "the firmware's DMAR table is malformed";

		struct range body = range_take(&entries, header.length - sizeof(header));

		if (header.type == ENTRY_UNIT && physical_take(&unit, &body, sizeof(unit))) {
			phys_t end = unit.base + (PAGE_BYTES << (unit.size_order & 0xf));

			iommu_add_unit(survey, (struct iommu_unit){.registers = {unit.base, end}});
		}
		if (header.type == ENTRY_RESERVED_MEMORY &&
		    physical_take(&region, &body, sizeof(region)))
			iommu_add_reserved(survey, region.first, region.last + 1 - region.first);
	}
	for (unsigned i = 0; !problem && i < survey->unit_count; i++)
		problem = check_unit(survey->units[i].registers.start, survey);
	return problem;
}

/* Every bus has the same context table, and every device in it the same page table. */
static phys_t make_root_table(const struct page_table *table, bool has_four_levels)
{
	struct wide_entry *root = heap_take(PAGE_BYTES, PAGE_BYTES);
	struct wide_entry *contexts = heap_take(PAGE_BYTES, PAGE_BYTES);
	phys_t top = has_four_levels ? heap_address(table->root) : table->root[0] & PTE_ADDRESS;

	for (unsigned i = 0; i < BUSES_OR_DEVICES; i++) {
		root[i].low = heap_address(contexts) | PRESENT;
		contexts[i] =
			(struct wide_entry){top | PRESENT, DOMAIN_ONE | (has_four_levels ? 2 : 1)};
	}
	return heap_address(root);
}

/* A write repeats the switches that are to stay on, and may change only one bit. */
static bool command(phys_t unit, uint32_t bit, bool is_set)
{
	uint32_t switches =
		device_read(unit + STATUS, 4) & (TRANSLATE | USE_QUEUE | REMAP_INTERRUPTS);

	device_write(unit + COMMAND, 4, is_set ? switches | bit : switches & ~bit);
	/* A flush's bit is set while it is under way. */
	return iommu_await_register(unit + STATUS, bit,
				    is_set && bit != FLUSH_WRITE_BUFFER ? bit : 0);
}

/* Through the queue, which is all that units from version 6 on have. */
static bool invalidate(phys_t unit)
{
	struct wide_entry *queue = heap_take(PAGE_BYTES, PAGE_BYTES);
	uint64_t *is_done = &queue[PAGE_BYTES / sizeof(*queue) - 1].high;

	queue[0].low = INVALIDATE_ALL_CONTEXTS;
	queue[1].low = INVALIDATE_ALL_PAGES;
	queue[2] = (struct wide_entry){STORE_ONE_WHEN_DONE, heap_address(is_done)};
	device_write(unit + QUEUE_TAIL, 8, 0);
	device_write(unit + QUEUE_ADDRESS, 8, heap_address(queue));
	if (!command(unit, USE_QUEUE, true))
		return false;
	device_write(unit + QUEUE_TAIL, 8, 3 * sizeof(*queue));
	return iommu_await_store(is_done);
}

static bool enable_unit(phys_t unit, const struct page_table *table)
{
	uint64_t capabilities = device_read(unit + CAPABILITIES, 8);
	phys_t root = make_root_table(table, capabilities & CAN_FOUR_LEVELS);

	/* Not every unit looks into the CPU's caches. */
	cache_flush_all();
	/* The firmware may have left anything on, and dom0 does not remap interrupts. */
	if (!command(unit, REMAP_INTERRUPTS, false) || !command(unit, TRANSLATE, false) ||
	    !command(unit, USE_QUEUE, false))
		return false;
	if ((capabilities & NEEDS_WRITE_BUFFER_FLUSH) && !command(unit, FLUSH_WRITE_BUFFER, true))
		return false;
	device_write(unit + ROOT_TABLE, 8, root);
	if (!command(unit, SET_ROOT_TABLE, true) || !invalidate(unit) ||
	    !command(unit, TRANSLATE, true))
		return false;
	device_write(unit + PROTECTED_MEMORY, 4, 0);
	return true;
}

static bool enable(const struct iommu_survey *survey, const struct page_table *table)
{
	for (unsigned i = 0; i < survey->unit_count; i++) {
		if (!enable_unit(survey->units[i].registers.start, table))
			return false;
	}
	return true;
}

const struct iommu_driver vtd_driver = {"VT-d", "DMAR", &format, survey_table, enable};
