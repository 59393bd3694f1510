/*
 * The workload of each template's first copy. The pages that this copy touches are filled in for
 * every later one, so it does briefly what most programs do as they start.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool look_around(void)
{
	struct utsname names;
	struct stat status;
	char path[64];

	return uname(&names) == 0 && prctl(PR_GET_NAME, path) == 0 && getcwd(path, sizeof(path)) &&
	       getppid() == 0 && setgid(getgid()) == 0 && setuid(getuid()) == 0 &&
	       stat("/bin/sh", &status) == 0 && access("/etc/ld.so.preload", R_OK) < 0 &&
	       signal(SIGINT, SIG_DFL) != SIG_ERR && !isatty(STDOUT_FILENO);
}

/* As a dynamic linker does. */
static bool map_file(void)
{
	int fd = open("/bin/sh", O_RDONLY);
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	return page != MAP_FAILED && pread(fd, page, 1, 0) == 1 && munmap(page, 1) == 0 &&
	       close(fd) == 0;
}

static bool run_child(void)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL));
	return waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
	return look_around() && map_file() && run_child() && puts("warm") >= 0 ? EXIT_SUCCESS
									       : EXIT_FAILURE;
}
