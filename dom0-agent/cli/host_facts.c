#include "cli/host_facts.h"

#include <alcove/hypercall.h>
#include <cpuid.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scope.h"

#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define EFI_ATTRIBUTE_BYTES 4
#define MAX_CPUINFO_BYTES 16384
#define LEAF1_ECX_VMX (1U << 5)
#define EXTENDED1_ECX_SVM (1U << 2)
#define MSR_VM_CR 0xc0010114
#define VM_CR_SVM_DISABLED (1U << 4)

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static int byte_at(const char *path, off_t offset)
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	unsigned char bytes[EFI_ATTRIBUTE_BYTES + 1];

	return fd >= 0 && read(fd, bytes, sizeof(bytes)) > offset ? bytes[offset] : -1;
}

static char *read_first_cpu(void)
{
	scoped_fd int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	char text[MAX_CPUINFO_BYTES] = "";
	const char *end =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "\n\n") : NULL;

	return memory_printf("%.*s", end ? (int)(end + 1 - text) : MAX_CPUINFO_BYTES, text);
}

static uint32_t find_highest_apic_id(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	scoped_memory char *line = NULL;
	size_t capacity = 0;
	uint32_t highest = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		const char *value = strncmp(line, "apicid", 6) ? NULL : strchr(line, ':');
		uint32_t id = value ? strtoul(value + 1, NULL, 10) : 0;

		highest = id > highest ? id : highest;
	}
	if (file)
		(void)fclose(file);
	return highest;
}

/* Debian 12's default kernel shows the svm flag even when the firmware has turned AMD-V off. */
static bool is_svm_disabled(void)
{
	scoped_fd int fd = open("/dev/cpu/0/msr", O_RDONLY | O_CLOEXEC);
	uint64_t value;

	return fd >= 0 && pread(fd, &value, sizeof(value), MSR_VM_CR) == sizeof(value) &&
	       (value & VM_CR_SVM_DISABLED);
}

static void ask_cpu(struct host_facts *facts)
{
	unsigned words[4];

	__cpuid(ALCOVE_CPUID_LEAF, words[0], words[1], words[2], words[3]);
	facts->runs_on_alcove = !memcmp(&words[1], ALCOVE_CPUID_SIGNATURE, 3 * sizeof(*words));
	__cpuid(ALCOVE_CPUID_LEAF + 1, facts->hypervisor_abi, words[1], words[2], words[3]);
	__cpuid(1, words[0], words[1], words[2], words[3]);
	facts->cpu_offers_virtualisation = words[2] & LEAF1_ECX_VMX;
	__cpuid(0x80000001, words[0], words[1], words[2], words[3]);
	if (words[2] & EXTENDED1_ECX_SVM) {
		facts->cpu_offers_virtualisation = true;
		facts->is_svm_disabled = is_svm_disabled();
	}
}

struct host_facts host_facts_gather(void)
{
	struct sysinfo system = {0};

	sysinfo(&system);

	struct host_facts facts = {
		.cpuinfo = read_first_cpu(),
		.highest_apic_id = find_highest_apic_id(),
		.has_iommu_table = exists("/sys/firmware/acpi/tables/DMAR") ||
				   exists("/sys/firmware/acpi/tables/IVRS"),
		.has_secure_boot = byte_at(SECURE_BOOT, EFI_ATTRIBUTE_BYTES) == 1,
		.has_sibling_threads = byte_at("/sys/devices/system/cpu/smt/active", 0) == '1',
		.has_kvm_module = exists("/sys/module/kvm_intel") || exists("/sys/module/kvm_amd"),
		.ram_bytes = (uint64_t)system.totalram * system.mem_unit,
	};

	ask_cpu(&facts);
	return facts;
}
