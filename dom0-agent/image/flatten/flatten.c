/* The side of flattening that is outside the jail. */
#include "image/flatten/flatten.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/worker.h"

#define PIPE_BYTES MIB

/* A blob is hashed to its end even if the worker gave up, since damage is the better diagnosis. */
static int pour_layer(const struct layer *layer, const struct extent *extent, int pipe,
		      struct error *error)
{
	scoped_hasher struct hasher hasher = {0};

	hasher_start(&hasher);
	if (extent_hash(extent, &hasher, pipe, error))
		return -1;

	struct digest actual = hasher_finish(&hasher);

	return digest_expect(&layer->blob.digest, &actual, error);
}

static int pour_layers(const struct image *image, const struct extent *extents, int pipe,
		       struct error *error)
{
	/* All of them first, since the declared sizes set how far any layer may expand. */
	for (size_t i = 0; i < image->layer_count; i++)
		if (extents[i].size != image->layers[i].blob.size)
			return error_set(error, EBADMSG,
					 "layer %zu is damaged: it has %" PRIu64
					 " bytes, not %" PRIu64,
					 i + 1, extents[i].size, image->layers[i].blob.size);
	for (size_t i = 0; i < image->layer_count; i++) {
		if (pipe >= 0 && file_write_fd(pipe, &image->layers[i], sizeof(struct layer)))
			break;
		if (pour_layer(&image->layers[i], &extents[i], pipe, error))
			return error_wrap(error, "layer %zu", i + 1);
	}
	return 0;
}

int flatten_check(const struct image *image, const struct extent *extents, struct error *error)
{
	return pour_layers(image, extents, -1, error);
}

int flatten(const struct image *image, const struct extent *extents, int disk, struct error *error)
{
	struct flatten_order order = {.layer_count = image->layer_count};
	struct worker worker;
	int ends[2];

	for (size_t i = 0; i < image->layer_count; i++)
		order.stored_bytes += image->layers[i].blob.size;
	if (pipe2(ends, O_CLOEXEC))
		return error_from_errno(error, "cannot make a pipe");

	scoped_fd int pipe = ends[1];

	fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES);
	file_write_fd(pipe, &order, sizeof(order));

	int result = worker_start(&worker, FLATTEN_JOB, ends[0], disk, -1, error);

	close(ends[0]);
	if (result)
		return -1;
	if (pour_layers(image, extents, pipe, error)) {
		worker_kill(&worker);
		return -1;
	}
	close(take_fd(&pipe));
	return worker_wait(&worker, error);
}
