#include "agent/audit/segments.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"

struct segment_name segment_name(uint64_t first)
{
	struct segment_name name;

	(void)snprintf(name.text, sizeof(name.text), "%016" PRIu64 ".jsonl", first);
	return name;
}

static int is_segment(const struct dirent *entry)
{
	return !strcmp(entry->d_name, segment_name(strtoull(entry->d_name, NULL, 10)).text);
}

static int add(int folder, const char *name, struct segments *segments, struct error *error)
{
	scoped_fd int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return errno == ENOENT ? 0 : error_from_errno(error, "cannot open %s", name);
	segments->each[segments->count++] =
		(struct segment){strtoull(name, NULL, 10), (uint64_t)file.st_size, take_fd(&fd)};
	return 0;
}

int segments_open(int folder, struct segments *segments, struct error *error)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(folder, ".", &entries, is_segment, alphasort), result = 0;

	if (count < 0)
		return error_from_errno(error, "cannot list the audit log's files");
	segments->each = memory_zeroed(((size_t)count + 1) * sizeof(*segments->each));
	for (int i = 0; i < count; i++) {
		result = result ?: add(folder, entries[i]->d_name, segments, error);
		free(entries[i]);
	}
	return result;
}

void segments_release(struct segments *segments)
{
	while (segments->count)
		close(segments->each[--segments->count].fd);
	free(segments->each);
	segments->each = NULL;
}

int segment_visit(const struct segment *segment, line_visitor *visit, void *context,
		  struct error *error)
{
	scoped_line_reader struct line_reader reader = {.fd = segment->fd,
							.left_bytes = segment->bytes};
	int result;

	while ((result = line_reader_next(&reader, error)) > 0)
		if (visit(context, &reader, error))
			return -1;
	return result ? error_wrap(error, "cannot read the records") : 0;
}
