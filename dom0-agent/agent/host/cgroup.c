#include "agent/host/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cgroup_tree.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/vmm_start.h"

#define CONTROLLERS "+cpu +memory +pids"
#define CPU_PERIOD_US 100000

/*
 * A zone's RAM comes from the pool. These bound what its VMM takes from dom0: buffers, the page
 * cache of its disks and logs, and the page tables that map that RAM.
 */
#define VMM_MEMORY_BYTES (256 * MIB)
#define RAM_BYTES_PER_TABLE_BYTE 256
/* Each disk may have one for a while: the image, the zone's own and the volumes. */
#define VMM_EXTRA_THREADS (16 + 2 + ALCOVE_MAX_VOLUMES)
#define STAND_IN_THREADS 3ULL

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

static int write_number(const char *name, const char *file, uint64_t value, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", name, file);
	scoped_memory char *text = memory_printf("%" PRIu64, value);

	return file_write_text(root_fd, path, text, error);
}

int cgroup_limit_cpus(const char *name, double cpus, struct error *error)
{
	if (*name == '/')
		return 0;

	scoped_memory char *own_path = memory_printf("%s/cpuset.cpus", name),
			   *quota_path = memory_printf("%s/cpu.max", name);
	cpu_set_t own = cpu_list_read(root_fd, own_path);

	/* A quota that it cannot reach would only keep a nohz_full CPU ticking. */
	if (CPU_COUNT(&own) && CPU_COUNT(&own) <= cpus)
		return file_write_text(root_fd, quota_path, "max", error);
	return write_number(name, "cpu.max", (uint64_t)(cpus * CPU_PERIOD_US + 0.5), error);
}

int cgroup_create(const char *name, struct zone_size size, struct error *error)
{
	uint64_t memory_bytes = VMM_MEMORY_BYTES + size.memory_bytes / RAM_BYTES_PER_TABLE_BYTE;
	uint64_t threads = size.vcpus + VMM_EXTRA_THREADS;
	scoped_memory char *bounded = memory_printf("%s%s", name, *name == '/' ? "/.." : "");

	/* An engine's also holds the stand-ins, and what the zone writes to volumes in memory. */
	if (*name == '/') {
		memory_bytes += size.memory_bytes;
		threads += ALCOVE_MAX_PROCESSES * STAND_IN_THREADS;
	}
	if (mkdirat(root_fd, name, 0755) && errno != EEXIST)
		return error_from_errno(error, "cannot make the zone's cgroup");
	if (cgroup_limit_cpus(name, size.vcpus, error) ||
	    write_number(bounded, "memory.max", memory_bytes, error) ||
	    write_number(bounded, "pids.max", threads, error))
		return -1;
	return cgroup_open(name, error);
}

int cgroup_open(const char *name, struct error *error)
{
	int fd = openat(root_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open the zone's cgroup") : fd;
}

int64_t cgroup_cpu_usage_us(const char *name)
{
	static const char key[] = "usage_usec ";
	struct error ignored;
	scoped_memory char *path = memory_printf("%s/cpu.stat", name);
	scoped_memory char *text = file_read_text(root_fd, path, 64 * KIB, &ignored);
	const char *line = text ? strstr(text, key) : NULL;

	return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}

void cgroup_kill(const char *name)
{
	struct error ignored;

	write_number(name, "cgroup.kill", 1, &ignored);
}

int cgroup_remove(const char *name, struct error *error)
{
	return cgroup_tree_remove(root_fd, name, error);
}

cpu_set_t cpu_list_read(int dir, const char *path)
{
	struct error ignored;
	scoped_memory char *text = file_read_text(dir, path, 64 * KIB, &ignored);
	cpu_set_t set;

	CPU_ZERO(&set);
	for (char *rest = text; rest && *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
		unsigned long first = strtoul(rest, &rest, 10),
			      last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &set);
	}
	return set;
}

char *cpu_list_format(const cpu_set_t *set)
{
	char *text = memory_printf("\n");

	for (int cpu = CPU_SETSIZE - 1; cpu >= 0; cpu--) {
		if (!CPU_ISSET(cpu, set))
			continue;

		scoped_memory char *later = text;

		text = memory_printf("%d%s%s", cpu, *later == '\n' ? "" : ",", later);
	}
	return text;
}
