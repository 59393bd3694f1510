#include "agent/host/host.h"

#include <alcove/driver.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/api.h"

struct host host;

static int make_folder(const char *path, mode_t mode, struct error *error)
{
	int fd = mkdir(path, mode) && errno != EEXIST
			 ? -1
			 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fchmod(fd, mode))
		return error_from_errno(error, "cannot make %s", path);
	return fd;
}

/* A POSIX lock, because no child inherits one. The descriptor stays open until the agent ends. */
static int become_only_agent(struct error *error)
{
	scoped_fd int folder = make_folder(API_RUN_FOLDER, 0755, error);

	if (folder < 0)
		return -1;

	int fd = openat(folder, "agent.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(error, "cannot open " API_RUN_FOLDER "/agent.lock");
	if (lockf(fd, F_TLOCK, 0))
		return error_set(error, EBUSY, "another agent is running; stop it first");
	return 0;
}

static int open_device(struct error *error)
{
	struct alcove_host_info info;

	host.device_fd = open(ALCOVE_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	if (host.device_fd < 0)
		return error_set(error, errno,
				 "cannot open " ALCOVE_DEVICE_PATH
				 ": %s; boot this host on the hypervisor, and load alcove.ko",
				 strerror(errno));
	if (host_read_info(&info, error))
		return -1;
	if (info.abi_version != ALCOVE_ABI_VERSION)
		return error_set(
			error, EPROTO,
			"the hypervisor has ABI %u and this agent %d; reboot into the matching one",
			info.abi_version, ALCOVE_ABI_VERSION);
	return 0;
}

char *host_state_path(const char *name)
{
	return memory_printf("%s/%s", host.state_folder, name);
}

int host_open_state(const char *folder, struct error *error)
{
	host.state_folder = folder;

	scoped_memory char *zones = host_state_path("zones"),
			   *blanks = host_state_path("blank-disks");
	scoped_fd int state = make_folder(folder, 0700, error);

	host.zones_fd = state < 0 ? -1 : make_folder(zones, 0700, error);
	host.blanks_fd = host.zones_fd < 0 ? -1 : make_folder(blanks, 0700, error);
	return host.blanks_fd < 0 ? -1 : 0;
}

static int identify(struct error *error)
{
	scoped_memory char *boot_id =
		file_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", BOOT_ID_BYTES, error);
	scoped_memory char *program = realpath("/proc/self/exe", NULL);

	if (!boot_id)
		return -1;
	if (!program)
		return error_from_errno(error, "cannot find the agent's own program");
	(void)snprintf(host.boot_id, sizeof(host.boot_id), "%s", boot_id);
	host.helpers = memory_printf("%s", dirname(program));
	return 0;
}

int host_open(struct error *error)
{
	if (settings_load(SETTINGS_PATH, &host.settings, error) && error->code != ENOENT)
		return -1;
	if (open_device(error) || become_only_agent(error) ||
	    host_open_state(HOST_STATE_FOLDER, error))
		return -1;
	return identify(error);
}

void host_add_roots(struct spec *spec)
{
	struct error ignored;
	scoped_memory char *roots =
		file_read_text(AT_FDCWD, HOST_ROOTS_FILE, ALCOVE_MAX_SPEC_BYTES / 2, &ignored);

	if (roots)
		spec_add(spec, ALCOVE_SPEC_HOST_ROOTS, roots);
}

int host_read_info(struct alcove_host_info *info, struct error *error)
{
	if (ioctl(host.device_fd, ALCOVE_IOCTL_HOST_INFO, info))
		return error_from_errno(error, "cannot ask the hypervisor about the host");
	return 0;
}

cJSON *host_describe_defences(uint32_t defences)
{
	static const struct {
		uint32_t bit;
		const char *name;
	} names[] = {
		{ALCOVE_DEFENCE_PREDICTORS, "predictors"},
		{ALCOVE_DEFENCE_PREDICTORS_AT_EXIT, "predictors-at-exit"},
		{ALCOVE_DEFENCE_RETURN_STACK, "return-stack"},
		{ALCOVE_DEFENCE_BUFFERS, "buffers"},
		{ALCOVE_DEFENCE_L1_CACHE, "l1-cache"},
		{ALCOVE_DEFENCE_SMALL_PAGES, "small-pages"},
	};
	cJSON *list = cJSON_CreateArray();

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (defences & names[i].bit)
			json_append_string(list, names[i].name);
	return list;
}

int host_add_counters(cJSON *object, struct error *error)
{
	static const char *const names[] = {
		[ALCOVE_COUNT_HYPERCALLS] = "hypercalls",
		[ALCOVE_COUNT_EXITS_HOST] = "exits_host",
		[ALCOVE_COUNT_EXITS_MEMORY] = "exits_memory",
		[ALCOVE_COUNT_EXITS_MMIO] = "exits_mmio",
		[ALCOVE_COUNT_EXITS_PORT] = "exits_port",
		[ALCOVE_COUNT_EXITS_HALT] = "exits_halt",
		[ALCOVE_COUNT_EXITS_MSR] = "exits_msr",
		[ALCOVE_COUNT_EXITS_OTHER] = "exits_other",
		[ALCOVE_COUNT_BYTES_FRESH] = "bytes_fresh",
		[ALCOVE_COUNT_BYTES_COPIED] = "bytes_copied",
		[ALCOVE_COUNT_BYTES_REUSED] = "bytes_reused",
	};
	struct alcove_host_counters counters;

	if (ioctl(host.device_fd, ALCOVE_IOCTL_HOST_COUNTERS, &counters))
		return error_from_errno(error, "cannot read the hypervisor's counters");
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		json_set_integer(object, names[i], (int64_t)counters.count[i]);
	return 0;
}

bool host_next_zone(struct alcove_zone_info *info)
{
	*info = (struct alcove_zone_info){.zone = info->zone};
	return ioctl(host.device_fd, ALCOVE_IOCTL_ZONE_NEXT, info) == 0;
}

char *host_read_log(struct error *error)
{
	struct alcove_host_log chunk = {0};
	char *text = NULL;
	size_t length = 0;

	do {
		chunk = (struct alcove_host_log){.position = chunk.position};
		if (ioctl(host.device_fd, ALCOVE_IOCTL_HOST_LOG, &chunk)) {
			error_from_errno(error, "cannot read the hypervisor's log");
			free(text);
			return NULL;
		}
		text = memory_resize(text, length + chunk.length + 1);
		memcpy(text + length, chunk.text, chunk.length);
		length += chunk.length;
	} while (chunk.length);
	text[length] = '\0';
	return text;
}
