#include "init/storage/served.h"

#include <alcove/init.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/pidfd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/review/follow.h"
#include "init/review/layers.h"
#include "init/storage/mounting.h"
#include "init/storage/refresher.h"

/* The zone would go on with stale files. */
static void mourn(void *owner, uint32_t events)
{
	(void)owner;
	(void)events;
	errx(EXIT_FAILURE, "a host directory's refresher has ended");
}

static _Noreturn void become_refresher(const char *path, bool is_overlaid)
{
	struct error error;

	layers_close_others();
	if (!file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "-1000", &error))
		refresher_run(path, is_overlaid ? &follow_host : NULL, &error);
	errx(EXIT_FAILURE, "%s", error.message);
}

/* Ahead of the workload, since all that the zone is sent waits for it. */
int served_refresh(const char *tag, bool is_overlaid, struct error *error)
{
	scoped_memory char *path = memory_printf(MOUNTING_STAGE "/%s", tag);
	pid_t pid = fork();

	if (!pid)
		become_refresher(path, is_overlaid);

	int pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);

	if (pidfd < 0)
		return error_from_errno(error, "cannot start a process for %s", path);
	watch_set(pidfd, EPOLLIN, mourn, NULL);
	sched_setscheduler(pid, SCHED_FIFO | SCHED_RESET_ON_FORK,
			   &(struct sched_param){.sched_priority = 1});
	return 0;
}

/* Only a root may have programs that are set-id. */
int served_mount(const char *tag, bool is_overlaid, struct error *error)
{
	scoped_memory char *path = memory_printf(MOUNTING_STAGE "/%s", tag);
	unsigned long flags =
		MS_NODEV | (is_overlaid || strcmp(tag, ALCOVE_ROOTS_TAG) ? MS_NOSUID : 0);

	if (faccessat(AT_FDCWD, path, F_OK, 0) == 0)
		return 0;
	if (mounting_add_from(tag, "virtiofs", path, flags, NULL, error) == 0)
		return is_overlaid ? 0 : served_refresh(tag, false, error);
	rmdir(path);
	return -1;
}
