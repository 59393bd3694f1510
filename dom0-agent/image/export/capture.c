#include "image/export/capture.h"

#include <fcntl.h>
#include <string.h>

#include "base/disk_room.h"
#include "base/file.h"
#include "base/scope.h"
#include "image/limits.h"
#include "image/worker.h"
#include "protocol/errand.h"

#define CHUNK_BYTES (256 * KIB)

static char chunk[CHUNK_BYTES];

int receive_job(struct error *error)
{
	static struct errand errand = {.fd = WORKER_INPUT};
	FILE *input = errand_open(&errand, "r");

	if (!input)
		return error_from_errno(error, "cannot read the zone's stream");
	for (size_t length; (length = fread(chunk, 1, sizeof(chunk), input));)
		if (file_write_fd(WORKER_OUTPUT, chunk, length))
			return error_from_errno(error, "cannot pass the layer on");
	if (!errand_await_exit(&errand, error))
		return 0;
	if (error->code == ESRCH)
		return error_set(error, ESRCH, "the zone stopped before it had sent all its files");
	return -1;
}

/* Zeros take no space. No zone's layer may eat into the reserve, which is for the others. */
static int append(int file, size_t length, struct error *error)
{
	if (!*chunk && !memcmp(chunk, chunk + 1, length - 1))
		return lseek(file, (off_t)length, SEEK_CUR) < 0 ? store_write_error(error) : 0;

	struct disk_room room = disk_room_measure(file);

	errno = ENOSPC;
	if (room.free_bytes < room.reserve_bytes + length || file_write_fd(file, chunk, length))
		return store_write_error(error);
	return 0;
}

static int keep(int pipe, int file, struct descriptor *blob, struct error *error)
{
	scoped_hasher struct hasher hasher = {0};
	ssize_t length;

	hasher_start(&hasher);
	for (blob->size = 0; (length = read(pipe, chunk, sizeof(chunk))) > 0;) {
		blob->size += (uint64_t)length;
		if (blob->size > MAX_IMAGE_BYTES)
			return error_set(error, EFBIG, "its files are larger than the limit of %s",
					 units_format_size(MAX_IMAGE_BYTES).text);
		hasher_add(&hasher, chunk, (size_t)length);
		if (append(file, (size_t)length, error))
			return -1;
	}
	if (length < 0)
		return error_from_errno(error, "cannot read from the jailed process");
	blob->digest = hasher_finish(&hasher);
	return ftruncate(file, (off_t)blob->size) ? store_write_error(error) : 0;
}

int capture_layer(const struct store *store, const char *job, int input, struct layer *layer,
		  struct extent *extent, struct error *error)
{
	scoped_fd int file = openat(store->fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	struct worker worker;
	int ends[2];

	if (file < 0)
		return store_write_error(error);
	if (pipe2(ends, O_CLOEXEC))
		return error_from_errno(error, "cannot make a pipe");

	scoped_fd int pipe = ends[0];
	int result = worker_start(&worker, job, input, ends[1], -1, error);

	close(ends[1]);
	if (result)
		return -1;
	fcntl(pipe, F_SETPIPE_SZ, CHUNK_BYTES);
	if (keep(pipe, file, &layer->blob, error)) {
		worker_kill(&worker);
		return -1;
	}
	if (worker_wait(&worker, error))
		return -1;
	layer->diff_id = layer->blob.digest;
	*extent = (struct extent){.fd = take_fd(&file), .size = layer->blob.size};
	return 0;
}
