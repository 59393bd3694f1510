#include "init/carry_on.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/scope.h"
#include "init/channel.h"
#include "init/container/container.h"
#include "init/identity/identity.h"
#include "init/network.h"
#include "init/process.h"
#include "init/system.h"

static bool is_held;

/* A task that sleeps in the kernel is stopped on its way out, so there is nothing to wait for. */
static int freeze(const struct container *container, const char *value, struct error *error)
{
	return file_write_text(container->cgroup, "cgroup.freeze", value, error);
}

void carry_on_hold(void)
{
	struct alcove_failure outcome = {0};
	struct error error;
	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, &error);

	if (processes_may_freeze())
		error_set(&error, EBUSY,
			  "it is being committed, or its changes applied or discarded");
	else
		is_held = container && !freeze(container, "1", &error);
	if (!is_held)
		memcpy(outcome.text, error.message,
		       strnlen(error.message, sizeof(outcome.text) - 1));
	channel_report(ALCOVE_REPORT_HELD, 0, &outcome, sizeof(outcome));
}

/* Only to a plain file: the workload is frozen, and so is any server of its own. */
static void write_name(const char *path, int flags, const char *prefix, const char *name)
{
	scoped_fd int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | flags);

	dprintf(fd, "%s%s\n", prefix, name);
}

/* The old name still resolves, for the programs that remember it. */
static void rename_host(const struct container *container, const char *name)
{
	pid_t pid = fork();

	if (pid) {
		waitpid(pid, NULL, 0);
		return;
	}
	if (!setns(container->main_pidfd, CLONE_NEWUTS | CLONE_NEWNS) &&
	    !sethostname(name, strlen(name))) {
		write_name("/etc/hostname", O_TRUNC, "", name);
		write_name("/etc/hosts", O_APPEND, "127.0.1.1\t", name);
	}
	_exit(EXIT_SUCCESS);
}

static int become_own(const struct alcove_wake *wake, const struct spec *spec, struct error *error)
{
	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, error);
	const char *name = spec_find(spec, ALCOVE_SPEC_HOSTNAME);

	if (system_wake(wake, error) < 0 ||
	    (identity_is_present() && identity_replace(spec, error) < 0))
		return -1;
	system_catch_up(wake->realtime_ns);
	network_reset_connections();
	channel_report(ALCOVE_REPORT_RESET, 0, NULL, 0);
	if (name && container)
		rename_host(container, name);
	return 0;
}

int carry_on(char *payload, size_t length, struct error *error)
{
	struct alcove_wake wake;
	struct error ignored;

	if (length >= sizeof(wake)) {
		struct spec spec = {.bytes = payload + sizeof(wake),
				    .length = length - sizeof(wake)};

		memcpy(&wake, payload, sizeof(wake));
		if (become_own(&wake, &spec, error) < 0)
			return -1;
	}

	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, &ignored);

	if (is_held && container)
		freeze(container, "0", &ignored);
	is_held = false;
	return 0;
}
