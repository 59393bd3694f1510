/* The input is a byte of settings, the RSDP, and the firmware's memory, which holds the tables. */
#include "boot/acpi.h"

#include "boot/layout.h"
#include "boot_memory.h"

#define TABLES 0x1000
#define HANDOFF (8 * GIB)
#define HEADER_BYTES 36
#define MADT_HEADER_BYTES 44

enum madt_type {
	MADT_APIC = 0,
	MADT_X2APIC = 9,
	MADT_WAKEUP = 0x10,
};

static uint64_t number_at(phys_t address, size_t bytes)
{
	return input_u64(&(struct input){fake.memory + address, bytes});
}

static bool adds_up(phys_t address, size_t bytes)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < bytes; i++)
		sum += fake.memory[address + i];
	return !sum;
}

static struct input check_table(phys_t address, const char *signature, size_t header_bytes)
{
	size_t length = number_at(address + 4, 4);

	REQUIRE(!memcmp(fake.memory + address, signature, 4));
	REQUIRE(length >= header_bytes && adds_up(address, length));
	return (struct input){fake.memory + address + header_bytes, length - header_bytes};
}

/* Linux waits for ever for a CPU that is listed and parked. */
static void check_madt(void)
{
	struct input entries = check_table(HANDOFF + HANDOFF_MADT, "APIC", MADT_HEADER_BYTES);
	bool is_listed[MAX_CPUS] = {0};
	unsigned int mailboxes = 0;

	while (entries.length) {
		phys_t at = entries.bytes - fake.memory;
		uint8_t type = number_at(at, 1), length = number_at(at + 1, 1);

		REQUIRE(length >= 2 && input_take(&entries, length).length == length);
		if ((type == MADT_APIC && length >= 8) || (type == MADT_X2APIC && length >= 12)) {
			uint32_t id =
				type == MADT_APIC ? number_at(at + 3, 1) : number_at(at + 4, 4);

			REQUIRE(cpu_is_for_dom0(id));
			for (unsigned int i = 0; i < cpu_count; i++)
				is_listed[i] |= cpus[i].apic_id == id;
		}
		REQUIRE(type != MADT_WAKEUP || number_at(at + 8, 8) == HANDOFF + HANDOFF_MAILBOX);
		mailboxes += type == MADT_WAKEUP;
	}
	REQUIRE(mailboxes == 1);
	for (unsigned int i = 0; i < cpu_count; i++)
		REQUIRE(is_listed[i] != cpus[i].is_parked);
}

static void check_dom0s_tables(bool hides_iommu)
{
	const phys_t rsdp = HANDOFF + HANDOFF_RSDP;
	static struct boot_info dom0s;

	REQUIRE(adds_up(rsdp, 20) && adds_up(rsdp, sizeof(dom0s.rsdp)));
	REQUIRE(check_table(number_at(rsdp + 24, 8), "XSDT", HEADER_BYTES).length % 8 == 0);
	memcpy(dom0s.rsdp, fake.memory + rsdp, sizeof(dom0s.rsdp));
	REQUIRE(acpi_find_table(&dom0s, "APIC").start == HANDOFF + HANDOFF_MADT);
	REQUIRE(!hides_iommu || !acpi_has_iommu(&dom0s));
	check_madt();
}

static void boot(struct input *input)
{
	static struct boot_info info;
	uint8_t settings = input_u8(input);
	bool use_siblings = settings & BIT(0), hides_iommu = settings & BIT(1);

	/* Two threads a core. */
	*fake_cpuid(0xb, 0) = (struct cpuid){1, 2, 0x100, 0};
	input_fill(input, info.rsdp, sizeof(info.rsdp));
	boot_memory_place(input, TABLES);
	ranges_add(&boot_memory.writable,
		   (struct range){HANDOFF + HANDOFF_MAILBOX, HANDOFF + HANDOFF_PAGE_TABLES});
	ranges_add(&boot_memory.writable,
		   (struct range){HANDOFF + HANDOFF_RSDP, HANDOFF + HANDOFF_MORE_E820});
	acpi_add_cpus(&info, use_siblings);
	acpi_write_for_dom0(&info, HANDOFF, hides_iommu);
	check_dom0s_tables(hides_iommu);
}

FUZZ(input)
{
	boot_memory_run(ALCOVE_BACKEND_VMX, boot, input);
}
