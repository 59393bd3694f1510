/* AMD's IOMMU. Its specification: "Device Table", "MMIO Registers", and the ACPI table IVRS. */
#include "iommu/driver.h"
#include "machine/machine.h"
#include "memory/physical.h"

struct entry_header {
	uint8_t type, flags;
	uint16_t length;
};

struct unit_entry {
	uint16_t device, capability_offset;
	uint64_t base;
} PACKED;

struct memory_entry {
	uint16_t device, last_device;
	uint64_t reserved, start, bytes;
} PACKED;

enum {
	DEVICE_TABLE = 0x00,
	COMMAND_RING = 0x08,
	CONTROL = 0x18,
	EXCLUSION_RANGE = 0x20,
	FEATURES = 0x30,
	COMMAND_HEAD = 0x2000,
	COMMAND_TAIL = 0x2008,
	REGISTER_BYTES = 0x4000,
};

#define CONTROL_TRANSLATE BIT(0)
#define CONTROL_SNOOP_TABLES BIT(10)
#define CONTROL_COMMANDS BIT(12)
#define CAN_INVALIDATE_ALL BIT(6)

#define RING_OF_ONE_PAGE (8ULL << 56)
#define INVALIDATE_ALL (8ULL << 60)
#define STORE_WHEN_DONE (1ULL << 60 | 1)

#define DEVICES 0x10000
#define READ_WRITE (BIT(61) | BIT(62))
#define LEVEL_UNIT BIT(9)
#define DEVICE_IS_TRANSLATED 0x3
#define DOMAIN_ONE 1
#define FORWARD_SYSTEM_MESSAGES BIT(40)

struct device_entry {
	uint64_t translation, domain, interrupts[2];
};

struct command {
	uint64_t low, high;
};

/* The hardware ignores the "writable" and "large" bits of the walker. */
static uint64_t leaf_bits(enum memory_type type)
{
	(void)type;
	return PTE_PRESENT | READ_WRITE;
}

static const struct pte_format format = {
	.table_bits = PTE_PRESENT | READ_WRITE,
	.leaf_bits = leaf_bits,
	.level_unit = LEVEL_UNIT,
};

static const char *survey_table(struct range entries, struct iommu_survey *survey)
{
	struct entry_header header;

	while (physical_take(&header, &entries, sizeof(header))) {
		bool is_unit = header.type == 0x10 || header.type == 0x11 || header.type == 0x40;
		bool is_memory = header.type >= 0x20 && header.type <= 0x22;
		struct unit_entry unit;
		struct memory_entry region;

		if (header.length - sizeof(header) > range_bytes(entries))
			return "the firmware's IVRS table is malformed";

		struct range body = range_take(&entries, header.length - sizeof(header));

		if (is_unit && physical_take(&unit, &body, sizeof(unit))) {
			struct range registers = {unit.base, unit.base + REGISTER_BYTES};

			iommu_add_unit(survey, (struct iommu_unit){registers, header.flags});
		}
		if (is_memory && physical_take(&region, &body, sizeof(region)))
			iommu_add_reserved(survey, region.start, region.bytes);
	}
	return NULL;
}

/* The firmware's flags ask for HtTunEn, PassPW, ResPassPW and Isoc. */
static uint64_t link_controls(uint8_t flags)
{
	static const uint8_t control_bits[] = {1, 8, 9, 11};
	uint64_t controls = 0;

	for (unsigned i = 0; i < COUNT_OF(control_bits); i++)
		controls |= flags & BIT(i) ? BIT(control_bits[i]) : 0;
	return controls;
}

static bool enable_unit(struct iommu_unit described, uint64_t device_table)
{
	struct command *ring = heap_take(PAGE_BYTES, PAGE_BYTES), *next = ring;
	uint64_t *is_done = &ring[PAGE_BYTES / sizeof(*ring) - 1].high;
	phys_t unit = described.registers.start;

	/* The firmware may have used it. A unit too old for this command is older than that habit.
	 */
	if (device_read(unit + FEATURES, 8) & CAN_INVALIDATE_ALL)
		*next++ = (struct command){.low = INVALIDATE_ALL};
	*next++ = (struct command){STORE_WHEN_DONE | heap_address(is_done), 1};
	cache_flush_all();

	device_write(unit + CONTROL, 8, 0);
	device_write(unit + EXCLUSION_RANGE, 8, 0);
	device_write(unit + DEVICE_TABLE, 8, device_table);
	device_write(unit + COMMAND_RING, 8, heap_address(ring) | RING_OF_ONE_PAGE);
	device_write(unit + COMMAND_HEAD, 8, 0);
	device_write(unit + COMMAND_TAIL, 8, 0);
	device_write(unit + CONTROL, 8,
		     link_controls(described.flags) | CONTROL_SNOOP_TABLES | CONTROL_COMMANDS |
			     CONTROL_TRANSLATE);
	device_write(unit + COMMAND_TAIL, 8, (next - ring) * sizeof(*ring));
	return iommu_await_store(is_done);
}

/* Every device has the same page table, and its interrupts pass unchanged. */
static bool enable(const struct iommu_survey *survey, const struct page_table *table)
{
	const uint64_t bytes = DEVICES * sizeof(struct device_entry);
	struct device_entry *devices = heap_take(bytes, PAGE_BYTES);

	for (unsigned i = 0; i < DEVICES; i++) {
		devices[i].translation = heap_address(table->root) | 4 * LEVEL_UNIT | READ_WRITE |
					 DEVICE_IS_TRANSLATED;
		devices[i].domain = DOMAIN_ONE | FORWARD_SYSTEM_MESSAGES;
	}
	for (unsigned i = 0; i < survey->unit_count; i++) {
		if (!enable_unit(survey->units[i],
				 heap_address(devices) | (bytes / PAGE_BYTES - 1)))
			return false;
	}
	return true;
}

const struct iommu_driver amdvi_driver = {"AMD-Vi", "IVRS", &format, survey_table, enable};
