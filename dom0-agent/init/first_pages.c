#include "init/first_pages.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

#include "base/array.h"
#include "base/scope.h"
#include "init/container/command.h"
#include "init/storage/storage.h"

/* Every start maps them all, and a working set has 16 MiB at most. */
#define MAX_BYTES (6 << 20)
#define MAX_FILE_BYTES (4 << 20)
#define MAX_FILES 16
#define REHEARSED_READ_BYTES (512 << 10)
/* Linux cuts a request to read ahead down to the file system's window, which is at least this. */
#define READ_AHEAD_STEP_BYTES (128 << 10)

static const char *const usual_files[] = {"/etc/passwd", "/etc/group", "/bin/sh"};
static const char *const usual_libraries[] = {
	"/etc/ld.so.cache",	    "/lib64/ld-linux-x86-64.so.2",
	"/lib/ld-musl-x86_64.so.1", "/lib/x86_64-linux-gnu/libc.so.6",
	"/lib64/libc.so.6",	    "/lib/libc.so.6",
};

static int own_program = -1;

static struct {
	ino_t inodes[MAX_FILES];
	size_t count, bytes;
} mapped;

static bool is_new(const struct stat *file)
{
	for (size_t i = 0; i < mapped.count; i++)
		if (mapped.inodes[i] == file->st_ino)
			return false;
	return S_ISREG(file->st_mode) && mapped.count < MAX_FILES;
}

/* Reading each page shows the hypervisor that it is used. A damaged one raises no SIGBUS. */
static int map_file(const char *path, char *const *unused)
{
	struct stat file;

	(void)unused;
	if (stat(path, &file) < 0)
		return -1;
	if (!is_new(&file))
		return 0;

	size_t bytes = MIN((size_t)MIN(file.st_size, MAX_FILE_BYTES), MAX_BYTES - mapped.bytes);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *pages = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);

	if (pages == MAP_FAILED || madvise(pages, bytes, MADV_POPULATE_READ) < 0)
		return 0;
	mapped.inodes[mapped.count++] = file.st_ino;
	mapped.bytes += bytes;
	for (size_t at = 0; at < bytes; at += (size_t)getpagesize())
		(void)*(volatile char *)&pages[at];
	return 0;
}

static void take_program(const struct spec *spec, executor *take)
{
	for (size_t i = 0; i < ARRAY_LENGTH(usual_libraries); i++)
		take(usual_libraries[i], NULL);
	command_find(spec, take);
}

static void map_all(const struct spec *spec)
{
	for (size_t i = 0; i < ARRAY_LENGTH(usual_files); i++)
		map_file(usual_files[i], NULL);
	take_program(spec, map_file);
}

static int ask_for_file(const char *path, char *const *unused)
{
	struct stat file;

	(void)unused;
	if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return -1;

	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);

	for (off_t at = 0; at < MIN(file.st_size, MAX_FILE_BYTES); at += READ_AHEAD_STEP_BYTES)
		posix_fadvise(fd, at, READ_AHEAD_STEP_BYTES, POSIX_FADV_WILLNEED);
	return 0;
}

void first_pages_read_ahead(const struct spec *spec)
{
	take_program(spec, ask_for_file);
}

int first_pages_prepare(const struct spec *spec, struct error *error)
{
	if (storage_mount_image(error) < 0)
		return -1;

	pid_t reader = fork();

	if (reader)
		return waitpid(reader, NULL, 0) == reader
			       ? 0
			       : error_from_errno(error, "cannot read the image");
	if (!chroot(STORAGE_IMAGE) && !chdir("/")) {
		command_set_environment(spec, spec, "/");
		map_all(spec);
	}
	_exit(EXIT_SUCCESS);
}

/* Nothing of the image's is run, and in its root any path could lead to a file of its own. */
void first_pages_open_stand_in(void)
{
	own_program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
}

int first_pages_rehearse(const struct spec *spec, struct error *error)
{
	map_all(spec);
	fexecve(own_program, (char *[]){FIRST_PAGES_STAND_IN, NULL}, environ);
	error_from_errno(error, "cannot rehearse");
	return ALCOVE_CODE_FAILED;
}

static bool look_around(void)
{
	struct utsname names;
	char path[64];

	return uname(&names) == 0 && prctl(PR_GET_NAME, path) == 0 && getcwd(path, sizeof(path)) &&
	       setgid(getgid()) == 0 && setuid(getuid()) == 0 &&
	       signal(SIGINT, SIG_DFL) != SIG_ERR && !isatty(STDOUT_FILENO);
}

/* As a dynamic linker does, here through a file server, if the rehearsal has one. */
static bool load_library(void)
{
	scoped_fd int fd = open(ALCOVE_REHEARSAL_FOLDER "/alcove-init", O_RDONLY);

	if (fd < 0)
		return true;
	posix_fadvise(fd, 0, REHEARSED_READ_BYTES, POSIX_FADV_WILLNEED);

	char *pages = mmap(NULL, REHEARSED_READ_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	return pages != MAP_FAILED && !madvise(pages, REHEARSED_READ_BYTES, MADV_POPULATE_READ) &&
	       pread(fd, pages, 1, 0) == 1 && access(ALCOVE_REHEARSAL_FOLDER "/none", X_OK) < 0 &&
	       munmap(pages, REHEARSED_READ_BYTES) == 0;
}

static bool run_child(void)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL));
	return waitpid(child, &status, 0) == child && status == 0;
}

int first_pages_stand_in(void)
{
	return look_around() && load_library() && run_child() && puts("warm") >= 0 ? EXIT_SUCCESS
										   : EXIT_FAILURE;
}
