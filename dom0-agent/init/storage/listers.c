#include "init/storage/listers.h"

#include <alcove/refresh.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/scope.h"

#define STACK_BYTES 32768

static void list_folder(int tree, const char *path, bool is_again)
{
	struct open_how how = {.flags = O_RDONLY | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS};
	scoped_fd int fd = (int)syscall(SYS_openat2, tree, path, &how, sizeof(how));
	/* The kernel asks for a page at a time, and its records are larger than these. */
	char entries[4096];

	if (is_again)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	while (getdents64(fd, entries, sizeof(entries)) > 0)
		continue;
}

static void *work(void *shared)
{
	int tree = *(const int *)shared;
	struct alcove_notices jobs;

	for (int length = ioctl(tree, ALCOVE_REFRESH_WORK, &jobs); length > 0;
	     length = ioctl(tree, ALCOVE_REFRESH_MORE, &jobs))
		for (const char *at = jobs.bytes; at < jobs.bytes + length; at += strlen(at) + 1)
			list_folder(tree, at + 1, *at == ALCOVE_REFRESH_AGAIN);
	return NULL;
}

/*
 * Many, so that their requests and answers cross in batches. They share one CPU, since on several
 * they would fight for the queue's lock, and with the server for dom0's CPUs.
 */
void listers_start(int tree)
{
	pthread_t threads[ALCOVE_REFRESH_LISTERS];
	pthread_attr_t small;
	cpu_set_t first;
	size_t count = 0;

	(void)signal(SIGCHLD, SIG_IGN);
	if (fork())
		return;
	CPU_ZERO(&first);
	CPU_SET(0, &first);
	sched_setaffinity(0, sizeof(first), &first);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	pthread_attr_setguardsize(&small, 0);
	while (count < ALCOVE_REFRESH_LISTERS &&
	       !pthread_create(&threads[count], &small, work, &tree))
		count++;
	while (count)
		pthread_join(threads[--count], NULL);
	_exit(EXIT_SUCCESS);
}
