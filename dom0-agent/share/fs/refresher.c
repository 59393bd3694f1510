#include "share/fs/refresher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "share/fs/listers.h"
#include "share/fs/locks.h"
#include "share/fs/overlaid.h"
#include "share/fs/recheck.h"
#include "share/fs/settings.h"

#define MAX_BATCH (sizeof(struct alcove_notices) / sizeof(struct alcove_notice))
#define MAX_LATE_BATCH 32
#define PAUSE_PER_BUSY_MS 2
#define MIN_PAUSE_MS 5
#define MAX_PAUSE_MS 100
#define WAITER_CHECK_MS 100
/* From here on it is quicker for the zone to forget what it does not use. */
#define SHRINK_AT_NOTICES 1024
#define SHRINK_AT_NODES_PER_NOTICE 8
#define SHRINK_PAUSE_MS 10000

static struct refresher {
	uint32_t thread;
	struct request *idle; /* its call for the next batch */
	struct notice *batch[MAX_BATCH];
	size_t batch_count;
	struct alcove_notices wire;
	size_t wire_bytes;
	size_t waiters_named; /* of the present round */
	bool is_making_way;
	uint64_t busy_since_ms, pause_end_ms, waiter_check_ms, shrink_ms;
} refresher;

bool refresher_has_sent(const struct request *request)
{
	return refresher.thread && request->header.pid == refresher.thread;
}

const struct change *refresher_find_change(const struct request *request)
{
	uint32_t index = request->header.gid - 1;

	return index < refresher.batch_count ? &refresher.batch[index]->change : NULL;
}

void refresher_visit(change_visitor *visit, void *context)
{
	for (size_t i = 0; i < refresher.batch_count; i++)
		visit(&refresher.batch[i]->change, context);
}

uint32_t refresher_thread(void)
{
	return refresher.thread;
}

void refresher_restore(uint32_t thread, bool can_refresh)
{
	refresher.thread = thread;
	marks_allow(can_refresh);
}

static void free_batch(void)
{
	while (refresher.batch_count)
		free(refresher.batch[--refresher.batch_count]);
}

static int await_batch(struct request *request, bool can_refresh)
{
	uint64_t now_ms = clock_monotonic_ms();

	if (!refresher.thread)
		refresher_restore(request->header.pid, can_refresh);
	if (!refresher_has_sent(request) || refresher.idle)
		return EBUSY;
	refresher.idle = request;
	free_batch();
	backlog_confirm();
	if (backlog_is_settled() && refresher.busy_since_ms) {
		uint64_t pause_ms = (now_ms - refresher.busy_since_ms) * PAUSE_PER_BUSY_MS;

		refresher.pause_end_ms = now_ms + MIN(MAX(pause_ms, MIN_PAUSE_MS), MAX_PAUSE_MS);
		refresher.busy_since_ms = 0;
	}
	return REQUEST_KEPT;
}

static int locate(struct request *request)
{
	struct alcove_place place = {0};
	const struct node *node = buffers_read(&request->data, &place.node, sizeof(place.node))
					  ? node_find(place.node)
					  : NULL;
	const struct name *name = node ? SLIST_FIRST(&node->names) : NULL;

	if (!node)
		return ESTALE;
	(void)snprintf(place.name, sizeof(place.name), "%s", name ? name->text : "");
	place.node = name ? node_id(name->folder) : FUSE_ROOT_ID;
	return request_put_ioctl(request, &place, sizeof(place));
}

/* Only init can open the tree's root, or a workload that is free to wreck its zone anyway. */
int refresher_take_ioctl(struct request *request)
{
	uint32_t command = request->in.ioctl.cmd;
	uint64_t unique;

	if (request->header.nodeid != FUSE_ROOT_ID || !request->header.pid)
		return ENOTTY;
	if (command == ALCOVE_REFRESH_NEXT || command == ALCOVE_REFRESH_NEXT_UNCACHED)
		return await_batch(request, command == ALCOVE_REFRESH_NEXT);
	if (command == ALCOVE_REFRESH_WORK || command == ALCOVE_REFRESH_MORE)
		return listers_await_work(request);
	if (command == ALCOVE_REFRESH_LOCATE)
		return locate(request);
	if (command != ALCOVE_REFRESH_INTERRUPT ||
	    !buffers_read(&request->data, &unique, sizeof(unique)))
		return ENOTTY;
	locks_interrupt(unique);
	return request_put_ioctl(request, "", 0);
}

/* Returns false if the batch is full. */
static bool put(struct alcove_notice *notice, const char *name, const char *new_name)
{
	size_t bytes =
		roundup(sizeof(*notice) + strlen(name) + strlen(new_name) + 2, sizeof(uint64_t));
	char *place = refresher.wire.bytes + refresher.wire_bytes;

	if (refresher.wire_bytes + bytes > sizeof(refresher.wire))
		return false;
	notice->bytes = (uint16_t)bytes;
	memset(place, 0, bytes);
	stpcpy(stpcpy(mempcpy(place, notice, sizeof(*notice)), name) + 1, new_name);
	refresher.wire_bytes += bytes;
	return true;
}

/* With none, the next opening drops the pages. */
static bool has_cached_reader(const struct node *node)
{
	const struct handle *handle;

	LIST_FOREACH(handle, &node->handles, link)
		if (handle->access != O_WRONLY)
			return true;
	return false;
}

/* Leaves out what the zone has forgotten meanwhile. Returns false if that leaves nothing to tell.
 */
static bool bring_up_to_date(struct change *change)
{
	const struct node *node = node_find(change->node);

	if (change->kind == ALCOVE_NOTICE_MOMENT) {
		change->node = overlaid_take_moment();
		return true;
	}
	change->folder = node_id(node_find(change->folder));
	change->new_folder = node_id(node_find(change->new_folder));
	change->node = node && node->lookups ? change->node : 0;
	if (change->kind == ALCOVE_NOTICE_NODE && change->node && has_cached_reader(node))
		change->flags |= ALCOVE_NOTICE_PAGES;
	if (change->kind == ALCOVE_NOTICE_MOVED)
		return change->folder || change->new_folder;
	return change->kind == ALCOVE_NOTICE_SHRINK || change->folder || change->node;
}

/* Returns false if the batch is full. */
static bool take_notice(struct notice *notice)
{
	struct change *change = &notice->change;
	struct node *node = change->kind == ALCOVE_NOTICE_NODE ? node_find(change->node) : NULL;
	bool is_wanted = bring_up_to_date(change);

	if (is_wanted && !put(&(struct alcove_notice){.kind = change->kind,
						      .flags = change->flags,
						      .node = change->node,
						      .folder = change->folder,
						      .new_folder = change->new_folder},
			      change->name, change->new_name))
		return false;
	if (node)
		node->is_queued = false;
	backlog_take(notice);
	if (is_wanted)
		refresher.batch[refresher.batch_count++] = notice;
	else
		free(notice);
	return true;
}

/* A recheck takes one step for each tick, and only once what it found before is confirmed. */
static void take_notices(void)
{
	bool has_stepped = false;

	for (struct notice *notice; (notice = backlog_front());) {
		if (notice->change.kind != NOTICE_RECHECK) {
			if (!take_notice(notice))
				return;
			continue;
		}
		if (refresher.wire_bytes || has_stepped)
			return;
		has_stepped = true;
		if (!recheck_step(notice->change.since_ns))
			take_notice(notice);
	}
}

static void take_late_notices(void)
{
	for (struct notice *notice; refresher.batch_count < MAX_LATE_BATCH &&
				    (notice = backlog_front_late()) && take_notice(notice);)
		continue;
}

/* virtio-fs tells nobody when a waiter gets a signal, so the refresher has to look. */
static void name_waiters(uint64_t now_ms)
{
	const struct request *waiter;
	size_t index = 0;

	if (now_ms < refresher.waiter_check_ms)
		return;
	TAILQ_FOREACH(waiter, &lock_waiters, link) {
		if (index++ < refresher.waiters_named)
			continue;
		if (!put(&(struct alcove_notice){.kind = ALCOVE_NOTICE_WAITER,
						 .thread = waiter->header.pid,
						 .node = waiter->header.unique},
			 "", ""))
			return;
		refresher.waiters_named++;
	}
	refresher.waiters_named = 0;
	refresher.waiter_check_ms = now_ms + WAITER_CHECK_MS;
}

static void shrink_if_wise(uint64_t now_ms)
{
	size_t length = backlog_length();
	bool is_behind =
		length >= SHRINK_AT_NOTICES && length * SHRINK_AT_NODES_PER_NOTICE >= nodes_count();

	if (now_ms < refresher.shrink_ms || !marks.count ||
	    (!is_behind && nodes_bytes() < settings.cache_bytes))
		return;
	refresher.shrink_ms = now_ms + SHRINK_PAUSE_MS;
	backlog_jump_queue(true);
	backlog_add(&(struct change){.kind = ALCOVE_NOTICE_SHRINK});
	backlog_jump_queue(false);
	take_notice(backlog_front());
}

static void fill_batch(uint64_t now_ms)
{
	refresher.wire_bytes = 0;
	if (refresher_is_ready(now_ms) || backlog_is_awaited()) {
		shrink_if_wise(now_ms);
		if (!refresher.wire_bytes)
			take_notices();
		if (!refresher.wire_bytes && !backlog_is_settled())
			backlog_confirm();
	}
	if (refresher.is_making_way)
		refresher.pause_end_ms = now_ms + MAX_PAUSE_MS;
	refresher.is_making_way = false;
	if (refresher_is_ready(now_ms) && backlog_is_settled())
		take_late_notices();
	if (refresher.wire_bytes && !refresher.busy_since_ms)
		refresher.busy_since_ms = now_ms;
	if (listers_are_needed(now_ms))
		put(&(struct alcove_notice){.kind = ALCOVE_NOTICE_SWEEP}, "", "");
	name_waiters(now_ms);
}

bool refresher_is_replaying(void)
{
	return refresher.batch_count;
}

void refresher_make_way(struct request *request)
{
	refresher.is_making_way |= backlog_front_late() != NULL;
	/* Other notices may need the lock that the look-up holds, so it cannot wait for those. */
	if (!refresher_is_replaying() || !backlog_is_settled())
		return;
	/* This one says nothing, but is confirmed only after the present batch. */
	backlog_add(&(struct change){.kind = ALCOVE_NOTICE_NODE});
	request->needs_settling = true;
}

bool refresher_is_ready(uint64_t now_ms)
{
	return refresher.idle && now_ms >= refresher.pause_end_ms;
}

uint64_t refresher_tick(uint64_t now_ms)
{
	struct request *request = refresher.idle;

	if (!request)
		return UINT64_MAX;
	/* It is the server's turn, which for a recheck may be long. */
	request_note_progress();
	fill_batch(now_ms);
	if (refresher.wire_bytes) {
		refresher.idle = NULL;
		request_finish(request,
			       request_put_ioctl(request, &refresher.wire, refresher.wire_bytes));
		return UINT64_MAX;
	}
	if (backlog_length() && (refresher_is_ready(now_ms) || backlog_is_awaited()))
		return now_ms;
	return MIN(now_ms < refresher.pause_end_ms ? refresher.pause_end_ms : UINT64_MAX,
		   TAILQ_EMPTY(&lock_waiters) ? UINT64_MAX : refresher.waiter_check_ms);
}

void refresher_stop(void)
{
	if (refresher.idle)
		request_finish(refresher.idle, ENODEV);
	free_batch();
	recheck_stop();
	marks_allow(false);
	refresher = (struct refresher){0};
}
