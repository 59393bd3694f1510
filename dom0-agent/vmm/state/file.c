#include "vmm/state/file.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t checksum_of(const struct state_file *file, const struct state_section *section,
			    const void *bytes)
{
	return XXH64(bytes, section->bytes,
		     XXH64(section, offsetof(struct state_section, checksum), file->checksum));
}

static int fail(struct state_file *file, int result)
{
	file->has_failed |= result;
	return result;
}

static int write_bytes(struct state_file *file, const char *bytes, size_t length)
{
	errno = ENOSPC;
	if (file->shortage &&
	    !shortage_allows_write(file->shortage, file->fd, file->offset, length))
		return error_set(file->error, ENOSPC, "the host's disk has no room for its state");
	for (ssize_t written; length; length -= (size_t)written, bytes += written) {
		if ((written = pwrite(file->fd, bytes, length, file->offset)) <= 0)
			return error_from_errno(file->error, "cannot write its state");
		file->offset += written;
	}
	return 0;
}

int state_file_put(struct state_file *file, enum state_kind kind, uint64_t number,
		   const void *bytes, size_t length)
{
	struct state_section section = {kind, (uint32_t)length, number, 0};

	if (file->has_failed)
		return -1;
	file->checksum = section.checksum = checksum_of(file, &section, bytes);
	return fail(file, write_bytes(file, (const char *)&section, sizeof(section))
				  ?: write_bytes(file, bytes, length));
}

int state_file_refuse(struct state_file *file, const char *what)
{
	return fail(file, error_set(file->error, EBADMSG, "its state is damaged: %s, near byte %jd",
				    what, (intmax_t)file->offset));
}

static int read_bytes(struct state_file *file, char *bytes, size_t length)
{
	for (ssize_t got; length; length -= (size_t)got, bytes += got) {
		if ((got = pread(file->fd, bytes, length, file->offset)) < 0)
			return fail(file, error_from_errno(file->error, "cannot read its state"));
		if (!got)
			return state_file_refuse(file, "it is cut short");
		file->offset += got;
	}
	return 0;
}

int state_file_get(struct state_file *file, const struct state_section *section, void *bytes)
{
	if (file->has_failed || read_bytes(file, bytes, section->bytes))
		return -1;
	if (checksum_of(file, section, bytes) != section->checksum)
		return state_file_refuse(file, "a checksum is wrong");
	file->checksum = section->checksum;
	return 0;
}

static int check_format(struct state_file *file)
{
	struct state_section first;

	if (read_bytes(file, (char *)&first, sizeof(first)))
		return -1;
	if (first.kind != STATE_FORMAT || first.bytes)
		return state_file_refuse(file, "it does not start as one");
	if (state_file_get(file, &first, &first))
		return -1;
	if (first.number != STATE_VERSION)
		return fail(file, error_set(file->error, EPROTONOSUPPORT,
					    "its state has version %" PRIu64
					    ", which needs a newer release",
					    first.number));
	return 0;
}

int state_file_next(struct state_file *file, struct state_section *section)
{
	if (file->has_failed || (!file->offset && check_format(file)))
		return -1;
	return read_bytes(file, (char *)section, sizeof(*section));
}
