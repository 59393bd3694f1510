#include "image/registry/download.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/registry/client.h"
#include "image/registry/exchange.h"

#define PARALLEL_DOWNLOADS 4
#define REPORT_INTERVAL_MS 100

struct batch {
	struct client *client;
	const struct store *store;
	int dialogue;
	const struct image *image;
	struct extent *extents;
	atomic_size_t next_layer;
	atomic_bool has_failed;
	struct error *error; /* belongs to the thread that set has_failed */
};

struct download {
	struct batch *batch;
	const struct descriptor *blob;
	uint64_t next_report_ms;
};

static bool on_progress(void *context, uint64_t length, bool is_retrying)
{
	struct download *download = context;
	uint64_t now_ms = clock_monotonic_ms();

	if (is_retrying || now_ms >= download->next_report_ms) {
		dialogue_report(download->batch->dialogue, is_retrying ? "retrying" : "downloading",
				download->blob, length);
		download->next_report_ms = now_ms + REPORT_INTERVAL_MS;
	}
	return !download->batch->has_failed;
}

static int fetch_rest(const struct download *download, struct transfer *transfer,
		      struct error *error)
{
	struct client *client = download->batch->client;
	const struct descriptor *blob = download->blob;
	scoped_memory char *path =
		memory_printf("%s/blobs/%s", client->repository, blob->digest.text);
	scoped_hasher struct hasher hasher = {0};

	if (transfer->length < blob->size && client_ask(client, path, transfer, error))
		return -1;
	hasher_start(&hasher);
	if (extent_hash(&(struct extent){transfer->fd, 0, transfer->length}, &hasher, -1, error))
		return -1;

	struct digest actual = hasher_finish(&hasher);
	struct error ignored;

	if (!digest_expect(&blob->digest, &actual, error))
		return 0;
	exchange_start_over(transfer, &ignored);
	return -1;
}

static int fetch(struct download *download, int fd, struct error *error)
{
	uint64_t found_bytes = (uint64_t)lseek(fd, 0, SEEK_END);
	scoped_transfer struct transfer transfer = {
		.fd = fd,
		.length = found_bytes,
		.max_length = download->blob->size,
		.on_progress = on_progress,
		.context = download,
	};
	int result = fetch_rest(download, &transfer, error);

	/* The damage may be in what an earlier pull left, after a power cut for one. */
	if (result && error->code == EBADMSG && found_bytes)
		result = fetch_rest(download, &transfer, error);
	return result;
}

static int obtain(struct batch *batch, const struct descriptor *blob, struct extent *extent,
		  struct error *error)
{
	scoped_store_file struct store_file file = {.fd = -1};
	struct download download = {.batch = batch, .blob = blob};

	if (store_claim(batch->store, STORE_BLOBS, &blob->digest, &file, error))
		return -1;

	bool is_cached = file.is_complete;

	if (!is_cached &&
	    (fetch(&download, file.fd, error) || store_publish(batch->store, &file, error)))
		return -1;
	dialogue_report(batch->dialogue, is_cached ? "cached" : "downloaded", blob, blob->size);
	extent->offset = 0;
	extent->size = (uint64_t)lseek(file.fd, 0, SEEK_END);
	extent->fd = take_fd(&file.fd);
	return 0;
}

int download_config(struct client *client, const struct store *store, const struct descriptor *blob,
		    struct extent *extent, struct error *error)
{
	struct batch batch = {.client = client, .store = store, .dialogue = -1};

	return obtain(&batch, blob, extent, error);
}

static void *take_layers(void *context)
{
	struct batch *batch = context;
	struct error error;

	for (size_t i;
	     !batch->has_failed && (i = batch->next_layer++) < batch->image->layer_count;) {
		if (!obtain(batch, &batch->image->layers[i].blob, &batch->extents[i], &error))
			continue;
		error_wrap(&error, "layer %zu", i + 1);
		if (!atomic_exchange(&batch->has_failed, true))
			*batch->error = error;
	}
	return NULL;
}

int download_layers(struct client *client, const struct store *store, const struct image *image,
		    struct extent *extents, struct error *error)
{
	struct batch batch = {.client = client,
			      .store = store,
			      .dialogue = client->dialogue,
			      .image = image,
			      .extents = extents,
			      .error = error};
	pthread_t threads[PARALLEL_DOWNLOADS];
	size_t count = 0;

	/* This thread takes part, so one that cannot be started only costs time. */
	while (count + 1 < MIN(PARALLEL_DOWNLOADS, image->layer_count) &&
	       !pthread_create(&threads[count], NULL, take_layers, &batch))
		count++;
	take_layers(&batch);
	while (count)
		pthread_join(threads[--count], NULL);
	return batch.has_failed ? -1 : 0;
}
