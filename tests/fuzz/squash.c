/*
 * The input is an image's SquashFS disk, which is turned back into a layer. The seeds leave their
 * tables uncompressed, so that a changed byte is a changed field.
 */
#include "image/export/squash.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/scope.h"
#include "fuzz.h"

#define TAR_BLOCK_BYTES 512
#define TAR_SIZE_OFFSET 124
#define TAR_MAGIC_OFFSET 257

/* libsquashfs asks for whatever a disk claims. A worker's limit on memory refuses that too. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

/* Follows a tar file's framing, and keeps none of it, since holes can make it huge. */
struct framing {
	char header[TAR_BLOCK_BYTES];
	size_t filled;
	uint64_t contents_left;
	unsigned int end_blocks;
	bool is_broken;
};

static void take_header(struct framing *tar)
{
	static const char end[TAR_BLOCK_BYTES];

	tar->filled = 0;
	if (!memcmp(tar->header, end, sizeof(end)))
		tar->end_blocks++;
	else if (tar->end_blocks || strcmp(tar->header + TAR_MAGIC_OFFSET, "ustar") != 0)
		tar->is_broken = true;
	else
		tar->contents_left =
			roundup(strtoull(tar->header + TAR_SIZE_OFFSET, NULL, 8), TAR_BLOCK_BYTES);
}

static ssize_t follow(void *cookie, const char *bytes, size_t length)
{
	struct framing *tar = cookie;

	for (size_t at = 0, step; at < length && !tar->is_broken; at += step) {
		step = MIN(length - at, tar->contents_left ?: TAR_BLOCK_BYTES - tar->filled);
		if (tar->contents_left) {
			tar->contents_left -= step;
			continue;
		}
		memcpy(tar->header + tar->filled, bytes + at, step);
		tar->filled += step;
		if (tar->filled == TAR_BLOCK_BYTES)
			take_header(tar);
	}
	return (ssize_t)length;
}

FUZZ(input)
{
	struct framing tar = {0};
	scoped_fd int disk = memfd_create("disk", 0);
	FILE *output = fopencookie(&tar, "w", (cookie_io_functions_t){.write = follow});
	struct error error;

	REQUIRE(!file_write_fd(disk, input->bytes, input->length));

	int result = squash_write_layer(disk, output, &error);

	fclose(output);
	if (result)
		REQUIRE(error.code == EBADMSG || error.code == ENOMEM);
	else
		REQUIRE(!tar.is_broken && tar.end_blocks == 2 && !tar.filled && !tar.contents_left);
}
