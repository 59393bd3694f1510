#include "base/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define LISTEN_BACKLOG 512

/*
 * In the child of what may be a threaded process, so only system calls. The helper gets none of the
 * agent's standard streams: it would keep them open, and could write to them.
 */
static _Noreturn void become_helper(const struct spawn *spawn, int program)
{
	int *fds = spawn->fds, count = spawn->fd_count;

	fds[STDIN_FILENO] = fds[STDOUT_FILENO] = fds[STDERR_FILENO] =
		open("/dev/null", O_RDWR | O_CLOEXEC);
	program = fcntl(program, F_DUPFD_CLOEXEC, count);
	for (int i = 0; i < count; i++)
		if (fds[i] >= 0 && (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count)) < 0)
			_exit(EXIT_FAILURE);
	for (int i = 0; i < count; i++)
		if (fds[i] < 0)
			close(i);
		else
			dup2(fds[i], i);
	close_range((unsigned int)count, ~0U, CLOSE_RANGE_CLOEXEC);
	/* A socket's peer is whoever last called this, which is how the helper is found again. */
	if (spawn->listener)
		listen(spawn->listener, LISTEN_BACKLOG);
	setsid();
	fexecve(program, (char *[]){(char *)spawn->name, NULL}, (char *[]){NULL});
	_exit(EXIT_FAILURE);
}

/* Starting inside the cgroup avoids a migration, which waits for every CPU. */
pid_t spawn_helper(const struct spawn *spawn, int *pidfd, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", spawn->folder, spawn->name);
	scoped_fd int program = open(path, O_RDONLY | O_CLOEXEC);
	struct clone_args arguments = {
		.flags = CLONE_PIDFD | CLONE_CLEAR_SIGHAND,
		.pidfd = (uintptr_t)pidfd,
		.exit_signal = SIGCHLD,
	};

	if (program < 0)
		return error_from_errno(error, "cannot open %s", path);
	if (spawn->cgroup_fd >= 0) {
		arguments.flags |= CLONE_INTO_CGROUP;
		arguments.cgroup = (uint64_t)spawn->cgroup_fd;
	}
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid == 0)
		become_helper(spawn, program);
	return pid < 0 ? error_from_errno(error, "cannot start %s", spawn->name) : pid;
}

struct sockaddr_un spawn_socket_address(int folder_fd, const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", folder_fd,
		       name);
	return address;
}

int spawn_listen(int folder_fd, const char *name, struct error *error)
{
	struct sockaddr_un address = spawn_socket_address(folder_fd, name);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	unlinkat(folder_fd, name, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, LISTEN_BACKLOG) < 0)
		return error_from_errno(error, "cannot make the socket %s", name);
	return take_fd(&fd);
}

int spawn_memory_file(const void *bytes, size_t length, struct error *error)
{
	scoped_fd int fd = memfd_create("alcove", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || file_write_fd(fd, bytes, length) < 0)
		return error_from_errno(error, "cannot make a memory file");
	return take_fd(&fd);
}
