#include "agent/host/kernel.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"

#define MAX_KERNEL_BYTES GIB

/* Guards the supplied kernel's digest, and the file that it is of. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct digest supplied_digest;
static struct stat supplied_file;

static int hash_file(int fd, struct digest *digest, struct error *error)
{
	scoped_hasher struct hasher hasher = {0};
	char chunk[64 * KIB];
	ssize_t got;

	hasher_start(&hasher);
	for (off_t done = 0; (got = pread(fd, chunk, sizeof(chunk), done)) > 0; done += got)
		hasher_add(&hasher, chunk, (size_t)got);
	*digest = hasher_finish(&hasher);
	return got < 0 ? error_from_errno(error, "cannot read the zone's kernel") : 0;
}

static bool is_unchanged(const struct stat *file, const struct stat *before)
{
	return file->st_dev == before->st_dev && file->st_ino == before->st_ino &&
	       !memcmp(&file->st_ctim, &before->st_ctim, sizeof(file->st_ctim));
}

static int measure_supplied(int *kernel_fd, struct digest *digest, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/zone-kernel", host.helpers);
	struct stat file;
	int result = 0;

	*kernel_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (*kernel_fd < 0 || fstat(*kernel_fd, &file))
		return error_from_errno(error, "cannot open %s", path);
	pthread_mutex_lock(&lock);
	if (!is_unchanged(&file, &supplied_file))
		result = hash_file(*kernel_fd, &supplied_digest, error);
	supplied_file = result ? (struct stat){0} : file;
	*digest = supplied_digest;
	pthread_mutex_unlock(&lock);
	return result;
}

int kernel_measure(int *kernel_fd, struct digest *digest, struct error *error)
{
	struct stat file;

	if (*kernel_fd < 0)
		return measure_supplied(kernel_fd, digest, error);

	scoped_fd int original = take_fd(kernel_fd);

	if (fstat(original, &file) || !S_ISREG(file.st_mode) ||
	    file.st_size > (off_t)MAX_KERNEL_BYTES)
		return error_set(error, EINVAL,
				 "the zone's kernel must be a regular file of at most %s",
				 units_format_size(MAX_KERNEL_BYTES).text);
	*kernel_fd = spawn_memory_file(NULL, 0, error);
	if (*kernel_fd < 0)
		return -1;
	if (sendfile(*kernel_fd, original, NULL, (size_t)file.st_size) != file.st_size ||
	    fcntl(*kernel_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))
		return error_from_errno(error, "cannot copy the zone's kernel");
	return hash_file(*kernel_fd, digest, error);
}
