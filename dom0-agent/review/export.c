#include "review/export.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

struct reader {
	struct review *review;
	FILE *input;
	struct error *error;
	struct hasher hasher;
	uint64_t text_bytes, bytes, spool_bytes;
	char piece[ALCOVE_REVIEW_PIECE_BYTES];
};

static int refuse(struct reader *reader, const char *why)
{
	return error_set(reader->error, EBADMSG, "the zone's changes are refused: %s", why);
}

static int get(struct reader *reader, void *bytes, size_t length)
{
	if (fread(bytes, 1, length, reader->input) != length)
		return error_set(reader->error, EPIPE, "the zone's changes are cut short");
	return 0;
}

/* Takes what the piece holds. */
static char *make_text(struct reader *reader, size_t length)
{
	if (!length || length >= PATH_MAX || memchr(reader->piece, '\0', length))
		refuse(reader, "a path is malformed");
	else if ((reader->text_bytes += length) > EXPORT_MAX_TEXT_BYTES)
		refuse(reader, "its paths are too long in all");
	else
		return memory_printf("%.*s", (int)length, reader->piece);
	return NULL;
}

static bool is_plain(const char *path)
{
	for (const char *part = path, *end;; part = end + 1) {
		end = strchrnul(part, '/');

		size_t length = (size_t)(end - part);

		if (length > NAME_MAX || (length <= 2 && !strncmp(part, "..", length)))
			return false;
		if (!*end)
			return true;
	}
}

static int take_piece(struct reader *reader, struct item *item, uint32_t length)
{
	const char *piece = reader->piece;
	bool is_hole = !*piece && !memcmp(piece, piece + 1, length - 1);

	hasher_add(&reader->hasher, piece, length);
	item->size += length;
	if (S_ISLNK(item->mode))
		return item->target ? refuse(reader, "a link is malformed")
				    : -!(item->target = make_text(reader, length));
	if (reader->review->spool < 0 || !item->is_chosen)
		return 0;
	/* A short write sets no errno. */
	errno = ENOSPC;
	if (!is_hole &&
	    pwrite(reader->review->spool, piece, length, (off_t)reader->spool_bytes) != length)
		return error_from_errno(reader->error,
					"cannot keep the changes; set TMPDIR to a larger place");
	reader->spool_bytes += length;
	return 0;
}

static int get_contents(struct reader *reader, struct item *item)
{
	uint32_t length;

	item->offset = reader->spool_bytes;
	hasher_start(&reader->hasher);
	for (bool was_full = true;; was_full = length == sizeof(reader->piece)) {
		if (get(reader, &length, sizeof(length)))
			return -1;
		if (!length)
			break;
		if (length > sizeof(reader->piece) || !was_full)
			return refuse(reader, "a file is malformed");
		if ((reader->bytes += length) > EXPORT_MAX_BYTES)
			return refuse(reader, "they are over 64 GiB");
		if (get(reader, reader->piece, length) || take_piece(reader, item, length))
			return -1;
	}
	item->digest = hasher_finish(&reader->hasher);
	return S_ISLNK(item->mode) && !item->target ? refuse(reader, "a link is empty") : 0;
}

static bool is_mode(uint32_t mode)
{
	return !mode || (!(mode & ~(S_IFMT | ALLPERMS)) &&
			 (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
			  S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode)));
}

static int get_item(struct reader *reader, const struct alcove_review_entry *entry)
{
	struct review *review = reader->review;
	size_t count = review->items.count;

	if (entry->mount >= review->source_count || entry->path_length >= PATH_MAX ||
	    !is_mode(entry->mode) || entry->reserved || entry->base.reserved)
		return refuse(reader, "an entry is malformed");
	if (count && entry->mount < review->items.each[count - 1].mount)
		return refuse(reader, "a mount is out of order");
	if (count == EXPORT_MAX_ITEMS)
		return refuse(reader, "there are over a million");

	char *path = get(reader, reader->piece, entry->path_length)
			     ? NULL
			     : make_text(reader, entry->path_length);

	if (!path)
		return -1;
	if (!(count & (count - 1)))
		review->items.each =
			memory_resize(review->items.each, (2 * count + 1) * sizeof(struct item));

	struct item *item = &review->items.each[review->items.count++];

	*item = (struct item){entry->mount,
			      (uint32_t)count,
			      path,
			      entry->mode,
			      .base = entry->base,
			      .is_chosen = review_is_named(review, entry->mount, path)};
	if (!is_plain(path))
		return refuse(reader, "a path is not within its mount");
	return S_ISREG(item->mode) || S_ISLNK(item->mode) ? get_contents(reader, item) : 0;
}

static int find_parents(struct reader *reader)
{
	struct review *review = reader->review;

	for_each_item(item, review) {
		const char *slash = strrchr(item->path, '/');

		if (item > review->items.each && !review_compare_items(item - 1, item))
			return refuse(reader, "a path comes twice");
		if (!slash)
			continue;

		scoped_memory char *folder =
			memory_printf("%.*s", (int)(slash - item->path), item->path);

		item->parent = review_find(review, item->mount, folder);
		if (!item->parent || (item->mode && !S_ISDIR(item->parent->mode)))
			return refuse(reader, "a path lies in no folder");
		if (item->parent->number > item->number)
			return refuse(reader, "a path is out of order");
	}
	return 0;
}

static int get_all(struct reader *reader)
{
	struct review *review = reader->review;
	struct alcove_review_entry entry;
	uint32_t version;

	if (get(reader, &version, sizeof(version)))
		return -1;
	if (version != ALCOVE_REVIEW_VERSION)
		return refuse(reader, "their format is unknown");
	for (;;) {
		if (get(reader, &entry, sizeof(entry)))
			return -1;
		if (!memcmp(&entry, &(struct alcove_review_entry){0}, sizeof(entry)))
			break;
		if (get_item(reader, &entry))
			return -1;
	}
	if (review->spool >= 0 && ftruncate(review->spool, (off_t)reader->spool_bytes))
		return error_from_errno(reader->error, "cannot keep the changes");
	if (review->items.count)
		qsort(review->items.each, review->items.count, sizeof(struct item),
		      review_compare_items);
	return find_parents(reader);
}

int export_read(struct review *review, FILE *input, struct error *error)
{
	scoped_memory struct reader *reader = memory_zeroed(sizeof(*reader));

	reader->review = review;
	reader->input = input;
	reader->error = error;

	int result = get_all(reader);

	hasher_release(&reader->hasher);
	return result;
}
