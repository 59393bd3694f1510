#include "image/unpacker.h"

#include <stdlib.h>
#include <string.h>

struct archive *unpacker_new(int flags)
{
	struct archive *archive = archive_read_new();

	if (!archive)
		abort();
	if (flags & UNPACK_COMPRESSION) {
		archive_read_support_filter_gzip(archive);
		archive_read_support_filter_zstd(archive);
		archive_read_support_filter_xz(archive);
		archive_read_support_filter_bzip2(archive);
	}
	archive_read_support_format_empty(archive);
	if (flags & UNPACK_TAR)
		archive_read_support_format_tar(archive);
	else
		archive_read_support_format_raw(archive);
	return archive;
}

void unpacker_release(struct archive **archive)
{
	archive_read_free(*archive);
}

int unpacker_next(struct archive *archive, struct archive_entry **entry)
{
	int status = archive_read_next_header(archive, entry);

	/* In the C locale a name beyond ASCII draws a warning and keeps its bytes, as it should. */
	if (status == ARCHIVE_WARN && strstr(unpacker_complaint(archive), "can't be converted"))
		return 1;
	if (status == ARCHIVE_EOF)
		return 0;
	return status == ARCHIVE_OK ? 1 : -1;
}

const char *unpacker_complaint(struct archive *archive)
{
	const char *text = archive_error_string(archive);

	return text ? text : "it ends too early";
}

bool unpacker_clean_path(char *path)
{
	size_t used = 0;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		size_t length = strcspn(name, "/");

		if (length == 2 && !strncmp(name, "..", 2)) {
			if (!used)
				return false;

			const char *slash = memrchr(path, '/', used);

			used = slash ? (size_t)(slash - path) : 0;
		} else if (length != 1 || *name != '.') {
			if (used)
				path[used++] = '/';
			memmove(path + used, name, length);
			used += length;
		}
		name += length;
	}
	path[used] = '\0';
	return true;
}
