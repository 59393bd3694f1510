#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <alcove/hypercall.h>
#include <cmocka.h>

#include "base/units.h"
#include "cli/host_check.h"

#define FLAGS "flags\t\t: lm nx xsave constant_tsc nonstop_tsc"

/* Frees the findings. */
static void expect(cJSON *findings, const char *check, const char *result, const char *words)
{
	const cJSON *finding = findings->child;

	while (finding && strcmp(json_string(finding, "check", ""), check) != 0)
		finding = finding->next;
	assert_string_equal(json_string(finding, "result", "absent"), result);
	assert_non_null(strstr(json_string(finding, "message", ""), words));
	cJSON_Delete(findings);
}

static void each_lack_of_the_cpu_is_named(void **state)
{
	static const char *const cases[][3] = {
		{FLAGS " svm npt\n", "ok", "AMD-V"},
		{FLAGS " vmx\nvmx flags\t: vnmi ept unrestricted_guest\n", "ok", "VT-x"},
		{FLAGS " vmx\nvmx flags\t: vnmi ept_x_only ept_ad\n", "failure", "(EPT)"},
		{FLAGS " svm\n", "failure", "(NPT)"},
		{FLAGS " svm_lock\n", "failure", "locked off"},
	};
	struct host_facts facts = {.cpu_offers_virtualisation = true};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		facts.cpuinfo = (char *)cases[i][0];
		expect(host_check_plain(&facts), "cpu", cases[i][1], cases[i][2]);
	}
	facts.cpu_offers_virtualisation = false;
	expect(host_check_plain(&facts), "cpu", "failure", "neither AMD-V nor VT-x");
}

static void the_firmware_and_the_memory_are_judged(void **state)
{
	struct host_facts facts = {.cpuinfo = "", .ram_bytes = 540 * MIB, .has_secure_boot = true};

	(void)state;
	expect(host_check_plain(&facts), "memory", "failure", "too little");
	expect(host_check_plain(&facts), "secure-boot", "ok", "enrol this host's key");
	expect(host_check_plain(&facts), "iommu", "warning", "enable VT-d or AMD-Vi");
	expect(host_check_plain(&facts), "kvm", "absent", "");
	facts.ram_bytes = 128 * GIB;
	expect(host_check_plain(&facts), "hyper-v", "absent", "");
	facts.has_kvm_module = facts.needs_hyper_v = true;
	expect(host_check_plain(&facts), "hyper-v", "failure", "Azure");
	expect(host_check_plain(&facts), "memory", "ok", "borrow about 108");
	expect(host_check_plain(&facts), "kvm", "warning", "will not work");
}

static void locks_and_limits_that_the_flags_hide_are_named(void **state)
{
	struct host_facts facts = {.cpuinfo = FLAGS " svm npt\n",
				   .cpu_offers_virtualisation = true,
				   .thread_count = 1024};

	(void)state;
	expect(host_check_plain(&facts), "cpu-count", "absent", "");
	facts.thread_count = 1025;
	facts.is_svm_disabled = true;
	expect(host_check_plain(&facts), "cpu-count", "failure", "turn off SMT");
	expect(host_check_plain(&facts), "cpu", "failure", "locked off");
}

static void a_hypervisor_of_another_abi_is_named(void **state)
{
	(void)state;
	assert_null(host_check_abi(&(struct host_facts){.hypervisor_abi = ALCOVE_ABI_VERSION}));
	expect(host_check_abi(&(struct host_facts){.hypervisor_abi = 99}), "abi", "failure",
	       "ABI 99");
}

static void a_running_host_names_what_it_cannot_clear(void **state)
{
	scoped_json cJSON *info = cJSON_Parse(
		"{\"microcode\": 4660, \"defences\": [\"a\"], \"missing_defences\": [\"b\", \"c\"]}");
	const struct host_facts facts = {0};

	(void)state;
	expect(host_check_running(&facts, info), "microcode", "ok", "0x1234");
	expect(host_check_running(&facts, info), "speculation", "warning", "clear: b c");
	expect(host_check_running(&facts, info), "iommu", "warning", "enable VT-d or AMD-Vi");
	expect(host_check_running(&(struct host_facts){.has_iommu_table = true}, info), "iommu",
	       "warning", "dmesg");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_lack_of_the_cpu_is_named),
		cmocka_unit_test(the_firmware_and_the_memory_are_judged),
		cmocka_unit_test(locks_and_limits_that_the_flags_hide_are_named),
		cmocka_unit_test(a_hypervisor_of_another_abi_is_named),
		cmocka_unit_test(a_running_host_names_what_it_cannot_clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
