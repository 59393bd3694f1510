#include "image/flatten/layer_reader.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "image/limits.h"

#define TAR_BLOCK_BYTES 512

static const char padding[TAR_BLOCK_BYTES];

static la_ssize_t read_blob(struct archive *archive, void *context, const void **data)
{
	static char chunk[256 * KIB];
	struct layer_reader *reader = context;

	(void)archive;
	if (!reader->unread_bytes)
		return 0;

	ssize_t count = read(reader->fd, chunk, MIN(sizeof(chunk), reader->unread_bytes));

	if (count <= 0)
		return error_set(&reader->failure, EPIPE, "it stopped coming");
	reader->unread_bytes -= (uint64_t)count;
	*data = chunk;
	return count;
}

static int report(const struct layer_reader *reader, struct archive *archive, struct error *error)
{
	if (reader->failure.code) {
		*error = reader->failure;
		return -1;
	}
	return error_set(error, EBADMSG, "it is truncated, damaged or no tar file (%s)",
			 unpacker_complaint(archive));
}

static la_ssize_t decompress(struct layer_reader *reader, const void **data)
{
	size_t length;
	la_int64_t offset;

	if (!reader->decompressor)
		return 0;

	int status = archive_read_data_block(reader->decompressor, data, &length, &offset);

	if (status == ARCHIVE_EOF)
		return 0;
	if (status != ARCHIVE_OK)
		return report(reader, reader->decompressor, &reader->failure);
	reader->tar_bytes += length;
	if (reader->tar_bytes > reader->max_tar_bytes)
		return error_set(&reader->failure, EFBIG, BOMB_MESSAGE);
	if (reader->hasher.context)
		hasher_add(&reader->hasher, *data, length);
	return (la_ssize_t)length;
}

/* Some tools end a layer with its last file's last byte, and Docker takes that. */
static la_ssize_t read_tar(struct archive *archive, void *context, const void **data)
{
	struct layer_reader *reader = context;
	la_ssize_t length = decompress(reader, data);

	(void)archive;
	if (length || reader->is_padded)
		return length;
	reader->is_padded = true;
	*data = padding;
	return (la_ssize_t)(-reader->tar_bytes % TAR_BLOCK_BYTES);
}

static int open_decompressor(struct layer_reader *reader, struct error *error)
{
	/* The parent checks the blob's digest, which for a plain layer is the diff ID. */
	bool is_plain = digest_equals(&reader->layer->blob.digest, &reader->layer->diff_id);
	struct archive_entry *whole;

	if (!is_plain)
		hasher_start(&reader->hasher);
	reader->decompressor = unpacker_new(is_plain ? 0 : UNPACK_COMPRESSION);
	if (archive_read_open(reader->decompressor, reader, NULL, read_blob, NULL))
		return report(reader, reader->decompressor, error);

	int found = unpacker_next(reader->decompressor, &whole);

	if (found < 0)
		return report(reader, reader->decompressor, error);
	if (!found) {
		unpacker_release(&reader->decompressor);
		reader->decompressor = NULL;
	}
	return 0;
}

int layer_reader_open(struct layer_reader *reader, int fd, const struct layer *layer,
		      uint64_t max_tar_bytes, struct error *error)
{
	reader->fd = fd;
	reader->layer = layer;
	reader->unread_bytes = layer->blob.size;
	reader->max_tar_bytes = max_tar_bytes;
	if (open_decompressor(reader, error))
		return -1;
	reader->tar = unpacker_new(UNPACK_TAR);
	if (archive_read_open(reader->tar, reader, NULL, read_tar, NULL))
		return report(reader, reader->tar, error);
	return 0;
}

void layer_reader_release(struct layer_reader *reader)
{
	unpacker_release(&reader->tar);
	unpacker_release(&reader->decompressor);
	hasher_release(&reader->hasher);
}

int layer_reader_next_entry(struct layer_reader *reader, struct archive_entry **entry,
			    struct error *error)
{
	int found = unpacker_next(reader->tar, entry);

	if (found <= 0)
		return found ? report(reader, reader->tar, error) : 0;
	/* Most bombs give themselves away in a header. */
	if (!archive_entry_sparse_count(*entry) &&
	    (uint64_t)archive_entry_size(*entry) > reader->max_tar_bytes)
		return error_set(error, EFBIG, BOMB_MESSAGE);
	return 1;
}

int layer_reader_next_piece(struct layer_reader *reader, struct piece *piece, struct error *error)
{
	int status =
		archive_read_data_block(reader->tar, &piece->data, &piece->length, &piece->offset);

	if (status == ARCHIVE_EOF)
		return 0;
	if (status != ARCHIVE_OK)
		return report(reader, reader->tar, error);
	if ((uint64_t)archive_filter_bytes(reader->tar, 0) + piece->length > reader->tar_bytes)
		return error_set(error, EBADMSG, "it is truncated");
	return 1;
}

int layer_reader_finish(struct layer_reader *reader, struct error *error)
{
	const void *ignored;

	while (!reader->is_padded && decompress(reader, &ignored) > 0)
		continue;
	while (read_blob(NULL, reader, &ignored) > 0)
		continue;
	if (reader->failure.code)
		return report(reader, NULL, error);
	if (!reader->hasher.context)
		return 0;

	struct digest actual = hasher_finish(&reader->hasher);

	if (digest_expect(&reader->layer->diff_id, &actual, error))
		return error_wrap(error, "its content is not the config's diff ID");
	return 0;
}
