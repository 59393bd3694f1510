/* ACPI 6.5, "ACPI System Description Tables" and "Multiprocessor Wakeup Structure". */
#include "boot/acpi.h"

#include "base/cpu.h"
#include "base/log.h"
#include "boot/layout.h"
#include "memory/physical.h"

struct rsdp {
	char signature[8];
	uint8_t checksum, oem[6], revision;
	uint32_t rsdt, length;
	uint64_t xsdt;
	uint8_t extended_checksum, reserved[3];
} PACKED;

struct table_header {
	char signature[4];
	uint32_t length;
	uint8_t revision, checksum, oem_and_creator[26];
} PACKED;

#define MAX_TABLES 256

struct xsdt {
	struct table_header header;
	uint64_t tables[MAX_TABLES];
} PACKED;

_Static_assert(HANDOFF_XSDT + sizeof(struct xsdt) <= HANDOFF_MADT, "no room for the XSDT");

#define MADT_FIRST_ENTRY (sizeof(struct table_header) + 8)
#define MADT_CPU_ENABLED 1
#define NO_APIC_ID UINT32_MAX

enum {
	MADT_APIC = 0,
	MADT_X2APIC = 9,
	MADT_WAKEUP = 0x10
};

union madt_entry {
	struct {
		uint8_t type, length;
	};
	struct {
		uint8_t header[2], uid, id;
		uint32_t flags;
	} apic;
	struct {
		uint32_t header, id, flags;
	} x2apic;
	struct {
		uint64_t header_and_version, mailbox;
	} wakeup;
};

struct mailbox {
	uint16_t command, reserved;
	uint32_t apic_id;
	uint64_t entry;
};

#define MAILBOX_WAKE_UP 1

static struct table_header header_at(phys_t table)
{
	struct table_header header;

	physical_read(&header, table, sizeof(header));
	return header;
}

static bool is_table(phys_t table, const char *signature)
{
	struct table_header header = header_at(table);

	return memcmp(header.signature, signature, sizeof(header.signature)) == 0;
}

/* Reads the XSDT, or the older RSDT as if it were one. Returns how many tables it lists. */
static size_t read_root(const struct boot_info *info, struct xsdt *root)
{
	const struct rsdp *rsdp = (const struct rsdp *)info->rsdp;
	bool is_extended = rsdp->revision >= 2 && rsdp->xsdt;
	phys_t address = is_extended ? rsdp->xsdt : rsdp->rsdt;
	size_t width = is_extended ? 8 : 4;

	if (!address)
		panic("the firmware has no ACPI tables");
	root->header = header_at(address);

	size_t count = (root->header.length - sizeof(root->header)) / width;

	if (count > MAX_TABLES)
		panic("the ACPI root table is malformed, or lists more than %u tables", MAX_TABLES);
	for (size_t i = 0; i < count; i++) {
		uint64_t table = 0;

		physical_read(&table, address + sizeof(root->header) + i * width, width);
		root->tables[i] = table;
	}
	return count;
}

struct range acpi_find_table(const struct boot_info *info, const char *signature)
{
	struct xsdt root;
	size_t count = read_root(info, &root);

	for (size_t i = 0; i < count; i++) {
		phys_t table = root.tables[i];

		if (table && is_table(table, signature))
			return (struct range){table, table + header_at(table).length};
	}
	return (struct range){0};
}

bool acpi_has_iommu(const struct boot_info *info)
{
	return acpi_find_table(info, "DMAR").start || acpi_find_table(info, "IVRS").start;
}

static phys_t find_madt(const struct boot_info *info)
{
	phys_t madt = acpi_find_table(info, "APIC").start;

	if (!madt)
		panic("the firmware has no ACPI table of CPUs (MADT)");
	return madt;
}

static union madt_entry entry_at(phys_t at, phys_t end)
{
	union madt_entry entry = {.wakeup = {0}};

	physical_read(&entry, at, min_u64(sizeof(entry), end - at));
	if (entry.length < 2 || entry.length > end - at)
		panic("the ACPI table of CPUs (MADT) is malformed");
	return entry;
}

static bool is_cpu(union madt_entry entry)
{
	return (entry.type == MADT_APIC && entry.length >= sizeof(entry.apic)) ||
	       (entry.type == MADT_X2APIC && entry.length >= sizeof(entry.x2apic));
}

/* Firmware fills spare entries with the broadcast ID, and an INIT to that would reach every CPU. */
static uint32_t enabled_apic_id(union madt_entry cpu)
{
	if (cpu.type == MADT_X2APIC)
		return cpu.x2apic.flags & MADT_CPU_ENABLED ? cpu.x2apic.id : NO_APIC_ID;
	return (cpu.apic.flags & MADT_CPU_ENABLED) && cpu.apic.id <= MAX_XAPIC_ID ? cpu.apic.id
										  : NO_APIC_ID;
}

void acpi_add_cpus(const struct boot_info *info, bool use_siblings)
{
	phys_t madt = find_madt(info);
	phys_t end = madt + header_at(madt).length;

	for (phys_t at = madt + MADT_FIRST_ENTRY; at < end;) {
		union madt_entry entry = entry_at(at, end);

		if (is_cpu(entry) && enabled_apic_id(entry) != NO_APIC_ID)
			cpu_add(enabled_apic_id(entry), use_siblings);
		at += entry.length;
	}
}

/* Sets the byte that makes a table's bytes add up to zero. */
static void mend_checksum(phys_t table, size_t bytes, size_t checksum_offset)
{
	uint8_t checksum = 0;

	for (size_t i = 0; i < bytes; i++) {
		uint8_t byte;

		physical_read(&byte, table + i, 1);
		checksum -= i == checksum_offset ? 0 : byte;
	}
	physical_write(table + checksum_offset, &checksum, 1);
}

static void seal_table(phys_t table, uint32_t length)
{
	physical_write(table + offsetof(struct table_header, length), &length, sizeof(length));
	mend_checksum(table, length, offsetof(struct table_header, checksum));
}

/* Leaves out every CPU that would not answer the mailbox, also those that could be hot-added. */
static void write_madt(phys_t original, phys_t handoff)
{
	union madt_entry wakeup = {.wakeup.mailbox = handoff + HANDOFF_MAILBOX};
	phys_t end = original + header_at(original).length;
	phys_t copy = handoff + HANDOFF_MADT;
	uint32_t length = MADT_FIRST_ENTRY;

	if (end - original + sizeof(wakeup) > HANDOFF_MORE_E820 - HANDOFF_MADT)
		panic("the ACPI table of CPUs (MADT) is too large");
	physical_copy(copy, original, length);
	for (phys_t at = original + length; at < end;) {
		union madt_entry entry = entry_at(at, end);
		bool is_kept = is_cpu(entry) ? cpu_is_for_dom0(enabled_apic_id(entry))
					     : entry.type != MADT_WAKEUP;

		if (is_kept) {
			physical_copy(copy + length, at, entry.length);
			length += entry.length;
		}
		at += entry.length;
	}
	wakeup.type = MADT_WAKEUP;
	wakeup.length = sizeof(wakeup.wakeup);
	physical_write(copy + length, &wakeup, wakeup.length);
	seal_table(copy, length + wakeup.length);
}

static void write_xsdt(const struct boot_info *info, phys_t handoff, bool hides_iommu)
{
	struct xsdt root;
	size_t count = read_root(info, &root);
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		phys_t table = root.tables[i];

		if (!table || (hides_iommu && (is_table(table, "DMAR") || is_table(table, "IVRS"))))
			continue;
		root.tables[kept++] = is_table(table, "APIC") ? handoff + HANDOFF_MADT : table;
	}
	uint32_t length = sizeof(root.header) + kept * sizeof(root.tables[0]);

	memcpy(root.header.signature, "XSDT", sizeof(root.header.signature));
	physical_write(handoff + HANDOFF_XSDT, &root, length);
	seal_table(handoff + HANDOFF_XSDT, length);
}

void acpi_write_for_dom0(const struct boot_info *info, phys_t handoff, bool hides_iommu)
{
	struct rsdp rsdp = {.revision = 2, .length = sizeof(rsdp), .xsdt = handoff + HANDOFF_XSDT};
	phys_t at = handoff + HANDOFF_RSDP;

	write_madt(find_madt(info), handoff);
	write_xsdt(info, handoff, hides_iommu);
	memcpy(&rsdp, info->rsdp, offsetof(struct rsdp, revision));
	physical_write(at, &rsdp, sizeof(rsdp));
	mend_checksum(at, offsetof(struct rsdp, length), offsetof(struct rsdp, checksum));
	mend_checksum(at, sizeof(rsdp), offsetof(struct rsdp, extended_checksum));
	physical_clear(handoff + HANDOFF_MAILBOX, PAGE_BYTES);
}

bool acpi_take_wakeup(phys_t handoff, uint32_t apic_id, uint64_t *entry)
{
	struct mailbox first, second;
	phys_t at = handoff + HANDOFF_MAILBOX;

	/*
	 * A copy is not atomic: one look could pair the last CPU's command with our ID. dom0 writes
	 * the command last, so once our ID was seen, a command that is still there is ours.
	 */
	physical_read(&first, at, sizeof(first));
	if (first.apic_id != apic_id)
		return false;
	physical_read(&second, at, sizeof(second));
	if (second.command != MAILBOX_WAKE_UP)
		return false;
	physical_read(&second, at, sizeof(second));
	if (second.apic_id != apic_id)
		return false;
	*entry = second.entry;
	/* One byte, which is all that differs from "no command". */
	physical_clear(at, 1);
	return true;
}
