#include "review/shown.h"

#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "review/compare.h"

#define VERSION 1
#define MAX_FILE_BYTES (1 << 30)

struct mark {
	unsigned char bytes[DIGEST_HEX_LENGTH / 2];
};

struct line {
	struct mark key, state;
};

static struct mark mark_of(const char *text)
{
	struct digest digest = digest_of(text, strlen(text));
	struct mark mark;

	hex_decode(digest_hex(&digest), &mark, sizeof(mark));
	return mark;
}

static struct mark key_of(const char *kind, uint32_t mount, const char *path, size_t length)
{
	scoped_memory char *text = memory_printf("%s %u %.*s", kind, mount, (int)length, path);

	return mark_of(text);
}

static struct line line_of(const struct item *item)
{
	scoped_memory char *state =
		memory_printf("%o %s", compare_wanted_mode(item), item->digest.text);

	return (struct line){key_of("item", item->mount, item->path, strlen(item->path)),
			     mark_of(state)};
}

/* Scopes come first, so that a record which is cut short refuses more and never less. */
int shown_record(int fd, const struct review *review, struct error *error)
{
	scoped_memory struct line *lines =
		memory_zeroed((review->scopes.count + review->items.count + 1) * sizeof(*lines));
	off_t end = review->is_whole ? 0 : lseek(fd, 0, SEEK_END);
	uint32_t version = VERSION;
	size_t count = 0;

	for_each(scope, review->scopes)
		lines[count++].key =
			key_of("scope", scope->mount, scope->path, strlen(scope->path));
	for_each(item, review->items)
		if (item->status && item->is_chosen)
			lines[count++] = line_of(item);
	end = end < (off_t)sizeof(version) ? 0 : end - (off_t)sizeof(version);
	end += (off_t)sizeof(version) - end % (off_t)sizeof(*lines);
	if (pwrite(fd, &version, sizeof(version), 0) < 0 || ftruncate(fd, end) ||
	    lseek(fd, end, SEEK_SET) < 0 || file_write_fd(fd, lines, count * sizeof(*lines)) ||
	    fdatasync(fd))
		return error_from_errno(error, "cannot record what is shown");
	return 0;
}

struct log {
	const struct line **sorted;
	size_t count;
};

/* The later of two with one key comes last. */
static int compare_lines(const void *left, const void *right)
{
	const struct line *one = *(const struct line *const *)left;
	const struct line *other = *(const struct line *const *)right;

	return memcmp(&one->key, &other->key, sizeof(one->key)) ?: (one > other) - (one < other);
}

static const struct line *find_latest(const struct log *log, struct mark key)
{
	size_t low = 0;

	for (size_t high = log->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (memcmp(&log->sorted[middle]->key, &key, sizeof(key)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && !memcmp(&log->sorted[low - 1]->key, &key, sizeof(key)) ? log->sorted[low - 1]
									     : NULL;
}

static bool is_as_shown(const struct log *log, const struct item *item)
{
	struct line now = line_of(item);
	const struct line *shown = find_latest(log, now.key);

	for (const char *end = item->path;; end = strchrnul(end + 1, '/')) {
		const struct line *look = find_latest(
			log, key_of("scope", item->mount, item->path, (size_t)(end - item->path)));

		if (look && (!shown || look > shown))
			return false;
		if (!*end)
			return !shown || !memcmp(shown, &now, sizeof(now));
	}
}

int shown_check(int fd, struct review *review, struct error *error)
{
	size_t length = 0;
	scoped_memory char *bytes =
		lseek(fd, 0, SEEK_SET) ? NULL : file_read_fd(fd, MAX_FILE_BYTES, &length, error);
	const uint32_t version = VERSION;

	if (bytes && !length)
		return 0;
	if (!bytes || length < sizeof(version) + sizeof(struct line) ||
	    memcmp(bytes, &version, sizeof(version)) != 0)
		return error_set(
			error, EINVAL,
			"the record of what was shown is damaged; run 'alcove changes' again");

	size_t count = (length - sizeof(version)) / sizeof(struct line);
	scoped_memory const struct line **sorted = memory_zeroed(count * sizeof(struct line *));

	for (size_t i = 0; i < count; i++)
		sorted[i] = (const struct line *)(bytes + sizeof(version)) + i;
	qsort(sorted, count, sizeof(struct line *), compare_lines);
	for_each_item(item, review)
	{
		if (!item->status || !item->is_chosen ||
		    is_as_shown(&(struct log){sorted, count}, item))
			continue;
		item->conflict = "the zone has changed it since 'alcove changes' showed it";
		item->is_blocked = true;
	}
	return 0;
}
