#include "agent/isolation/cache_share.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/isolation/cpu_list.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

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
