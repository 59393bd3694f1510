#include "share/fs/prefetch.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>

#include "base/byte_queue.h"
#include "base/clock.h"
#include "base/scope.h"

#define SWEEP_AT_MISSES 48
#define MAX_MISSES 256
#define MISSES_PER_USE 4
#define SIBLINGS_AT_SWEPT 2
/* A larger folder must earn its listing, with one miss for each such part of it. */
#define SMALL_FOLDER_BYTES 16384
#define MAX_QUEUE_BYTES (16384 * sizeof(struct job))
#define MAX_FOLDERS_AT_ONCE 16
#define MAX_HELD 64
#define HOLD_MS 100
#define MAX_TIME_OUTS 2
#define LISTER_IDLE_MS 2000

struct job {
	uint64_t folder;
	bool is_again;
};

TAILQ_HEAD(requests, request);

static struct requests held = TAILQ_HEAD_INITIALIZER(held);
static struct requests listers = TAILQ_HEAD_INITIALIZER(listers);

static struct prefetch {
	unsigned int misses;
	size_t held_count, lister_count;
	struct byte_queue urgent, ahead; /* of jobs */
	uint64_t listers_end_ms;
} prefetch;

static bool add_job(struct byte_queue *queue, const struct node *folder, bool is_again)
{
	if (queue->length >= MAX_QUEUE_BYTES)
		return false;
	byte_queue_append(queue, &(struct job){node_id(folder), is_again}, sizeof(struct job));
	return true;
}

static void want(struct byte_queue *queue, struct node *node)
{
	struct folder *folder = node->folder;

	if (node->mark && !folder->is_wanted && !folder->is_fetched &&
	    folder->bytes / SMALL_FOLDER_BYTES <= folder->misses)
		folder->is_wanted = add_job(queue, node, false);
}

static void want_children(struct node *parent)
{
	scoped_fd int fd = node_reopen(parent, O_RDONLY | O_DIRECTORY);
	_Alignas(struct dirent64) char bytes[8192];
	const struct dirent64 *entry;

	for (ssize_t length; (length = getdents64(fd, bytes, sizeof(bytes))) > 0;)
		for (ssize_t at = 0; at < length; at += entry->d_reclen) {
			entry = (const struct dirent64 *)(bytes + at);

			const struct name *name = name_find(parent, entry->d_name);

			if (name && S_ISDIR(name->node->type))
				want(&prefetch.ahead, name->node);
		}
	/* Listing a folder outdates its atime in the zone. This renews those of many at once. */
	add_job(&prefetch.ahead, parent, true);
}

static void note_swept(const struct node *node)
{
	const struct name *name = SLIST_FIRST(&node->names);
	struct node *parent = name ? name->folder : NULL;

	if (!parent || node_id(parent) == FUSE_ROOT_ID ||
	    ++parent->folder->swept_children != SIBLINGS_AT_SWEPT)
		return;
	parent->folder->misses = MAX(parent->folder->misses, MAX_MISSES / 4);
	if (parent->folder->is_fetched)
		want_children(parent);
	else
		want(&prefetch.urgent, parent);
}

int prefetch_note_miss(struct request *request)
{
	struct folder *folder = request->node->folder;

	prefetch.misses = MIN(prefetch.misses + 1, MAX_MISSES);
	if (prefetch.misses < SWEEP_AT_MISSES || !request->node->mark || folder->is_fetched ||
	    node_id(request->node) == FUSE_ROOT_ID)
		return 0;
	if (!folder->misses++)
		note_swept(request->node);
	want(&prefetch.ahead, request->node);
	if (!folder->is_wanted || folder->time_outs >= MAX_TIME_OUTS ||
	    prefetch.held_count == MAX_HELD || !request_keep(request))
		return 0;
	request->deadline_ms = clock_monotonic_ms() + HOLD_MS;
	TAILQ_INSERT_TAIL(&held, request, link);
	prefetch.held_count++;
	return REQUEST_KEPT;
}

void prefetch_note_use(void)
{
	prefetch.misses -= MIN(prefetch.misses, MISSES_PER_USE);
}

static void let_go(struct request *request)
{
	TAILQ_REMOVE(&held, request, link);
	prefetch.held_count--;
	request_finish(request, 0);
}

static void let_go_of(uint64_t folder, uint64_t node)
{
	for (struct request *request = TAILQ_FIRST(&held), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		if (request->header.nodeid == folder || request->found == node)
			let_go(request);
	}
}

void prefetch_note_listed(uint64_t node)
{
	let_go_of(0, node);
}

void prefetch_note_listing_end(struct node *folder)
{
	bool is_first = !folder->folder->is_fetched;

	folder->folder->is_fetched = true;
	let_go_of(node_id(folder), 0);
	if (is_first && folder->folder->swept_children >= SIBLINGS_AT_SWEPT)
		want_children(folder);
}

int prefetch_await_folders(struct request *request)
{
	if (prefetch.lister_count == ALCOVE_REFRESH_LISTERS || !request_keep(request))
		return EBUSY;
	TAILQ_INSERT_TAIL(&listers, request, link);
	prefetch.lister_count++;
	return REQUEST_KEPT;
}

/* Writes it so that it ends at end. Returns its start, or NULL. */
static char *write_path(const struct node *folder, const char *limit, char *end)
{
	for (char separator = '\0'; node_id(folder) != FUSE_ROOT_ID; separator = '/') {
		const struct name *name = SLIST_FIRST(&folder->names);

		if (!name || strlen(name->text) + 2 > (size_t)(end - limit))
			return NULL;
		*--end = separator;
		end -= strlen(name->text);
		memcpy(end, name->text, strlen(name->text));
		folder = name->folder;
	}
	return end;
}

/* Returns the bytes that it added, which are fewer than ALCOVE_REFRESH_PATH_BYTES. */
static size_t take_job(char *to)
{
	struct byte_queue *queue = prefetch.urgent.length ? &prefetch.urgent : &prefetch.ahead;
	char path[ALCOVE_REFRESH_PATH_BYTES], *end = path + sizeof(path);
	struct job job;

	memcpy(&job, byte_queue_front(queue), sizeof(job));
	byte_queue_drop(queue, sizeof(job));

	struct node *node = node_find(job.folder);

	if (!node || (!job.is_again && (node->folder->is_fetched || node->folder->is_handed_out)))
		return 0;

	char *start = write_path(node, path, end);

	node->folder->is_handed_out = true;
	if (!start)
		return 0;
	*--start = job.is_again ? ALCOVE_REFRESH_AGAIN : ALCOVE_REFRESH_ONCE;
	memcpy(to, start, (size_t)(end - start));
	return (size_t)(end - start);
}

static size_t count_jobs(void)
{
	return (prefetch.urgent.length + prefetch.ahead.length) / sizeof(struct job);
}

static void answer_lister(const char *paths, size_t length)
{
	struct request *request = TAILQ_FIRST(&listers);

	TAILQ_REMOVE(&listers, request, link);
	prefetch.lister_count--;
	request_finish(request, request_put_ioctl(request, paths, length));
}

static void hand_out(uint64_t now_ms)
{
	size_t share = MIN(count_jobs() / ALCOVE_REFRESH_LISTERS + 1, MAX_FOLDERS_AT_ONCE);
	struct alcove_notices paths;
	size_t length = 0;

	while (share-- && count_jobs() && length + ALCOVE_REFRESH_PATH_BYTES <= sizeof(paths))
		length += take_job(paths.bytes + length);
	if (length)
		answer_lister(paths.bytes, length);
	prefetch.listers_end_ms = now_ms + LISTER_IDLE_MS;
}

bool prefetch_needs_listers(uint64_t now_ms)
{
	if (!count_jobs() || now_ms < prefetch.listers_end_ms)
		return false;
	prefetch.listers_end_ms = now_ms + LISTER_IDLE_MS;
	return true;
}

/* A held look-up keeps its folder locked in the zone, and a change to it would wait for that. */
static void end_holds(uint64_t now_ms)
{
	for (struct request *first; (first = TAILQ_FIRST(&held)) &&
				    (now_ms >= first->deadline_ms || !backlog_is_settled());
	     let_go(first)) {
		struct node *folder = node_find(first->header.nodeid);

		if (folder && !folder->folder->time_outs++)
			add_job(&prefetch.urgent, folder, false);
	}
}

uint64_t prefetch_tick(uint64_t now_ms)
{
	end_holds(now_ms);
	while (prefetch.lister_count && count_jobs())
		hand_out(now_ms);
	while (prefetch.lister_count && now_ms >= prefetch.listers_end_ms)
		answer_lister("", 0);
	return MIN(prefetch.held_count ? TAILQ_FIRST(&held)->deadline_ms : UINT64_MAX,
		   prefetch.lister_count ? prefetch.listers_end_ms : UINT64_MAX);
}

void prefetch_stop(void)
{
	while (prefetch.held_count)
		let_go(TAILQ_FIRST(&held));
	while (prefetch.lister_count)
		answer_lister("", 0);
	byte_queue_clear(&prefetch.urgent);
	byte_queue_clear(&prefetch.ahead);
	prefetch = (struct prefetch){0};
}
