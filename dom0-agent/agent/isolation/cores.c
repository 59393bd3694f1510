#include "agent/isolation/cores.h"

#include <fcntl.h>
#include <string.h>

#include "agent/cgroup.h"
#include "agent/isolation/cpu_list.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define ALL_CGROUPS CGROUP_FOLDER "/.."

int cores_choose(int cpus, const cpu_set_t *free_cpus, uint32_t threads, cpu_set_t *chosen,
		 struct error *error)
{
	CPU_ZERO(chosen);
	for (int cpu = CPU_SETSIZE - 1; cpu > 0 && CPU_COUNT(chosen) < (int)threads; cpu--) {
		if (!CPU_ISSET(cpu, free_cpus))
			continue;

		scoped_memory char *path =
			memory_printf("cpu%d/topology/thread_siblings_list", cpu);
		cpu_set_t core = cpu_list_read(cpus, path), usable;

		CPU_AND(&usable, &core, free_cpus);
		if (CPU_EQUAL(&usable, &core) && !CPU_ISSET(0, &core))
			CPU_OR(chosen, chosen, &core);
	}
	if (CPU_COUNT(chosen) < (int)threads)
		return error_set(
			error, ENOMEM,
			"the host is full: the zone needs %u CPUs to itself, and %d can be spared; lower --cpus, or stop a dedicated zone",
			threads, CPU_COUNT(chosen));
	return 0;
}

cpu_set_t cores_list_free(void)
{
	return cpu_list_read(AT_FDCWD, ALL_CGROUPS "/cpuset.cpus.effective");
}

static int write_list(int dir, const char *path, const cpu_set_t *set, struct error *error)
{
	scoped_memory char *text = cpu_list_format(set);

	return file_write_text(dir, path, text, error);
}

/* A partition's parent must lay claim to all that its children have. */
static int claim_for_parent(const cpu_set_t *more, struct error *error)
{
	cpu_set_t claimed = cpu_list_read(AT_FDCWD, CGROUP_FOLDER "/cpuset.cpus.exclusive"),
		  free_cpus = cores_list_free();

	CPU_AND(&free_cpus, &free_cpus, &claimed);
	CPU_XOR(&claimed, &claimed, &free_cpus);
	CPU_OR(&claimed, &claimed, more);
	return write_list(AT_FDCWD, CGROUP_FOLDER "/cpuset.cpus.exclusive", &claimed, error);
}

int cores_take(const char *name, const cpu_set_t *chosen, struct error *error)
{
	scoped_fd int cgroup = cgroup_open(name, error);

	if (cgroup < 0 ||
	    file_write_text(AT_FDCWD, ALL_CGROUPS "/cgroup.subtree_control", "+cpuset", error) ||
	    file_write_text(AT_FDCWD, CGROUP_FOLDER "/cgroup.subtree_control", "+cpuset", error) ||
	    claim_for_parent(chosen, error) || write_list(cgroup, "cpuset.cpus", chosen, error) ||
	    write_list(cgroup, "cpuset.cpus.exclusive", chosen, error) ||
	    file_write_text(cgroup, "cpuset.cpus.partition", "root", error))
		return -1;

	/* The kernel takes the write even if it cannot honour it. */
	scoped_memory char *state = file_read_text(cgroup, "cpuset.cpus.partition", KIB, error);

	if (state && strcmp(state, "root\n") != 0)
		return error_set(error, EBUSY, "dom0's kernel says: %.*s",
				 (int)strcspn(state, "\n"), state);
	return state ? 0 : -1;
}

void cores_give_back(const char *name)
{
	struct error ignored;
	scoped_fd int cgroup = cgroup_open(name, &ignored);
	cpu_set_t none;

	CPU_ZERO(&none);
	if (!file_write_text(cgroup, "cpuset.cpus.partition", "member", &ignored) &&
	    !write_list(cgroup, "cpuset.cpus.exclusive", &none, &ignored))
		claim_for_parent(&none, &ignored);
}
