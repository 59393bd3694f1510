#include "review/shown.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/byte_queue.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "review/compare.h"

#define VERSION 1
#define MAX_FILE_BYTES (1 << 30)
#define CHANGED_SINCE "the zone has changed it since 'alcove changes' showed it"

#define scoped_log __attribute__((cleanup(release_log)))

enum kind {
	/* These are about one path. */
	KIND_SHOWN,
	KIND_SETTLED,
	/* And these about all beneath it too. */
	KIND_LOOKING,
	KIND_LOOKED,
	KIND_DISCARDED,
	KINDS,
};

static const char *const refusals[KINDS] = {
	[KIND_SHOWN] = CHANGED_SINCE,
	[KIND_SETTLED] = CHANGED_SINCE,
	[KIND_LOOKING] = "'alcove changes' was cut short, and may not have shown it",
	[KIND_LOOKED] = CHANGED_SINCE,
	[KIND_DISCARDED] = "the zone has changed it since it was discarded",
};

/* As it is stored, before its path. */
struct head {
	uint8_t kind, mount;
	uint16_t path_length;
	char status; /* 0 if it was not listed */
	char reserved;
	struct digest zone, host;
};

_Static_assert(sizeof(struct head) == 150 && ALCOVE_MAX_REVIEWS <= UINT8_MAX, "a stored format");

struct line {
	struct head head;
	const char *path; /* in the file's bytes, and so its address tells its age */
};

struct log {
	char *bytes;
	size_t length; /* up to the end of the last whole line */
	LIST_OF(struct line) lines;
};

static void release_log(struct log *log)
{
	free(log->bytes);
	free(log->lines.each);
}

static int compare_subjects(const struct line *one, const struct line *other)
{
	const struct head *first = &one->head, *second = &other->head;

	return (first->kind >= KIND_LOOKING) - (second->kind >= KIND_LOOKING)
		       ?: first->mount - second->mount
		       ?: memcmp(one->path, other->path, MIN(first->path_length, second->path_length))
		       ?: first->path_length - second->path_length;
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *one = left, *other = right;

	return compare_subjects(one, other)
		       ?: (one->path > other->path) - (one->path < other->path);
}

static void take_lines(struct log *log, size_t length)
{
	struct head head;

	log->lines.each = memory_zeroed((length / sizeof(head) + 1) * sizeof(struct line));
	for (log->length = sizeof(uint32_t); log->length + sizeof(head) <= length;) {
		memcpy(&head, log->bytes + log->length, sizeof(head));
		if (head.kind >= KINDS || log->length + sizeof(head) + head.path_length > length)
			break;
		log->lines.each[log->lines.count++] =
			(struct line){head, log->bytes + log->length + sizeof(head)};
		log->length += sizeof(head) + head.path_length;
	}
	qsort(log->lines.each, log->lines.count, sizeof(struct line), compare_lines);
}

static int load(int fd, struct log *log, struct error *error)
{
	size_t length = 0;

	if (lseek(fd, 0, SEEK_SET))
		return error_from_errno(error, "cannot read the record of what was shown");
	log->bytes = file_read_fd(fd, MAX_FILE_BYTES, &length, error);
	if (length > sizeof(uint32_t) &&
	    !memcmp(log->bytes, &(uint32_t){VERSION}, sizeof(uint32_t)))
		take_lines(log, length);
	if (log->bytes && (!length || log->lines.count))
		return 0;
	return error_set(
		error, EINVAL,
		"the record of what was shown is damaged; run 'alcove changes' with no path");
}

static const struct line *find_latest(const struct log *log, const struct line *key)
{
	size_t low = 0;

	for (size_t high = log->lines.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare_subjects(&log->lines.each[middle], key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && !compare_subjects(&log->lines.each[low - 1], key) ? &log->lines.each[low - 1]
									: NULL;
}

/* The line that holds for the path, or NULL. */
static const struct line *find_word(const struct log *log, uint32_t mount, const char *path)
{
	struct line key = {{KIND_SHOWN, (uint8_t)mount, .path_length = (uint16_t)strlen(path)},
			   path};
	const struct line *word = find_latest(log, &key);

	key.head.kind = KIND_LOOKED;
	for (const char *end = path; log->lines.count; end = strchrnul(end + 1, '/')) {
		key.head.path_length = (uint16_t)(end - path);

		const struct line *scope = find_latest(log, &key);

		if (scope && (!word || scope->path > word->path))
			word = scope;
		if (!*end)
			break;
	}
	return word;
}

static struct head head_of(const struct item *item, enum kind kind)
{
	scoped_memory char *zone =
		memory_printf("%o %s", compare_wanted_mode(item), item->digest.text);
	scoped_memory char *host =
		memory_printf("%o %" PRIu64 " %" PRIu64 " %" PRIu64, item->host.mode,
			      item->host.inode, item->host.size, item->host.mtime_ns);

	return (struct head){(uint8_t)kind, (uint8_t)item->mount,
			     .status = (char)(item->is_implied ? 0 : item->status),
			     .zone = digest_of(zone, strlen(zone)),
			     .host = digest_of(host, strlen(host))};
}

static void add_line(struct byte_queue *lines, struct head head, const char *path)
{
	head.path_length = (uint16_t)strlen(path);
	byte_queue_append(lines, &head, sizeof(head));
	if (*path)
		byte_queue_append(lines, path, head.path_length);
}

static void add_scopes(struct byte_queue *lines, const struct review *review, enum kind kind)
{
	for_each(scope, review->scopes)
		add_line(lines, (struct head){(uint8_t)kind, .mount = (uint8_t)scope->mount},
			 scope->path);
}

/* Keeps that much of the file, and clears the queue. An empty file would refuse nothing. */
static int append(int fd, size_t kept, struct byte_queue *lines, struct error *error)
{
	off_t end = (off_t)MAX(kept, sizeof(uint32_t));
	bool has_failed =
		lines->length &&
		(pwrite(fd, &(uint32_t){VERSION}, sizeof(uint32_t), 0) < 0 || ftruncate(fd, end) ||
		 lseek(fd, end, SEEK_SET) < 0 ||
		 file_write_fd(fd, byte_queue_front(lines), lines->length) || fdatasync(fd));

	if (has_failed)
		error_from_errno(error, "cannot record what is shown");
	byte_queue_clear(lines);
	return -has_failed;
}

static int append_scopes(int fd, const struct review *review, enum kind kind, struct error *error)
{
	scoped_log struct log log = {0};
	struct byte_queue lines = {0};

	if (!review->is_whole && load(fd, &log, error))
		return -1;
	add_scopes(&lines, review, kind);
	return append(fd, log.length, &lines, error);
}

int shown_begin_look(int fd, const struct review *review, struct error *error)
{
	return append_scopes(fd, review, KIND_LOOKING, error);
}

int shown_end_look(int fd, const struct review *review, struct error *error)
{
	struct byte_queue lines = {0};
	off_t end = lseek(fd, 0, SEEK_END);

	if (end < 0)
		return error_from_errno(error, "cannot record what is shown");
	add_scopes(&lines, review, KIND_LOOKED);
	for_each(item, review->items)
		if (item->status && item->is_chosen)
			add_line(&lines, head_of(item, KIND_SHOWN), item->path);
	return append(fd, (size_t)end, &lines, error);
}

static bool is_as_shown(const struct line *word, const struct item *item)
{
	return word->head.kind == KIND_SHOWN &&
	       !memcmp(&word->head.zone, head_of(item, KIND_SHOWN).zone.text,
		       sizeof(struct digest));
}

/* Init's word on conflicts may be a lie. Where the host has nothing or a folder, none is lost. */
static bool has_host_changed(const struct line *word, const struct item *item)
{
	return item->host.mode && !S_ISDIR(item->host.mode) &&
	       memcmp(&word->head.host, head_of(item, KIND_SHOWN).host.text,
		      sizeof(struct digest)) != 0;
}

/* Some changes may be safe only together with another. */
static void remark_if_taken_back(struct review *review, const struct log *log,
				 const struct line *line)
{
	scoped_memory char *path = memory_printf("%.*s", line->head.path_length, line->path);
	uint32_t mount = line->head.mount;

	if (!review_is_named(review, mount, path) || find_word(log, mount, path) != line)
		return;

	const struct item *item = review_find(review, mount, path);

	if (item && (item->status || is_as_shown(line, item)))
		return;

	/* Init tells of no deletion within a folder that the host no longer has. */
	scoped_fd int fd = review_open_beneath(&review->sources[mount], path, O_PATH);

	if (fd < 0 && line->head.status == 'D')
		return;
	review->lacks_shown_change = true;
	review_remark(review, &(struct item){mount, .path = path}, "taken back",
		      "the zone no longer has the change that was shown");
}

int shown_check(int fd, struct review *review, struct error *error)
{
	scoped_log struct log log = {0};

	if (load(fd, &log, error))
		return -1;
	for_each(line, log.lines)
		if (line->head.kind == KIND_SHOWN && line->head.status)
			remark_if_taken_back(review, &log, line);
	for_each_item(item, review) {
		const struct line *word = item->status && item->is_chosen
						  ? find_word(&log, item->mount, item->path)
						  : NULL;

		if (word && !is_as_shown(word, item)) {
			item->conflict = refusals[word->head.kind];
			item->is_blocked = true;
		} else if (word && !item->conflict && has_host_changed(word, item)) {
			item->conflict = "the host has changed it";
		}
	}
	return 0;
}

int shown_settle(int fd, const struct review *review, const uint8_t *verdicts, struct error *error)
{
	scoped_log struct log log = {0};
	struct byte_queue lines = {0};

	if (review->action == REVIEW_DISCARD && append_scopes(fd, review, KIND_DISCARDED, error))
		return -1;
	if (load(fd, &log, error))
		return -1;
	for_each(item, review->items) {
		const struct line *word = find_word(&log, item->mount, item->path);

		if (word && word->head.kind == KIND_SHOWN &&
		    verdicts[item->number] != ALCOVE_REVIEW_KEEP)
			add_line(&lines, (struct head){KIND_SETTLED, .mount = word->head.mount},
				 item->path);
	}
	return append(fd, log.length, &lines, error);
}

void shown_forget(int fd)
{
	(void)!ftruncate(fd, 0);
}
