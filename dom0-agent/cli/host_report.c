#include "cli/host_report.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"

#define REPORT_VERSION 1
#define MAX_FILE_BYTES (64 << 10)

/* Not the kernel's log or command line, which can hold addresses, names and keys. */
static const char *const files[] = {
	"/proc/sys/kernel/osrelease",
	"/proc/iomem",
	"/sys/class/dmi/id/sys_vendor",
	"/sys/class/dmi/id/product_name",
	"/sys/class/dmi/id/bios_version",
	"/sys/devices/system/clocksource/clocksource0/current_clocksource",
	"/sys/devices/system/cpu/online",
	"/sys/devices/system/cpu/vulnerabilities/*",
	"/sys/devices/system/node/node*/cpulist",
	"/sys/firmware/efi/fw_platform_size",
};

static void add_files(cJSON *texts, const char *pattern)
{
	struct error unreadable;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		scoped_memory char *text =
			file_read_text(AT_FDCWD, found.gl_pathv[i], MAX_FILE_BYTES, &unreadable);

		json_set_string(texts, found.gl_pathv[i], text ?: unreadable.message);
	}
	globfree(&found);
}

/* A host whose agent does not answer is the one that is most worth a report. */
static void add_answer(cJSON *report, const char *key, const char *method)
{
	scoped_call struct call call = {0};
	struct error error;

	if (client_call(&call, method, NULL, &error))
		json_set_string(report, key, error.message);
	else
		cJSON_AddItemToObject(report, key, cJSON_Duplicate(call.result, true));
}

char *host_report_write(const struct host_facts *facts, const cJSON *findings, struct error *error)
{
	scoped_json cJSON *report = cJSON_CreateObject();

	cJSON_AddNumberToObject(report, "version", REPORT_VERSION);
	json_set_string(report, "alcove", ALCOVE_VERSION);
	cJSON_AddItemToObject(report, "findings", cJSON_Duplicate(findings, true));
	json_set_string(report, "cpu", facts->cpuinfo);
	if (facts->runs_on_alcove) {
		add_answer(report, "info", "host.info");
		add_answer(report, "log", "host.log");
	}

	cJSON *texts = cJSON_AddObjectToObject(report, "files");

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		add_files(texts, files[i]);

	char name[] = "alcove-report-XXXXXX.json";
	scoped_memory char *text = cJSON_Print(report);
	scoped_fd int fd = mkostemps(name, strlen(".json"), O_CLOEXEC);

	if (fd >= 0 && !file_write_fd(fd, text, strlen(text)))
		return memory_printf("%s", name);
	error_from_errno(error, "cannot write a report in the current folder");
	if (fd >= 0)
		unlink(name);
	return NULL;
}
