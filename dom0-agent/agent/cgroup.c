#include "agent/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/units.h"

#define CONTROLLERS "+cpu +memory +pids"
#define CPU_PERIOD_US 100000
#define EMPTYING_TIMEOUT_MS 10000

/*
 * A zone's RAM comes from the pool. These bound what its VMM takes from dom0: buffers, the page
 * cache of its disks and logs, and the page tables that map that RAM.
 */
#define VMM_MEMORY_BYTES (256 * MIB)
#define RAM_BYTES_PER_TABLE_BYTE 256
#define VMM_EXTRA_THREADS 16

static int root_fd = -1;

int cgroup_prepare_host(struct error *error)
{
	if (file_write_text(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", CONTROLLERS, error))
		return error_wrap(error, "dom0 needs cgroup v2 at /sys/fs/cgroup");
	if (!mkdir(CGROUP_FOLDER, 0755) || errno == EEXIST)
		root_fd = open(CGROUP_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return error_from_errno(error, "cannot make " CGROUP_FOLDER);
	return file_write_text(root_fd, "cgroup.subtree_control", CONTROLLERS, error);
}

static int write_number(const char *id, const char *file, uint64_t value, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", id, file);
	scoped_memory char *text = memory_printf("%" PRIu64, value);

	return file_write_text(root_fd, path, text, error);
}

int cgroup_limit_cpus(const char *id, double cpus, struct error *error)
{
	return write_number(id, "cpu.max", (uint64_t)(cpus * CPU_PERIOD_US + 0.5), error);
}

int cgroup_create(const char *id, struct zone_size size, struct error *error)
{
	uint64_t memory_bytes = VMM_MEMORY_BYTES + size.memory_bytes / RAM_BYTES_PER_TABLE_BYTE;

	if (mkdirat(root_fd, id, 0755) && errno != EEXIST)
		return error_from_errno(error, "cannot make the zone's cgroup");
	if (cgroup_limit_cpus(id, size.vcpus, error) ||
	    write_number(id, "memory.max", memory_bytes, error) ||
	    write_number(id, "pids.max", size.vcpus + VMM_EXTRA_THREADS, error))
		return -1;
	return cgroup_open(id, error);
}

int cgroup_open(const char *id, struct error *error)
{
	int fd = openat(root_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open the zone's cgroup") : fd;
}

int64_t cgroup_cpu_usage_us(const char *id)
{
	static const char key[] = "usage_usec ";
	struct error ignored;
	scoped_memory char *path = memory_printf("%s/cpu.stat", id);
	scoped_memory char *text = file_read_text(root_fd, path, 64 * KIB, &ignored);
	const char *line = text ? strstr(text, key) : NULL;

	return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}

static void await_empty(const char *id)
{
	scoped_memory char *path = memory_printf("%s/cgroup.events", id);
	scoped_fd int fd = openat(root_fd, path, O_RDONLY | O_CLOEXEC);
	struct pollfd change = {.fd = fd, .events = POLLPRI};
	char text[64] = "";

	while (pread(fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1"))
		if (poll(&change, 1, EMPTYING_TIMEOUT_MS) <= 0)
			return;
}

int cgroup_remove(const char *id, struct error *error)
{
	if (!unlinkat(root_fd, id, AT_REMOVEDIR) || errno == ENOENT)
		return 0;
	if (write_number(id, "cgroup.kill", 1, error))
		return -1;
	await_empty(id);
	if (unlinkat(root_fd, id, AT_REMOVEDIR))
		return error_from_errno(error, "cannot remove the cgroup %s", id);
	return 0;
}
