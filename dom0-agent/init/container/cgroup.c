#include "init/container/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/container/device_filter.h"
#include "init/storage/mounting.h"
#include "init/system.h"

#define MAX_FILE_BYTES 16384
/* The name in Docker's own hack/dind, which then finds its work done. */
#define LEAF "init"
/* For init's own buffers, so that output still flows when the workload is at its limit. */
#define INIT_RESERVE_BYTES (2 << 20)

/* The number after key, or 0. */
static uint64_t read_number(int folder, const char *name, const char *key)
{
	struct error error;
	scoped_memory char *text = file_read_text(folder, name, MAX_FILE_BYTES, &error);
	const char *found = text ? strstr(text, key) : NULL;

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* MemAvailable leaves out the free pages that each CPU keeps at hand, which vary by megabytes. */
static uint64_t pages_at_hand(void)
{
	static const char key[] = " count: ";
	struct error error;
	scoped_memory char *text = file_read_text(AT_FDCWD, "/proc/zoneinfo", 1 << 20, &error);
	uint64_t pages = 0;

	for (char *found = text; found && (found = strstr(found, key));)
		pages += strtoull(found + strlen(key), &found, 10);
	return pages;
}

/* Measured once, before any container has taken its share. */
static int limit_memory(int cgroup, struct error *error)
{
	static uint64_t available;

	if (!available)
		available = (read_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:") << 10) +
			    pages_at_hand() * (uint64_t)getpagesize();
	if (available < 2 * INIT_RESERVE_BYTES)
		return error_set(
			error, ENOMEM,
			"the kernel leaves too little memory for a workload; raise --memory");
	scoped_memory char *limit = memory_printf("%" PRIu64, available - INIT_RESERVE_BYTES);

	return file_write_text(cgroup, "memory.max", limit, error);
}

static int open_folder(const char *path, struct error *error)
{
	int fd = open(path, O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

int cgroup_create(uint32_t number, struct error *error)
{
	scoped_memory char *path = memory_printf(SYSTEM_CGROUPS "/%u", number);
	scoped_fd int cgroup =
		mounting_make_folder(path, error) < 0 ? -1 : open_folder(path, error);

	if (cgroup < 0 || limit_memory(cgroup, error) < 0 ||
	    device_filter_attach(cgroup, error) < 0)
		return -1;
	return take_fd(&cgroup);
}

bool cgroup_remove(uint32_t number)
{
	scoped_memory char *path = memory_printf(SYSTEM_CGROUPS "/%u", number);

	return rmdir(path) == 0 || errno == ENOENT;
}

int cgroup_write_files(int cgroup, const struct spec *spec, struct error *error)
{
	size_t position = 0;

	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_CGROUP));) {
		scoped_memory char *name = memory_printf("%s", field);
		char *value = name;

		strsep(&value, "=");
		if (file_write_text(cgroup, name, value ?: "", error) < 0)
			return -1;
	}
	return 0;
}

void cgroup_signal(int cgroup, int signal_number)
{
	struct error ignored;

	if (signal_number == SIGKILL) {
		file_write_text(cgroup, "cgroup.kill", "1", &ignored);
		return;
	}

	scoped_memory char *listing = file_read_text(cgroup, "cgroup.procs", 1 << 20, &ignored);
	char *rest = listing;

	for (pid_t pid; rest && (pid = (pid_t)strtol(rest, &rest, 10)) > 0;)
		kill(pid, signal_number);
}

int cgroup_configure(int cgroup, const struct spec *spec, struct error *error)
{
	if (cgroup_write_files(cgroup, spec, error) < 0)
		return -1;
	/* Only a nested engine has a use for these two, so no other zone pays for them. */
	if (spec_find(spec, ALCOVE_SPEC_PRIVILEGED))
		return file_write_text(cgroup, "../cgroup.subtree_control", "+cpuset +io", error) <
				       0
			       ? -1
			       : device_filter_detach(cgroup, error);
	return spec_find(spec, ALCOVE_SPEC_DEVICE) ? device_filter_widen(cgroup, spec, error) : 0;
}

int cgroup_divide(int cgroup, struct error *error)
{
	if (mkdirat(cgroup, LEAF, 0755) < 0)
		return error_from_errno(error, "cannot divide the container's cgroup");
	if (file_write_text(cgroup, LEAF "/cgroup.procs", "0", error) < 0)
		return -1;
	return file_write_text(cgroup, "cgroup.subtree_control", "+cpu +cpuset +io +memory +pids",
			       error);
}

int cgroup_open_of(pid_t pid, struct error *error)
{
	scoped_memory char *listing = memory_printf("/proc/%d/cgroup", pid);
	scoped_memory char *line = file_read_text(AT_FDCWD, listing, MAX_FILE_BYTES, error);

	if (!line)
		return -1;
	const char *name = strchrnul(line, '/');
	scoped_memory char *path =
		memory_printf(SYSTEM_CGROUPS "%.*s", (int)strcspn(name, "\n"), name);

	return open_folder(path, error);
}

uint64_t cgroup_oom_kills(int cgroup)
{
	return read_number(cgroup, "memory.events", "\noom_kill ");
}

struct alcove_usage cgroup_usage(int cgroup)
{
	uint64_t charged = read_number(cgroup, "memory.current", "");
	/* Docker also leaves out the cache that is next to be dropped. */
	uint64_t idle_cache = read_number(cgroup, "memory.stat", "\ninactive_file ");

	return (struct alcove_usage){.memory_bytes = charged - MIN(idle_cache, charged),
				     .memory_limit_bytes = read_number(cgroup, "memory.max", ""),
				     .pids = read_number(cgroup, "pids.current", ""),
				     .cpu_us = read_number(cgroup, "cpu.stat", "usage_usec "),
				     .oom_kills = cgroup_oom_kills(cgroup)};
}
