#include "agent/host/cores.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define ALL_CGROUPS CGROUP_FOLDER "/.."
#define RESCTRL "/sys/fs/resctrl"

/* Between choosing what is free and taking it. No other lock is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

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

static cpu_set_t cores_list_free(void)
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

static int cores_take(const char *name, const cpu_set_t *chosen, struct error *error)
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

static void cores_give_back(const char *name)
{
	struct error ignored;
	scoped_fd int cgroup = cgroup_open(name, &ignored);
	cpu_set_t none;

	CPU_ZERO(&none);
	if (!file_write_text(cgroup, "cpuset.cpus.partition", "member", &ignored) &&
	    !write_list(cgroup, "cpuset.cpus.exclusive", &none, &ignored))
		claim_for_parent(&none, &ignored);
}

#define GROUP_PREFIX "alcove-"

struct ways {
	uint64_t all;
	uint64_t ours, others; /* of the groups that are there */
	int fewest;
};

static uint64_t read_hex(int root, const char *path)
{
	struct error ignored;
	scoped_memory char *text = file_read_text(root, path, KIB, &ignored);

	return text ? strtoull(text, NULL, 16) : 0;
}

bool cache_share_is_possible(int root)
{
	return read_hex(root, "info/L3/cbm_mask");
}

/* "0=fff;1=fff", with one mask for each cache. Empty if the folder is no group. */
static char *read_masks(int root, const char *group)
{
	scoped_memory char *path = memory_printf("%s/schemata", group);
	struct error ignored;
	scoped_memory char *text = file_read_text(root, path, 64 * KIB, &ignored);
	const char *line = text ? strstr(text, "L3:") : NULL;

	line = line ? line + strlen("L3:") : "";
	return memory_printf("%.*s", (int)strcspn(line, "\n"), line);
}

static struct ways survey(int root)
{
	struct error ignored;
	scoped_memory char *fewest = file_read_text(root, "info/L3/min_cbm_bits", KIB, &ignored);
	struct ways ways = {.all = read_hex(root, "info/L3/cbm_mask"),
			    .fewest = MAX((int)strtol(fewest ?: "", NULL, 10), 1)};
	DIR *groups = fdopendir(openat(root, ".", O_RDONLY | O_CLOEXEC));

	for (const struct dirent *entry; groups && (entry = readdir(groups));) {
		scoped_memory char *masks = read_masks(root, entry->d_name);
		bool is_ours = !strncmp(entry->d_name, GROUP_PREFIX, strlen(GROUP_PREFIX));

		for (char *rest = masks; *entry->d_name != '.' && (rest = strchr(rest, '='));)
			*(is_ours ? &ways.ours : &ways.others) |= strtoull(rest + 1, &rest, 16);
	}
	if (groups)
		closedir(groups);
	return ways;
}

static uint64_t ways_above(uint64_t all, uint64_t taken)
{
	return taken ? all & ~(UINT64_MAX >> __builtin_clzll(taken)) : all;
}

static int write_mask(int root, const char *group, uint64_t mask, struct error *error)
{
	scoped_memory char *caches = read_masks(root, "."), *line = memory_printf("L3:"),
			   *path = memory_printf("%s/schemata", group);
	char *rest = caches;

	for (const char *cache; (cache = strsep(&rest, ";"));) {
		scoped_memory char *before = line;

		line = memory_printf("%s%ld=%" PRIx64 "%s", before, strtol(cache, NULL, 10), mask,
				     rest ? ";" : "\n");
	}
	return file_write_text(root, path, line, error);
}

static uint64_t find_room(const struct ways *ways, int count)
{
	for (uint64_t mask = (1ULL << count) - 1; mask && !(mask & ~ways->all); mask <<= 1)
		if (!(mask & (ways->ours | ways->others)) &&
		    __builtin_popcountll(ways_above(ways->all, mask | ways->ours)) >= ways->fewest)
			return mask;
	return 0;
}

int cache_share_take(int root, const char *name, const cpu_set_t *cores, int host_cpus,
		     struct error *error)
{
	struct ways ways = survey(root);
	int count = MAX(__builtin_popcountll(ways.all) * CPU_COUNT(cores) / host_cpus, ways.fewest);
	uint64_t mask = find_room(&ways, count);
	scoped_memory char *group = memory_printf(GROUP_PREFIX "%s", name),
			   *cpus = cpu_list_format(cores);
	scoped_memory char *members = memory_printf("%s/cpus_list", group);

	if (!mask)
		return error_set(
			error, ENOMEM,
			"the host is full: its cache has no %d ways in a row that no resctrl group has",
			count);
	if (mkdirat(root, group, 0755))
		return error_from_errno(error, "cannot make a resctrl group");
	if (write_mask(root, ".", ways_above(ways.all, mask | ways.ours), error) ||
	    write_mask(root, group, mask, error))
		return -1;
	return file_write_text(root, members, cpus, error);
}

void cache_share_give_back(int root, const char *name)
{
	scoped_memory char *group = memory_printf(GROUP_PREFIX "%s", name);
	struct error ignored;

	if (unlinkat(root, group, AT_REMOVEDIR))
		return;

	struct ways ways = survey(root);

	write_mask(root, ".", ways_above(ways.all, ways.ours), &ignored);
}

static int grant(const char *id, uint32_t vcpus, struct error *error)
{
	if (access(RESCTRL "/info", F_OK))
		mount("resctrl", RESCTRL, "resctrl", 0, NULL);

	scoped_fd int resctrl = open(RESCTRL, O_PATH | O_CLOEXEC),
		      cpus = open("/sys/devices/system/cpu", O_PATH | O_CLOEXEC);
	bool has_cache = cache_share_is_possible(resctrl);
	cpu_set_t free_cpus = cores_list_free(), chosen;

	if (!has_cache && !host.settings.accepts_shared_cache)
		return error_set(
			error, ENOTSUP,
			"this CPU cannot partition its cache; to accept cores alone, set dedicated_without_cache in " SETTINGS_PATH);
	if (cores_choose(cpus, &free_cpus, vcpus, &chosen, error))
		return -1;
	if (cores_take(id, &chosen, error) || cgroup_limit_cpus(id, vcpus, error))
		return error_wrap(error, "cannot give the zone cores of its own");
	return has_cache ? cache_share_take(resctrl, id, &chosen,
					    (int)sysconf(_SC_NPROCESSORS_ONLN), error)
			 : 0;
}

int dedicated_grant(const char *id, uint32_t vcpus, struct error *error)
{
	pthread_mutex_lock(&lock);

	int result = grant(id, vcpus, error);

	pthread_mutex_unlock(&lock);
	return result;
}

void dedicated_withdraw(const char *id)
{
	scoped_fd int resctrl = open(RESCTRL, O_PATH | O_CLOEXEC);

	pthread_mutex_lock(&lock);
	cache_share_give_back(resctrl, id);
	cores_give_back(id);
	pthread_mutex_unlock(&lock);
}
