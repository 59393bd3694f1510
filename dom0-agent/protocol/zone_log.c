#include "protocol/zone_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"

static int open_half(int folder_fd, const char *name, int half, bool writable)
{
	char path[NAME_MAX];

	(void)snprintf(path, sizeof(path), "%s.%d", name, half);
	return openat(folder_fd, path, (writable ? O_RDWR : O_RDONLY) | O_CREAT | O_CLOEXEC, 0600);
}

int zone_log_open(int folder_fd, const char *name, bool writable, int fds[2], struct error *error)
{
	scoped_fd int first = open_half(folder_fd, name, 0, writable);
	int second = first < 0 ? -1 : open_half(folder_fd, name, 1, writable);

	if (second < 0)
		return error_from_errno(error, "cannot open the zone's %s log", name);
	fds[0] = take_fd(&first);
	fds[1] = second;
	return 0;
}

/* An empty file has generation 0. */
static int read_generation(int fd, uint64_t *generation, struct error *error)
{
	struct zone_log_header header;
	ssize_t got = pread(fd, &header, sizeof(header), 0);

	*generation = 0;
	if (got < 0)
		return error_from_errno(error, "cannot read the log");
	if (got < (ssize_t)sizeof(header) || !header.magic)
		return 0;
	if (header.magic != ZONE_LOG_MAGIC || header.version != ZONE_LOG_VERSION)
		return error_set(error, EPROTO, "the log is damaged, or from a newer Alcove");
	*generation = header.generation;
	return 0;
}

/* Returns 1 with the oldest generation after the reader's, or 0 if there is none. */
static int find_next_generation(const struct zone_log_reader *reader, uint64_t *next,
				struct error *error)
{
	*next = 0;
	for (int half = 0; half < 2; half++) {
		uint64_t generation;

		if (read_generation(reader->fds[half], &generation, error) < 0)
			return -1;
		if (generation > reader->generation && (!*next || generation < *next))
			*next = generation;
	}
	return *next != 0;
}

static bool read_record(struct zone_log_reader *reader, struct zone_log_record *record, char *bytes)
{
	int fd = reader->fds[reader->generation % 2];
	off_t offset = (off_t)reader->offset;
	struct zone_log_header header;

	if (!reader->generation || pread(fd, record, sizeof(*record), offset) != sizeof(*record))
		return false;
	if (!record->length || record->length > STREAM_MAX_PAYLOAD_BYTES ||
	    (record->stream != STREAM_STDOUT && record->stream != STREAM_STDERR))
		return false;
	if (pread(fd, bytes, record->length, offset + (off_t)sizeof(*record)) != record->length)
		return false;
	/* The writer may have started this file afresh meanwhile. */
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.generation != reader->generation)
		return false;
	reader->offset += sizeof(*record) + record->length;
	return true;
}

int zone_log_read(struct zone_log_reader *reader, struct zone_log_record *record,
		  char bytes[STREAM_MAX_PAYLOAD_BYTES], struct error *error)
{
	while (!read_record(reader, record, bytes)) {
		uint64_t next;
		int found = find_next_generation(reader, &next, error);

		if (found <= 0)
			return found;
		/* Only now is this file known to be complete. */
		if (read_record(reader, record, bytes))
			break;
		reader->generation = next;
		reader->offset = sizeof(struct zone_log_header);
	}
	return 1;
}

int zone_log_resume(struct zone_log_writer *writer, const int fds[2], uint64_t limit_bytes,
		    struct error *error)
{
	struct zone_log_reader *end = &writer->end;
	struct zone_log_record record;
	char bytes[STREAM_MAX_PAYLOAD_BYTES];
	uint64_t next;
	int found;

	*writer = (struct zone_log_writer){{.fds = {fds[0], fds[1]}}, limit_bytes / 2};
	while ((found = find_next_generation(end, &next, error)) > 0)
		end->generation = next;
	if (found < 0 || !end->generation)
		return found;
	end->offset = sizeof(struct zone_log_header);
	while (read_record(end, &record, bytes))
		continue;
	if (ftruncate(fds[end->generation % 2], (off_t)end->offset) < 0)
		return error_from_errno(error, "cannot trim the log");
	return 0;
}

static int write_at_end(struct zone_log_reader *end, const struct iovec *parts, int count)
{
	size_t length = 0;

	for (int i = 0; i < count; i++)
		length += parts[i].iov_len;
	ssize_t written = pwritev(end->fds[end->generation % 2], parts, count, (off_t)end->offset);

	if (written != (ssize_t)length) {
		if (written >= 0)
			errno = ENOSPC;
		return -1;
	}
	end->offset += length;
	return 0;
}

static int rotate(struct zone_log_reader *end)
{
	struct zone_log_reader next = {{end->fds[0], end->fds[1]}, end->generation + 1, 0};
	struct zone_log_header header = {ZONE_LOG_MAGIC, ZONE_LOG_VERSION, next.generation};
	struct iovec part = {&header, sizeof(header)};

	if (end->generation && ftruncate(next.fds[next.generation % 2], 0) < 0)
		return -1;
	if (write_at_end(&next, &part, 1) < 0)
		return -1;
	end->generation = next.generation;
	end->offset = next.offset;
	return 0;
}

int zone_log_append(struct zone_log_writer *writer, enum stream_type stream, const void *bytes,
		    size_t length)
{
	struct zone_log_reader *end = &writer->end;
	struct zone_log_record record = {clock_realtime_ns(), stream, (uint32_t)length};
	struct iovec parts[] = {{&record, sizeof(record)}, {(void *)bytes, length}};
	bool is_full = end->offset + sizeof(record) + length > writer->file_limit_bytes;

	if (!length)
		return 0;
	if ((!end->generation || is_full) && rotate(end) < 0)
		return -1;
	return write_at_end(end, parts, 2);
}

void zone_log_sync(const struct zone_log_writer *writer)
{
	for (int half = 0; half < 2; half++)
		(void)fdatasync(writer->end.fds[half]);
}
