/* Intel SDM, "Microcode Update Facilities"; AMD's containers are those of linux-firmware. */
#include "silicon/microcode.h"

#include "boot/cpio.h"
#include "machine/machine.h"
#include "memory/heap.h"
#include "memory/physical.h"
#include "silicon/model.h"

#define MSR_PLATFORM_ID 0x17
#define MSR_REVISION 0x8b

/* There can be one for old firmware and one for new, each refused under the other. */
#define MAX_UPDATES 3
#define MAX_UPDATE_BYTES (4 * MIB)

#define INTEL_DEFAULT_DATA_BYTES 2000
#define INTEL_EXTENDED_HEADER_BYTES 20

struct intel_header {
	uint32_t version, revision, date, signature, checksum, loader, platforms;
	uint32_t data_bytes, total_bytes, reserved[3];
};

struct intel_model {
	uint32_t signature, platforms, checksum;
};

#define AMD_MAGIC 0x00414d44
#define AMD_SECTION_MODELS 0

struct amd_section {
	uint32_t type, bytes;
};

struct amd_model {
	uint32_t signature, errata[2];
	uint16_t id, reserved;
};

struct amd_header {
	uint32_t date, revision, other[4];
	uint16_t model_id;
};

/* Fixed before any other CPU starts. */
static struct {
	uint32_t revision;
	const void *data;
} updates[MAX_UPDATES];
static unsigned update_count;

static void keep(uint32_t revision, struct range data)
{
	if (update_count == MAX_UPDATES || revision < microcode_revision() ||
	    range_bytes(data) > MAX_UPDATE_BYTES)
		return;

	void *copy = heap_take(range_bytes(data), PAGE_BYTES);

	physical_read(copy, data.start, range_bytes(data));
	updates[update_count].revision = revision;
	updates[update_count++].data = copy;
}

static bool is_this_intel(uint32_t signature, uint32_t platforms)
{
	return signature == cpu_model().signature &&
	       (platforms & BIT(msr_read(MSR_PLATFORM_ID) >> 50 & 7));
}

static bool lists_this_intel(struct range extended_table)
{
	struct intel_model model;

	range_take(&extended_table, INTEL_EXTENDED_HEADER_BYTES);
	while (physical_take(&model, &extended_table, sizeof(model))) {
		if (is_this_intel(model.signature, model.platforms))
			return true;
	}
	return false;
}

static void find_intel(struct range file)
{
	struct intel_header header;

	while (physical_take(&header, &file, sizeof(header)) && header.version == 1) {
		uint64_t data_bytes = header.data_bytes ?: INTEL_DEFAULT_DATA_BYTES;
		uint64_t bytes =
			header.data_bytes ? header.total_bytes - sizeof(header) : data_bytes;

		if (bytes < data_bytes || bytes > range_bytes(file))
			return;

		struct range data = range_take(&file, data_bytes);
		struct range extended_table = range_take(&file, bytes - data_bytes);

		if (is_this_intel(header.signature, header.platforms) ||
		    lists_this_intel(extended_table))
			keep(header.revision, data);
	}
}

static uint16_t amd_model_id(struct range table)
{
	struct amd_model model;

	while (physical_take(&model, &table, sizeof(model))) {
		if (model.signature == cpu_model().signature)
			return model.id;
	}
	return 0;
}

/* The file is containers in a row: each a magic number, a table of models, and updates. */
static void find_amd(struct range file)
{
	struct amd_section section;
	uint16_t id = 0;

	while (physical_take(&section.type, &file, sizeof(section.type))) {
		if (section.type == AMD_MAGIC)
			continue;
		if (!physical_take(&section.bytes, &file, sizeof(section.bytes)) ||
		    section.bytes > range_bytes(file))
			return;

		struct range data = range_take(&file, section.bytes), rest = data;
		struct amd_header header;

		if (section.type == AMD_SECTION_MODELS)
			id = amd_model_id(data);
		else if (id && physical_take(&header, &rest, sizeof(header)) &&
			 header.model_id == id)
			keep(header.revision, data);
	}
}

void microcode_find(struct range initrd)
{
	struct cpu_model cpu = cpu_model();

	update_count = 0;
	if (cpu.is_virtual)
		return;
	if (cpu.is_amd)
		find_amd(cpio_find(initrd, "kernel/x86/microcode/AuthenticAMD.bin"));
	else
		find_intel(cpio_find(initrd, "kernel/x86/microcode/GenuineIntel.bin"));
}

void microcode_load(void)
{
	bool is_amd = cpu_model().is_amd;

	for (unsigned i = 0; i < update_count; i++) {
		uint32_t present = microcode_revision();

		/* AMD's threads show their sibling's revision, but each must load it too. */
		if (updates[i].revision > present || (is_amd && updates[i].revision == present))
			msr_try_write(is_amd ? MSR_AMD_MICROCODE : MSR_INTEL_MICROCODE,
				      (uint64_t)updates[i].data);
	}
}

uint32_t microcode_revision(void)
{
	bool is_amd = cpu_model().is_amd;
	uint64_t value = 0;

	/* Intel's is filled in by CPUID. */
	if (!is_amd && msr_try_write(MSR_REVISION, 0))
		cpuid_read(1, 0);
	msr_try_read(MSR_REVISION, &value);
	return is_amd ? value : value >> 32;
}
