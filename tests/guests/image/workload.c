/* The workload of "alcove host selftest": uses a zone's memory, disk, timer and streams. */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES (1 << 20)

/* Aligned for O_DIRECT, which makes the bytes cross to dom0 and back. */
static _Alignas(4096) char written[BYTES], read_back[BYTES];

static bool disk_keeps_bytes(void)
{
	int fd = open("/scratch", O_RDWR | O_CREAT | O_DIRECT, 0600);

	return fd >= 0 && getrandom(written, BYTES, 0) == BYTES &&
	       write(fd, written, BYTES) == BYTES && fsync(fd) == 0 &&
	       pread(fd, read_back, BYTES, 0) == BYTES && !memcmp(written, read_back, BYTES);
}

static bool child_wakes(void)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(usleep(10000));
	return waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
	struct utsname names;

	if (uname(&names) || !strstr(names.release, "-alcove"))
		errx(1, "this is not a zone's kernel");
	if (!disk_keeps_bytes())
		errx(1, "the disk did not keep what was written");
	if (!child_wakes())
		errx(1, "a child did not sleep and end");
	puts("done");
	return 0;
}
