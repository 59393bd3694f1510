#include "share/fs/saving.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/changes.h"
#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/locks.h"
#include "share/fs/overlaid.h"
#include "share/fs/prefetch.h"
#include "share/fs/refresher.h"
#include "share/fs/settings.h"

#define VERSION 1

struct head {
	uint32_t version, refresher;
	struct node_ids last_ids;
	uint64_t settled_ns, are_marks_allowed;
};

enum record_kind {
	RECORD_NODE = 1,       /* id; all nodes come first */
	RECORD_NAME = 2,       /* id, folder and a text; a folder's comes before those within it */
	RECORD_HANDLE = 3,     /* id, handle; then the access mode in place of a type */
	RECORD_DOUBT = 4,      /* id */
	RECORD_CORRECTION = 5, /* folder and a text */
};

#define IS_GHOST 0x1
#define IS_STALE 0x2
#define IS_MARKED 0x4
#define IS_DIRECT 0x8

/* Its text follows it, and for a node its details do. */
struct record {
	uint8_t kind, flags;
	uint16_t type;
	uint32_t text_bytes;
	uint64_t id;
	union {
		uint64_t lookups, folder, handle;
	};
};

struct details {
	uint64_t inode, birth_ns, fingerprint;
	uint64_t absences; /* of a folder */
};

static void put(struct byte_queue *state, struct record record, const char *text)
{
	record.text_bytes = (uint32_t)strlen(text);
	byte_queue_append(state, &record, sizeof(record));
	byte_queue_append(state, text, record.text_bytes);
}

static void put_node(struct byte_queue *state, const struct node *node)
{
	struct details details = {node->inode, node->birth_ns, node->fingerprint,
				  S_ISDIR(node->type) ? node->folder->absences : 0};

	put(state,
	    (struct record){RECORD_NODE, node->source ? 0 : IS_GHOST, node->type,
			    .id = node_id(node), .lookups = node->lookups},
	    "");
	byte_queue_append(state, &details, sizeof(details));
}

static void put_names(struct byte_queue *state, const struct node *node)
{
	const struct name *name;

	SLIST_FOREACH(name, &node->names, link)
		put(state,
		    (struct record){RECORD_NAME,
				    (node->mark ? IS_MARKED : 0) |
					    (node->is_indexed ? 0 : IS_STALE),
				    .id = node_id(node), .folder = node_id(name->folder)},
		    name->text);
}

static int put_handles(struct byte_queue *state, struct node *node, struct error *error)
{
	const struct name *name = SLIST_FIRST(&node->names);
	const struct handle *handle;
	struct statx status;

	LIST_FOREACH(handle, &node->handles, link) {
		if (handle->is_flocked || (locks_are_used(node) && locks_hold_ranges()))
			return error_set(error, EBUSY, "it holds a lock on %s in a host directory",
					 name ? name->text : "a file");
		if (handle->access != O_RDONLY &&
		    (!name || node_stat(node, &status) || !status.stx_nlink))
			return error_set(error, EBUSY,
					 "it writes to a deleted file of a host directory");
		put(state,
		    (struct record){RECORD_HANDLE, handle->is_direct ? IS_DIRECT : 0,
				    (uint16_t)handle->access, .id = node_id(node),
				    .handle = handle->entry.key},
		    "");
	}
	return 0;
}

/* The events themselves are lost. */
static void put_change(const struct change *change, void *state)
{
	if (change->kind == ALCOVE_NOTICE_MOMENT)
		return;
	if (change->folder)
		put(state, (struct record){RECORD_CORRECTION, .folder = change->folder},
		    change->name);
	if (change->new_folder)
		put(state, (struct record){RECORD_CORRECTION, .folder = change->new_folder},
		    change->new_name);
	put(state, (struct record){RECORD_DOUBT, .id = change->node}, "");
	put(state, (struct record){RECORD_DOUBT, .id = change->victim}, "");
}

struct ranked {
	size_t depth;
	struct node *node;
};

/* Every folder comes before any file, which may have names at several depths. */
static size_t depth_of(const struct node *node)
{
	size_t depth = 0;

	if (!S_ISDIR(node->type))
		return SIZE_MAX;
	for (const struct name *name; (name = SLIST_FIRST(&node->names)); node = name->folder)
		depth++;
	return depth;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked *one = left, *other = right;

	if (one->depth != other->depth)
		return one->depth < other->depth ? -1 : 1;
	return node_id(one->node) < node_id(other->node) ? -1 : 1;
}

int saving_write(struct byte_queue *state, struct error *error)
{
	/* The order that thaws the workload waits at the barrier in their stead. */
	prefetch_stop();
	request_end_waits();

	struct head head = {VERSION, refresher_thread(), nodes_last_ids, backlog_settled_ns(),
			    marks_are_allowed()};
	size_t count = nodes_count();
	scoped_memory uint64_t *ids = nodes_ids();
	scoped_memory struct ranked *all = memory_zeroed(count * sizeof(*all));

	for (size_t i = 0; i < count; i++)
		all[i] = (struct ranked){depth_of(node_find(ids[i])), node_find(ids[i])};
	qsort(all, count, sizeof(*all), compare_ranks);
	byte_queue_append(state, &head, sizeof(head));
	for (size_t i = 0; i < count; i++)
		put_node(state, all[i].node);
	for (size_t i = 0; i < count; i++)
		put_names(state, all[i].node);
	for (size_t i = 0; i < count; i++)
		if (put_handles(state, all[i].node, error))
			return -1;
	refresher_visit(put_change, state);
	backlog_visit(put_change, state);
	return 0;
}

static bool get(struct byte_queue *state, void *to, size_t bytes)
{
	if (state->length < bytes)
		return false;
	if (bytes)
		memcpy(to, byte_queue_front(state), bytes);
	byte_queue_drop(state, bytes);
	return true;
}

static bool take_node(struct byte_queue *state, const struct record *record)
{
	bool is_root = record->id == FUSE_ROOT_ID;
	struct node *node =
		is_root ? node_find(FUSE_ROOT_ID)
			: node_restore(record->id, record->type & S_IFMT, record->flags & IS_GHOST);
	struct details details;

	/* Held until all is read, since a folder may have no look-ups and no names within it yet.
	 */
	if (node && !is_root)
		node->holds++;
	if (!node || !get(state, &details, sizeof(details)))
		return false;
	if (S_ISDIR(node->type))
		node->folder->absences = details.absences;
	if (is_root)
		return true;
	node->lookups = record->lookups;
	node->inode = details.inode;
	node->birth_ns = details.birth_ns;
	node->fingerprint = details.fingerprint;
	return true;
}

/* A source that is a single file is whatever its path leads to now, as at any start. */
static bool is_same_file(const struct node *node, const struct node *folder,
			 const struct statx *status)
{
	return node->type == (status->stx_mode & S_IFMT) &&
	       (S_ISDIR(node->type) || node_id(folder) == FUSE_ROOT_ID ||
		(node->inode == status->stx_ino &&
		 (!node->birth_ns || node->birth_ns == nanoseconds(status->stx_btime))));
}

static void find_again(struct node *node, struct node *folder, const char *text)
{
	const struct cover *cover = name_cover(folder, text);
	struct statx status;

	if (!(cover && cover->is_hidden && !S_ISLNK(node->type)) && node_fd(folder) >= 0 &&
	    !statx(node_fd(folder), text, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, NODE_STATX,
		   &status) &&
	    is_same_file(node, folder, &status))
		node_give_file(node, folder, text, &status);
}

/* A name that no longer holds is kept too, so that the recheck has the zone drop it. */
static bool take_name(const struct record *record, struct node *node, const char *text)
{
	struct node *folder = node_find(record->folder);

	if (!node || record->id == FUSE_ROOT_ID || !folder || !S_ISDIR(folder->type) ||
	    !name_is_component(text) || nodes_bytes() >= settings.max_bytes)
		return false;
	if (node->source && folder->source && !node->is_indexed && !(record->flags & IS_STALE))
		find_again(node, folder, text);
	name_set(folder, text, node);
	if ((record->flags & IS_MARKED) && node->is_indexed)
		describe_watch_file(node);
	nodes_tidy();
	return true;
}

static bool take_handle(const struct record *record, struct node *node)
{
	if (!node || !S_ISREG(node->type) || record->type > O_RDWR)
		return false;

	scoped_fd int fd = node_reopen(node, record->type);
	struct handle *handle = fd < 0 ? NULL : handle_restore(record->handle, node, fd);

	if (!handle)
		return fd < 0;
	take_fd(&fd);
	handle->access = record->type;
	handle->is_direct = record->flags & IS_DIRECT;
	return true;
}

static bool take_record(struct byte_queue *state)
{
	char text[NAME_MAX + 1] = "";
	struct record record;

	if (!get(state, &record, sizeof(record)) || record.text_bytes > NAME_MAX ||
	    !get(state, text, record.text_bytes))
		return false;

	struct node *node = node_find(record.id), *folder = node_find(record.folder);

	if (record.kind == RECORD_NODE)
		return take_node(state, &record);
	if (record.kind == RECORD_NAME)
		return take_name(&record, node, text);
	if (record.kind == RECORD_HANDLE)
		return take_handle(&record, node);
	if (record.kind == RECORD_DOUBT)
		node_doubt(node);
	if (record.kind == RECORD_CORRECTION && folder && S_ISDIR(folder->type) &&
	    name_is_component(text))
		changes_correct_name(folder, text, true);
	return record.kind == RECORD_DOUBT || record.kind == RECORD_CORRECTION;
}

static void let_nodes_go(void)
{
	size_t count = nodes_count();
	scoped_memory uint64_t *ids = nodes_ids();

	for (size_t i = 0; i < count; i++) {
		node_find(ids[i])->holds -= ids[i] != FUSE_ROOT_ID;
		node_forget(node_find(ids[i]), 0);
	}
	nodes_tidy();
}

int saving_read(struct byte_queue *state, struct error *error)
{
	struct head head;
	bool is_sound = get(state, &head, sizeof(head)) && head.version == VERSION &&
			head.last_ids.node >= FUSE_ROOT_ID && head.last_ids.node <= INT64_MAX &&
			head.last_ids.handle <= INT64_MAX;

	if (is_sound) {
		nodes_last_ids = head.last_ids;
		refresher_restore(head.refresher, head.are_marks_allowed);
		describe_watch_folder(node_find(FUSE_ROOT_ID));
		overlaid_note_events();
	}
	while (is_sound && state->length)
		is_sound = take_record(state);
	let_nodes_go();
	if (!is_sound)
		return error_set(error, EBADMSG, "its saved state makes no sense");
	backlog_recheck_since(head.settled_ns);
	return 0;
}
