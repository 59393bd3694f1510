#include "init/container.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "init/cgroup.h"
#include "init/network.h"
#include "init/storage.h"
#include "init/volumes.h"
#include "lib/scope.h"

#define NEW_NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

int container_prepare(struct container *container, const char *name, struct error *error)
{
	*container = (struct container){.cgroup = cgroup_create(name, error), .main_pidfd = -1};
	return container->cgroup < 0 ? -1 : 0;
}

int container_create(struct container *container, struct spec spec, struct error *error)
{
	container->spec = spec;
	if (storage_mount(error) < 0 || volumes_mount(&spec, error) < 0)
		return -1;
	if (spec_find(&spec, ALCOVE_SPEC_NO_NETWORK) && network_disconnect(error) < 0)
		return -1;
	return cgroup_configure(container->cgroup, &spec, error);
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

/* Once a nested engine has divided the container's cgroup, that can hold no process itself. */
static pid_t fork_beside_main(const struct container *container, struct error *error)
{
	pid_t pid = fork_into(container->cgroup, 0, NULL, error);

	if (pid >= 0 || error->code != EBUSY)
		return pid;
	scoped_fd int cgroup = cgroup_open_of(container->main_pid, error);

	return cgroup < 0 ? -1 : fork_into(cgroup, 0, NULL, error);
}

pid_t container_fork(struct container *container, struct error *error)
{
	if (!container->main_pid)
		return container->main_pid =
			       fork_into(container->cgroup, NEW_NAMESPACES | CLONE_PIDFD,
					 &container->main_pidfd, error);
	scoped_fd int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);

	if (own < 0 || setns(container->main_pidfd, CLONE_NEWPID) < 0)
		return error_from_errno(error, "cannot enter the container");
	pid_t pid = fork_beside_main(container, error);

	if (pid)
		setns(own, CLONE_NEWPID);
	return pid;
}
