#include "share/fs/recheck.h"

#include <dirent.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/backlog.h"
#include "share/fs/changes.h"
#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/hiding.h"
#include "share/fs/settings.h"

#define NODES_PER_STEP 256
/* The coarsest times that a local file system keeps, and a tick. */
#define SLACK_NS (2 * NS_PER_SECOND)

static struct recheck {
	uint64_t *ids; /* NULL between rechecks */
	size_t count, next;
	uint64_t since_ns;
	uint64_t folder; /* the one whose names are being gone through, or 0 */
	int folder_fd;
} recheck;

static bool is_recent(const struct statx *status)
{
	return nanoseconds(status->stx_ctime) + SLACK_NS >= recheck.since_ns;
}

/* The zone may have cached its absence. */
static void check_new_name(struct node *folder, const char *name)
{
	struct statx status;

	if (!strcmp(name, ".") || !strcmp(name, "..") || name_find(folder, name) ||
	    hiding_hides_name(folder, name) ||
	    statx(node_fd(folder), name, AT_SYMLINK_NOFOLLOW, NODE_STATX, &status))
		return;
	if (!is_recent(&status))
		changes_correct_name(folder, name, false);
	else if (S_ISDIR(status.stx_mode))
		changes_assume(folder, name, FAN_CREATE | FAN_ONDIR);
	else
		changes_assume(folder, name, FAN_CREATE | FAN_MODIFY | FAN_CLOSE_WRITE);
}

static void close_folder(void)
{
	if (recheck.folder)
		close(recheck.folder_fd);
	recheck.folder = 0;
}

static void check_some_new_names(void)
{
	_Alignas(struct dirent64) char bytes[4096];
	struct node *folder = node_find(recheck.folder);
	ssize_t length = folder ? getdents64(recheck.folder_fd, bytes, sizeof(bytes)) : 0;
	const struct dirent64 *entry;

	for (ssize_t at = 0; at < length; at += entry->d_reclen) {
		entry = (const struct dirent64 *)(bytes + at);
		check_new_name(folder, entry->d_name);
	}
	if (length <= 0)
		close_folder();
}

static bool still_holds(const struct name *name)
{
	int at = node_fd(name->folder);
	struct statx status;

	return at >= 0 &&
	       !statx(at, name->text, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, NODE_STATX, &status) &&
	       node_is(name->node, &status, at, name->text);
}

static void check_name(struct name *name, bool has_changed)
{
	struct node *folder = name->folder, *node = name->node;
	scoped_memory char *text = memory_printf("%s", name->text);

	if (!name->is_watched)
		changes_correct_name(folder, text, true);
	if (still_holds(name)) {
		if (has_changed && S_ISREG(node->type))
			changes_assume(folder, text, FAN_MODIFY | FAN_CLOSE_WRITE);
		return;
	}
	changes_assume(folder, text, FAN_DELETE | (S_ISDIR(node->type) ? FAN_ONDIR : 0));
	check_new_name(folder, text);
}

static void check_node(struct node *node)
{
	struct statx status;
	bool is_there = !node_stat(node, &status);
	bool has_changed = !is_there || is_recent(&status) ||
			   (!S_ISDIR(node->type) && describe_note(node, &status));

	/* A notice that it already has may lie behind this recheck. */
	node->is_queued = false;
	if (has_changed || SLIST_EMPTY(&node->names))
		node_doubt(node);
	for (struct name *name = SLIST_FIRST(&node->names), *next; name; name = next) {
		next = SLIST_NEXT(name, link);
		check_name(name, has_changed);
	}
	if (!has_changed || !S_ISDIR(node->type))
		return;
	node_outdate_listing(node);
	if (node->mark && (recheck.folder_fd = node_reopen(node, O_RDONLY | O_DIRECTORY)) >= 0)
		recheck.folder = node_id(node);
}

/* Most of what the zone has is not in use, and is cheaper to forget than to check. */
static void begin(uint64_t since_ns)
{
	backlog_begin_recheck();
	recheck = (struct recheck){nodes_ids(), nodes_count(), .since_ns = since_ns};
	backlog_add(&(struct change){.kind = ALCOVE_NOTICE_SHRINK});
}

static void go_on(void)
{
	if (recheck.folder)
		check_some_new_names();
	for (int i = 0; i < NODES_PER_STEP && !recheck.folder && recheck.next < recheck.count;
	     i++) {
		struct node *node = node_find(recheck.ids[recheck.next++]);

		if (node && node->source)
			check_node(node);
		nodes_tidy();
	}
}

bool recheck_step(uint64_t since_ns)
{
	if (recheck.ids && !recheck.folder && recheck.next == recheck.count) {
		recheck_stop();
		return false;
	}
	hiding_forget_paths();
	backlog_jump_queue(true);
	if (recheck.ids)
		go_on();
	else
		begin(since_ns);
	backlog_jump_queue(false);
	return true;
}

void recheck_stop(void)
{
	close_folder();
	free(recheck.ids);
	recheck = (struct recheck){0};
}
