#include "share/id_map.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

static void add_range(char *text, uint32_t from, uint32_t to, uint32_t count)
{
	size_t used = strlen(text);

	if (count)
		(void)snprintf(text + used, ID_MAP_BYTES - used, "%u %u %u\n", from, to, count);
}

void id_map_format(struct id_swap swap, char text[ID_MAP_BYTES])
{
	uint32_t low = MIN(swap.one, swap.other), high = MAX(swap.one, swap.other);

	text[0] = '\0';
	add_range(text, 0, 0, low);
	add_range(text, low, high, 1);
	if (low != high) {
		add_range(text, low + 1, low + 1, high - low - 1);
		add_range(text, high, low, 1);
	}
	/* UINT32_MAX itself is no id. */
	add_range(text, high + 1, high + 1, UINT32_MAX - high - 1);
}

static int write_map(pid_t pid, const char *name, struct id_swap swap, struct error *error)
{
	scoped_memory char *path = memory_printf("/proc/%d/%s", pid, name);
	char text[ID_MAP_BYTES];

	id_map_format(swap, text);
	return file_write_text(AT_FDCWD, path, text, error);
}

static int open_mapped(pid_t pid, struct id_swap uids, struct id_swap gids, struct error *error)
{
	scoped_memory char *path = memory_printf("/proc/%d/ns/user", pid);

	if (write_map(pid, "uid_map", uids, error) || write_map(pid, "gid_map", gids, error))
		return -1;

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

/* Only a process can bring a namespace into being, and only one outside it may map every id. */
int id_map_open(struct id_swap uids, struct id_swap gids, struct error *error)
{
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, 0);

	if (pid < 0)
		return error_from_errno(error, "cannot make a user namespace");
	if (pid == 0)
		for (;;)
			pause();

	int fd = open_mapped(pid, uids, gids, error);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return fd;
}
