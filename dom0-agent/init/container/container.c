#include "init/container/container.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/container/cgroup.h"
#include "init/identity/identity.h"
#include "init/network.h"
#include "init/storage/rootfs.h"
#include "init/storage/run_folder.h"
#include "init/storage/stage.h"
#include "init/storage/storage.h"
#include "init/system.h"
#include "init/trust/trust.h"

#define NEW_NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

static const struct {
	int flag;
	const char *own;
} joinable[] = {
	{CLONE_NEWPID, "/proc/self/ns/pid"},
	{CLONE_NEWIPC, "/proc/self/ns/ipc"},
	{CLONE_NEWUTS, "/proc/self/ns/uts"},
};

static LIST_HEAD(, container) containers;
static int first_cgroup = -1;

int containers_prepare(struct error *error)
{
	first_cgroup = cgroup_create(ALCOVE_MAIN_PROCESS, error);
	return first_cgroup < 0 ? -1 : 0;
}

static int mount_root(const struct spec *spec, struct error *error)
{
	const char *layer = NULL;

	if (storage_mount_disks(error) < 0 ||
	    trust_make_layer(spec, STORAGE_IMAGE, &layer, error) < 0)
		return -1;
	return storage_mount_root(layer, error);
}

static int prepare_first(struct container *container, struct error *error)
{
	const struct spec *spec = &container->spec;

	container->cgroup = first_cgroup;
	if (rootfs_shows_whole_zone(spec))
		system_measure_pressure(true);
	if (!spec_find(spec, ALCOVE_SPEC_ROOT) && mount_root(spec, error) < 0)
		return -1;
	return spec_find(spec, ALCOVE_SPEC_NO_NETWORK) ? network_disconnect(error) : 0;
}

static int prepare_later(struct container *container, struct error *error)
{
	container->cgroup = cgroup_create(container->number, error);
	if (container->cgroup < 0 || identity_share(error) < 0)
		return -1;
	return run_folder_renew_mount(error);
}

struct container *container_create(uint32_t number, struct spec spec, struct error *error)
{
	struct container *container = memory_zeroed(sizeof(*container));

	*container = (struct container){.number = number, .spec = spec, .main_pidfd = -1};
	LIST_INSERT_HEAD(&containers, container, link);
	if ((number == ALCOVE_MAIN_PROCESS ? prepare_first : prepare_later)(container, error) ==
		    0 &&
	    stage_add(&spec, error) == 0 && cgroup_configure(container->cgroup, &spec, error) == 0)
		return container;
	container_destroy(container);
	return NULL;
}

struct container *container_find(uint32_t number, struct error *error)
{
	struct container *container;

	LIST_FOREACH(container, &containers, link)
		if (container->number == number && !container->has_ended)
			return container;
	error_set(error, ESRCH, "container not running");
	return NULL;
}

/* A cgroup may take a moment to empty, so those of earlier containers get another try. */
static void free_ended(void)
{
	struct container *next;

	for (struct container *each = LIST_FIRST(&containers); each; each = next) {
		next = LIST_NEXT(each, link);
		if (!each->has_ended || !cgroup_remove(each->number))
			continue;
		LIST_REMOVE(each, link);
		free(each);
	}
}

void container_destroy(struct container *container)
{
	/* The zone ends with that one. */
	if (container->number == ALCOVE_MAIN_PROCESS)
		return;
	spec_free(&container->spec);
	scope_close(&container->cgroup);
	scope_close(&container->main_pidfd);
	container->has_ended = true;
	free_ended();
}

static pid_t fork_into(int cgroup, uint64_t flags, int *pidfd, struct error *error)
{
	struct clone_args arguments = {.flags = flags | CLONE_INTO_CGROUP,
				       .pidfd = (uintptr_t)pidfd,
				       .exit_signal = SIGCHLD,
				       .cgroup = (uint64_t)cgroup};
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	return pid < 0 ? error_from_errno(error, "cannot make a process") : pid;
}

/* Once the container's cgroup is divided, it can hold no process itself. */
static pid_t fork_beside_main(const struct container *container, struct error *error)
{
	pid_t pid = fork_into(container->cgroup, 0, NULL, error);

	if (pid >= 0 || error->code != EBUSY)
		return pid;
	scoped_fd int cgroup = cgroup_open_of(container->main_pid, error);

	return cgroup < 0 ? -1 : fork_into(cgroup, 0, NULL, error);
}

/* Makes init enter the namespaces that the spec joins, and adds their flags to joined. */
static int enter_joined(const struct spec *spec, int *joined, struct error *error)
{
	size_t position = 0;

	for (const char *value; (value = spec_next_of(spec, &position, ALCOVE_SPEC_JOIN));) {
		char *rest;
		int flag = (int)strtol(value, &rest, 10);
		const struct container *other = container_find(strtoul(rest, NULL, 10), error);

		if (!other || setns(other->main_pidfd, flag) < 0)
			return error_set(error, ESRCH, "the container that it joins has ended");
		*joined |= flag;
	}
	return 0;
}

static pid_t fork_main(struct container *container, struct error *error)
{
	int own[ARRAY_LENGTH(joinable)], joined = 0;
	bool joins = spec_find(&container->spec, ALCOVE_SPEC_JOIN);
	pid_t pid = -1;

	for (size_t i = 0; i < ARRAY_LENGTH(joinable); i++)
		own[i] = joins ? open(joinable[i].own, O_RDONLY | O_CLOEXEC) : -1;
	if (enter_joined(&container->spec, &joined, error) == 0)
		pid = fork_into(container->cgroup, (NEW_NAMESPACES & ~joined) | CLONE_PIDFD,
				&container->main_pidfd, error);
	for (size_t i = 0; i < ARRAY_LENGTH(joinable); i++) {
		if (pid && (joined & joinable[i].flag))
			setns(own[i], joinable[i].flag);
		scope_close(&own[i]);
	}
	return container->main_pid = pid;
}

pid_t container_fork(struct container *container, struct error *error)
{
	if (!container->main_pid)
		return fork_main(container, error);

	scoped_fd int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);

	if (own < 0 || setns(container->main_pidfd, CLONE_NEWPID) < 0)
		return error_from_errno(error, "cannot enter the container");

	pid_t pid = fork_beside_main(container, error);

	if (pid)
		setns(own, CLONE_NEWPID);
	return pid;
}
