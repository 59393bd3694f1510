#include "base/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define LISTEN_BACKLOG 512
/* The dynamic linker may save every register on it. */
#define CHILD_STACK_BYTES (32 << 10)

/* In the child, which has none of its parent's other threads: only system calls from here on. */
static int arrange_descriptors(int *fds, int count)
{
	/* By way of higher numbers, so that none is overwritten before it has been copied. */
	for (int i = 0; i < count; i++) {
		if (fds[i] < 0 && i > STDERR_FILENO)
			continue;
		if (fds[i] < 0)
			fds[i] = open("/dev/null", O_RDWR | O_CLOEXEC);
		if (fds[i] < 0 || (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count)) < 0)
			return -1;
	}
	for (int i = 0; i < count; i++)
		if (fds[i] < 0)
			close(i);
		else
			dup2(fds[i], i);
	close_range((unsigned int)count, ~0U, CLOSE_RANGE_CLOEXEC);
	return 0;
}

/* The child borrows our memory until its exec, which spares a copy of the page tables. */
struct child {
	const struct spawn *spawn;
	int *fds;
	int count;
	volatile int failure;
};

static _Noreturn void become(struct child *child)
{
	const struct spawn *spawn = child->spawn;
	char *const name[] = {basename(spawn->path), NULL};
	sigset_t none;

	sigemptyset(&none);
	if (spawn->is_daemon)
		setsid();
	else
		sigprocmask(SIG_SETMASK, spawn->blocked ?: &none, NULL);
	if (spawn->parting_signal)
		prctl(PR_SET_PDEATHSIG, spawn->parting_signal);
	if (!arrange_descriptors(child->fds, child->count)) {
		/* A socket's peer is whoever last called this: so a helper is found again. */
		if (spawn->listener)
			listen(spawn->listener, LISTEN_BACKLOG);
		(strchr(spawn->path, '/') ? execve : execvpe)(spawn->path, spawn->arguments ?: name,
							      spawn->environment ?: &name[1]);
	}
	child->failure = errno;
	_exit(EXIT_FAILURE);
}

/*
 * Starting inside the cgroup avoids a migration, which waits for every CPU. The C library has no
 * clone3(), and a child with a stack of its own could not return from syscall().
 */
static pid_t start_in_cgroup(struct child *child)
{
	_Alignas(16) char stack[CHILD_STACK_BYTES];
	struct clone_args arguments = {
		.flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP | CLONE_CLEAR_SIGHAND,
		.exit_signal = SIGCHLD,
		.stack = (uintptr_t)stack,
		.stack_size = sizeof(stack),
		.cgroup = (uint64_t)child->spawn->cgroup_fd,
	};
	long result = SYS_clone3;

	asm volatile("syscall; test %%eax, %%eax; jnz 1f; mov %%rbx, %%rdi; call *%%rdx; 1:"
		     : "+a"(result)
		     : "D"(&arguments), "S"(sizeof(arguments)), "d"(become), "b"(child)
		     : "rcx", "r11", "memory");
	if (result < 0)
		errno = (int)-result;
	return (pid_t)MAX(result, -1);
}

/* Not clone3, which the filters of container engines refuse. */
static pid_t start_here(struct child *child)
{
	pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!pid)
		become(child); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid;
}

pid_t spawn_start(const struct spawn *spawn, int *pidfd, struct error *error)
{
	int count = MAX(spawn->fd_count, STDERR_FILENO + 1);
	scoped_memory int *fds = memory_zeroed((size_t)count * sizeof(int));
	struct child child = {spawn, fds, count, 0};

	for (int i = 0; i < count; i++)
		fds[i] = i < spawn->fd_count ? spawn->fds[i] : -1;

	pid_t pid = (spawn->cgroup_fd > 0 ? start_in_cgroup : start_here)(&child);

	if (pid > 0 && !child.failure && pidfd && (*pidfd = pidfd_open(pid, 0)) < 0)
		child.failure = errno;
	if (child.failure) {
		kill(pid, SIGKILL);
		(void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
		errno = child.failure;
	}
	return pid < 0 || child.failure ? error_from_errno(error, "cannot run %s", spawn->path)
					: pid;
}

int spawn_run(const struct spawn *spawn, int client_fd, int timeout_ms, struct error *error)
{
	scoped_fd int pidfd = -1;
	bool is_watched = client_fd >= 0 || timeout_ms >= 0;
	pid_t pid = spawn_start(spawn, is_watched ? &pidfd : NULL, error);
	struct pollfd wanted[] = {{.fd = pidfd, .events = POLLIN}, {.fd = client_fd}};
	int status;

	if (pid < 0)
		return -1;

	long ready = is_watched ? TEMP_FAILURE_RETRY(poll(wanted, 2, timeout_ms)) : -1;

	if (ready >= 0 && !wanted[0].revents)
		kill(pid, SIGKILL);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_from_errno(error, "cannot wait for %s", spawn->path);
	if (!ready)
		return error_set(error, ETIMEDOUT, "it ran past its timeout of %d s",
				 timeout_ms / 1000);
	return status;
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

	if (fd < 0 || file_write_fd(fd, bytes, length) < 0 || lseek(fd, 0, SEEK_SET))
		return error_from_errno(error, "cannot make a memory file");
	return take_fd(&fd);
}
