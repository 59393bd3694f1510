#include "share/fs/prefetch.h"

#include <dirent.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/scope.h"
#include "share/fs/descriptors.h"
#include "share/fs/listers.h"

#define SWEEP_AT_MISSES 48
#define MAX_MISSES 256
#define MISSES_PER_USE 4
#define SIBLINGS_AT_SWEPT 2
/* A larger folder must earn its listing, with one miss for each such part of it. */
#define SMALL_FOLDER_BYTES 16384
#define MAX_HELD 64
/* In the listers' steps, so that it suits a slow machine as well as a fast one. */
#define HOLD_STEPS 1024
#define MAX_TIME_OUTS 2

static TAILQ_HEAD(, request) held = TAILQ_HEAD_INITIALIZER(held);

static struct prefetch {
	unsigned int misses;
	size_t held_count;
} prefetch;

static bool is_worth_listing(const struct node *node)
{
	const struct folder *folder = node->folder;

	return node->mark && !folder->is_fetched &&
	       folder->bytes / SMALL_FOLDER_BYTES <= folder->misses;
}

static void want(struct node *node, bool is_urgent)
{
	if (!node->folder->is_wanted && is_worth_listing(node))
		node->folder->is_wanted = listers_list(node, is_urgent);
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
				want(name->node, false);
		}
	/* Listing a folder outdates its atime in the zone. This renews those of many at once. */
	parent->folder->awaits_relisting = listers_list_again(parent);
}

static struct node *parent_of(const struct node *node)
{
	return SLIST_EMPTY(&node->names) ? NULL : SLIST_FIRST(&node->names)->folder;
}

static void note_swept(const struct node *node)
{
	struct node *parent = parent_of(node);

	if (!parent || node_id(parent) == FUSE_ROOT_ID ||
	    ++parent->folder->swept_children != SIBLINGS_AT_SWEPT)
		return;
	parent->folder->misses = MAX(parent->folder->misses, MAX_MISSES / 4);
	if (parent->folder->is_fetched)
		want_children(parent);
	else
		want(parent, true);
}

static int hold(struct request *request)
{
	if (prefetch.held_count == MAX_HELD || !listers_have_work() || !request_keep(request))
		return 0;
	request->last_step = listers_count_steps() + HOLD_STEPS;
	TAILQ_INSERT_TAIL(&held, request, link);
	prefetch.held_count++;
	return REQUEST_KEPT;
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

	const struct node *parent = parent_of(request->node);

	/* A parent is read by one lister, who would wait in line behind the others at each page. */
	if (!parent || !parent->folder->is_wanted || parent->folder->is_fetched ||
	    parent->folder->swept_children < SIBLINGS_AT_SWEPT)
		want(request->node, false);
	if (!is_worth_listing(request->node) || folder->time_outs >= MAX_TIME_OUTS)
		return 0;
	return hold(request);
}

int prefetch_note_look(struct request *request)
{
	const struct node *node = request->node, *parent = parent_of(node);

	if (!S_ISDIR(node->type) || !node->folder->is_fetched || !parent ||
	    !parent->folder->awaits_relisting)
		return 0;
	request->found = node_id(node);
	return hold(request);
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

void prefetch_note_listing(struct node *folder, bool is_at_end)
{
	bool is_first = !folder->folder->is_fetched;

	listers_note_step();
	if (!is_at_end)
		return;
	folder->folder->is_fetched = true;
	folder->folder->awaits_relisting = false;
	let_go_of(node_id(folder), 0);
	if (is_first && folder->folder->swept_children >= SIBLINGS_AT_SWEPT)
		want_children(folder);
}

/* A held look-up keeps its folder locked in the zone, and a change to it would wait for that. */
static bool must_let_go(const struct request *request, uint64_t now_ms)
{
	return listers_count_steps() >= request->last_step || now_ms >= listers_stall_ms() ||
	       !listers_have_work() || !backlog_is_settled();
}

uint64_t prefetch_tick(uint64_t now_ms)
{
	for (struct request *first; (first = TAILQ_FIRST(&held)) && must_let_go(first, now_ms);
	     let_go(first)) {
		struct node *folder = node_find(first->header.nodeid);

		if (folder && !folder->folder->is_fetched && !folder->folder->time_outs++)
			listers_list(folder, true);
	}

	uint64_t next_ms = listers_tick(now_ms);

	return MIN(next_ms, prefetch.held_count ? listers_stall_ms() : UINT64_MAX);
}

void prefetch_stop(void)
{
	while (prefetch.held_count)
		let_go(TAILQ_FIRST(&held));
	listers_stop();
	prefetch = (struct prefetch){0};
}
