#include "agent/isolation/dedicated.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mount.h>

#include "agent/cgroup.h"
#include "agent/host.h"
#include "agent/isolation/cache_share.h"
#include "agent/isolation/cores.h"
#include "base/scope.h"

#define RESCTRL "/sys/fs/resctrl"

/* Between choosing what is free and taking it. No other lock is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool dedicated_is_wanted(const cJSON *config)
{
	return !strcmp(json_string(config, "isolation", ""), "dedicated");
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
