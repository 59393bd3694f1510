#include "cli/host_check.h"

#include <alcove/hypercall.h>
#include <alcove/memory_split.h>
#include <cpuid.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define OK "ok"
#define WARNING "warning"
#define FAILURE "failure"
#define ENABLE_IOMMU "devices can reach every zone's memory; enable VT-d or AMD-Vi in the firmware"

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

static bool has_entries(const char *pattern)
{
	glob_t found;
	bool has_any = !glob(pattern, GLOB_NOSORT, NULL, &found);

	globfree(&found);
	return has_any;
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
		.thread_count = get_nprocs(),
		.has_iommu_table = exists("/sys/firmware/acpi/tables/DMAR") ||
				   exists("/sys/firmware/acpi/tables/IVRS"),
		.has_secure_boot = byte_at(SECURE_BOOT, EFI_ATTRIBUTE_BYTES) == 1,
		.has_sibling_threads = byte_at("/sys/devices/system/cpu/smt/active", 0) == '1',
		.has_kvm_module = exists("/sys/module/kvm_intel") || exists("/sys/module/kvm_amd"),
		.needs_hyper_v = has_entries("/sys/bus/vmbus/devices/*"),
		.ram_bytes = (uint64_t)system.totalram * system.mem_unit,
	};

	ask_cpu(&facts);
	return facts;
}

static void add(cJSON *findings, const char *check, const char *result, const char *message)
{
	cJSON *finding = cJSON_CreateObject();

	json_set_string(finding, "check", check);
	json_set_string(finding, "result", result);
	json_set_string(finding, "message", message);
	cJSON_AddItemToArray(findings, finding);
}

static bool has_flag(const struct host_facts *facts, const char *flag)
{
	scoped_memory char *within = memory_printf(" %s ", flag);
	scoped_memory char *last = memory_printf(" %s\n", flag);

	return strstr(facts->cpuinfo, within) || strstr(facts->cpuinfo, last);
}

static const char *missing_feature(const struct host_facts *facts)
{
	static const struct {
		const char *if_flag, *flag, *name;
	} needs[] = {
		{"svm", "npt", "nested paging (NPT)"},
		{"vmx", "ept", "extended page tables (EPT)"},
		{"vmx", "unrestricted_guest", "unrestricted guests"},
		{"vmx", "vnmi", "virtual NMIs"},
		{"lm", "nx", "no-execute pages (NX)"},
		{"lm", "xsave", "XSAVE"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(needs); i++)
		if (has_flag(facts, needs[i].if_flag) && !has_flag(facts, needs[i].flag))
			return needs[i].name;
	return NULL;
}

static void check_cpu(cJSON *findings, const struct host_facts *facts)
{
	const char *missing = missing_feature(facts);
	scoped_memory char *lack = memory_printf(
		"it lacks %s; look for that in the firmware's settings, or use a newer CPU",
		missing ? missing : "");

	if (!facts->cpu_offers_virtualisation)
		add(findings, "cpu", FAILURE,
		    "it offers neither AMD-V nor VT-x; enable virtualisation in the firmware, or nesting in the outer hypervisor");
	else if (facts->is_svm_disabled || (!has_flag(facts, "svm") && !has_flag(facts, "vmx")))
		add(findings, "cpu", FAILURE,
		    "virtualisation is locked off; enable it in the firmware's settings");
	else if (missing)
		add(findings, "cpu", FAILURE, lack);
	else
		add(findings, "cpu", OK,
		    has_flag(facts, "svm") ? "AMD-V with NPT" : "VT-x with EPT");
	if (facts->thread_count > ALCOVE_MAX_CPUS)
		add(findings, "cpu-count", FAILURE,
		    "it has more than 1,024 threads; turn off SMT, or some cores, in the firmware's settings");
	if (!has_flag(facts, "constant_tsc") || !has_flag(facts, "nonstop_tsc"))
		add(findings, "clock", WARNING,
		    "the TSC's rate may change, and zones' clocks with it; turn off frequency scaling and deep sleep");
	if (has_flag(facts, "hypervisor"))
		add(findings, "nesting", WARNING,
		    "this is a virtual machine: zones will be slower, and must trust its hypervisor too");
}

static void check_memory(cJSON *findings, uint64_t ram_bytes)
{
	uint64_t dom0_bytes = alcove_default_dom0_bytes(ram_bytes);
	uint64_t pool_bytes = alcove_pool_bytes(ram_bytes, dom0_bytes);

	if (pool_bytes < ALCOVE_MIN_POOL_BYTES) {
		add(findings, "memory", FAILURE,
		    "dom0 would leave too little for zones; add RAM, or lower dom0_mem=");
		return;
	}

	scoped_memory char *split = memory_printf(
		"zones can borrow about %s, and dom0 keeps %s; dom0_mem= changes that",
		units_format_size(pool_bytes).text, units_format_size(dom0_bytes).text);

	add(findings, "memory", OK, split);
}

cJSON *host_check_plain(const struct host_facts *facts)
{
	cJSON *findings = cJSON_CreateArray();

	check_cpu(findings, facts);
	add(findings, "iommu", facts->has_iommu_table ? OK : WARNING,
	    facts->has_iommu_table ? "the firmware describes one" : "none, so " ENABLE_IOMMU);
	add(findings, "secure-boot", OK,
	    facts->has_secure_boot ? "on; 'alcove-boot try' says how to enrol this host's key"
				   : "off");
	if (facts->has_sibling_threads)
		add(findings, "smt", WARNING,
		    "one thread of each core will run; smt=on uses all, and lets siblings spy on each other");
	if (facts->needs_hyper_v)
		add(findings, "hyper-v", FAILURE,
		    "its disk and network need Hyper-V's interface, as on Azure, which dom0 does not get; use bare metal or KVM");
	if (facts->has_kvm_module)
		add(findings, "kvm", WARNING,
		    "KVM is loaded, and will not work in dom0; move its guests to another host");
	check_memory(findings, facts->ram_bytes);
	return findings;
}

static void check_defences(cJSON *findings, const cJSON *info)
{
	const cJSON *missing = json_first(info, "missing_defences");
	scoped_memory char *text = memory_printf(
		"%s",
		missing ? "install the CPU's newest microcode, since it cannot clear:" : "in use:");

	for (const cJSON *name = missing ? missing : json_first(info, "defences"); name;
	     name = name->next) {
		char *longer = memory_printf("%s %s", text, name->valuestring);

		free(text);
		text = longer;
	}
	add(findings, "speculation", missing ? WARNING : OK, text);
}

cJSON *host_check_abi(const struct host_facts *facts)
{
	if (facts->hypervisor_abi == ALCOVE_ABI_VERSION)
		return NULL;

	cJSON *findings = cJSON_CreateArray();
	scoped_memory char *message = memory_printf(
		"the hypervisor has ABI %u and these programs %d; install all packages from one release, and reboot",
		facts->hypervisor_abi, ALCOVE_ABI_VERSION);

	add(findings, "abi", FAILURE, message);
	return findings;
}

cJSON *host_check_running(const struct host_facts *facts, const cJSON *info)
{
	cJSON *findings = cJSON_CreateArray();
	bool has_iommu = json_is_true(info, "iommu");
	scoped_memory char *revision =
		memory_printf("revision %#" PRIx64, (uint64_t)json_integer(info, "microcode", 0));

	add(findings, "hypervisor", OK, "it is running, and the agent answers");
	add(findings, "iommu", has_iommu ? OK : WARNING,
	    has_iommu ? "devices reach only the buffers that dom0 gives them"
	    : facts->has_iommu_table
		    ? "devices can reach zones' memory; 'dmesg | grep alcove' names one, and why"
		    : "off, so " ENABLE_IOMMU ", and boot without iommu=off");
	add(findings, "microcode", OK, revision);
	check_defences(findings, info);
	add(findings, "smt", facts->has_sibling_threads ? WARNING : OK,
	    facts->has_sibling_threads
		    ? "zones on sibling threads can spy on each other; boot without smt=on"
		    : "no core runs two threads");
	return findings;
}
