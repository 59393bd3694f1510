#include "image/extent.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"

#define CHUNK_BYTES (256 * KIB)

static int read_at(const struct extent *extent, uint64_t start, char *data, size_t length,
		   struct error *error)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = pread(extent->fd, data + done, length - done,
				      (off_t)(extent->offset + start + done));

		if (count < 0)
			return error_from_errno(error, "cannot read it");
		if (count == 0)
			return error_set(error, EBADMSG, "it is truncated");
		done += (size_t)count;
	}
	return 0;
}

char *extent_read_document(const struct extent *extent, struct error *error)
{
	if (extent->size > MAX_DOCUMENT_BYTES) {
		error_set(error, EFBIG, "it is larger than the limit of %s",
			  units_format_size(MAX_DOCUMENT_BYTES).text);
		return NULL;
	}

	char *text = memory_zeroed(extent->size + 1);

	if (!read_at(extent, 0, text, extent->size, error))
		return text;
	free(text);
	return NULL;
}

int extent_hash(const struct extent *extent, struct hasher *hasher, int pipe, struct error *error)
{
	scoped_memory char *chunk = memory_resize(NULL, CHUNK_BYTES);

	for (uint64_t done = 0; done < extent->size; done += CHUNK_BYTES) {
		size_t length = MIN(CHUNK_BYTES, extent->size - done);

		if (read_at(extent, done, chunk, length, error))
			return -1;
		hasher_add(hasher, chunk, length);
		if (pipe >= 0 && file_write_fd(pipe, chunk, length))
			pipe = -1;
	}
	return 0;
}
