#include "share/fs/nodes.h"

#include <ctype.h>
#include <linux/fuse.h>
#include <string.h>

#include "base/byte_queue.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/backlog.h"
#include "share/fs/descriptors.h"
#include "share/fs/settings.h"

/* What malloc and the tables add to each node or name. */
#define OVERHEAD_BYTES 32
/* Birth times are as coarse as the scheduler's tick, so they do not tell young files apart. */
#define YOUNG_NS (100 * NS_PER_MS)

struct node_ids nodes_last_ids;

static struct table by_id, by_inode, names, handles;
static struct byte_queue unwanted; /* the ids of nodes that may have no use left */
static size_t used_bytes;

size_t nodes_count(void)
{
	return by_id.count;
}

size_t nodes_bytes(void)
{
	return used_bytes;
}

uint64_t *nodes_ids(void)
{
	return table_keys(&by_id);
}

struct node *node_find(uint64_t id)
{
	struct table_entry *entry = table_find(&by_id, id);

	return entry ? TABLE_OWNER(entry, struct node, by_id) : NULL;
}

static void reconsider(const struct node *node)
{
	if (!node->lookups)
		byte_queue_append(&unwanted, &node->by_id.key, sizeof(node->by_id.key));
}

/* Names. */

static uint64_t name_key(const struct node *folder, const char *text)
{
	return table_hash(node_id(folder), text, strlen(text));
}

bool name_is_component(const char *name)
{
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

uint64_t name_bit(const char *text)
{
	return 1ULL << (table_hash(0, text, strlen(text)) >> 32) % 64;
}

static size_t name_bytes(const char *text)
{
	return sizeof(struct name) + strlen(text) + 1;
}

struct name *name_find(const struct node *folder, const char *text)
{
	TABLE_FOREACH(entry, &names, name_key(folder, text)) {
		struct name *name = TABLE_OWNER(entry, struct name, entry);

		if (name->folder == folder && !strcmp(name->text, text))
			return name;
	}
	return NULL;
}

static bool is_ascii(const char *text)
{
	while (*text && isascii(*text))
		text++;
	return !*text;
}

static bool are_one_file(int at, const char *first, const char *second)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
	struct statx one, other;

	return !statx(at, first, flags, STATX_INO, &one) &&
	       !statx(at, second, flags, STATX_INO, &other) && one.stx_ino == other.stx_ino &&
	       source_device(&one) == source_device(&other);
}

/* Unicode folds some other letters to ASCII ones, so only the file system can judge such names. */
const struct cover *name_cover(struct node *folder, const char *text)
{
	const struct cover *way = folder->folder->cover, *cover = covers_find(way, text);

	if (cover || !way)
		return cover;
	for (cover = way->children; cover; cover = cover->next)
		if ((!strcasecmp(cover->name, text) || !is_ascii(text) || !is_ascii(cover->name)) &&
		    are_one_file(node_fd(folder), cover->name, text))
			break;
	return cover;
}

void name_drop(struct name *name)
{
	table_remove(&names, &name->entry);
	SLIST_REMOVE(&name->node->names, name, name, link);
	if (!SLIST_EMPTY(&name->node->names))
		node_close_fd(name->node);
	node_use_fd(name->node);
	name->folder->holds--;
	reconsider(name->folder);
	used_bytes -= name_bytes(name->text) + OVERHEAD_BYTES;
	free(name);
}

/* After the host has turned folders inside out, an old name could close a circle. */
static void make_way_for_folder(struct node *folder, struct node *node)
{
	struct name *name = node->holds ? SLIST_FIRST(&folder->names) : NULL;

	while (name && name->folder != node)
		name = SLIST_FIRST(&name->folder->names);
	if (name)
		name_drop(name);
	if (!SLIST_EMPTY(&node->names))
		name_drop(SLIST_FIRST(&node->names));
}

void name_set(struct node *folder, const char *text, struct node *node)
{
	struct name *name = name_find(folder, text);

	if (name && name->node != node) {
		node_doubt(name->node);
		name_drop(name);
		name = NULL;
	}
	/* A rename by a name that the host has since given to another folder. */
	if (node == folder) {
		node_doubt(node);
		return;
	}
	if (name) {
		SLIST_REMOVE(&node->names, name, name, link);
	} else {
		if (S_ISDIR(node->type))
			make_way_for_folder(folder, node);
		name = memory_zeroed(name_bytes(text));
		used_bytes += name_bytes(text) + OVERHEAD_BYTES;
		stpcpy(name->text, text);
		name->folder = folder;
		name->node = node;
		folder->holds++;
		table_add(&names, &name->entry, name_key(folder, text));
	}
	name->is_watched = folder->mark;
	SLIST_INSERT_HEAD(&node->names, name, link);
	node_use_fd(node);
	/* It stays when the host moves the folder, as a mount within it would. */
	if (S_ISDIR(node->type) && !node->folder->cover)
		node->folder->cover = name_cover(folder, text);
}

/* Nodes. */

static size_t node_bytes(mode_t type)
{
	return sizeof(struct node) + (S_ISDIR(type) ? sizeof(struct folder) : 0);
}

static bool is_full(void)
{
	errno = ENOMEM;
	return used_bytes >= settings.max_bytes;
}

static struct node *make_node(uint64_t id, mode_t type)
{
	if (is_full())
		return NULL;

	struct node *node = memory_zeroed(node_bytes(type));

	used_bytes += node_bytes(type) + OVERHEAD_BYTES;
	node->type = type;
	node->fd = -1;
	table_add(&by_id, &node->by_id, id);
	reconsider(node);
	return node;
}

struct node *node_make_ghost(mode_t type)
{
	return make_node(++nodes_last_ids.node, type);
}

/* A copy up gives an overlay's file a new birth time. */
static uint64_t birth_of(const struct source *source, const struct statx *status)
{
	return (status->stx_mask & STATX_BTIME) && source->is_local && !source->is_overlay
		       ? nanoseconds(status->stx_btime)
		       : 0;
}

bool node_is(const struct node *node, const struct statx *status, int at, const char *path)
{
	return node->is_indexed && node->source->mount_id == status->stx_mnt_id &&
	       node->inode == status->stx_ino && node->device == source_device(status) &&
	       node->type == (status->stx_mode & S_IFMT) &&
	       node->birth_ns == birth_of(node->source, status) &&
	       (!node->generation || (node->fd >= 0 && node->source->is_local) ||
		node->generation == marks_generation(at, path));
}

static bool is_twin(const struct source *source, const struct statx *status)
{
	return source->is_overlay && !S_ISDIR(status->stx_mode) && status->stx_nlink > 1;
}

/* Returns false with errno. */
static bool identify(struct node *node, const struct node *folder, const struct statx *status,
		     int at, const char *path)
{
	struct source *source = source_find(status);
	scoped_fd int top = source || !*path ? -1 : nodes_open_name(at, path);

	if (!source && *path && top < 0)
		return false;
	if (!source)
		source = source_add(*path ? top : at, status, folder ? folder->source : NULL);
	source->uses++;
	if (node->source)
		source_release(node->source);
	node->source = source;
	node->inode = status->stx_ino;
	node->device = source_device(status);
	node->birth_ns = birth_of(source, status);
	if (!node->birth_ns || node->birth_ns + YOUNG_NS > clock_realtime_ns())
		node->generation = marks_generation(at, path);
	node->is_twin = is_twin(source, status);
	node->is_top = status->stx_attributes & STATX_ATTR_MOUNT_ROOT;
	node->is_indexed = true;
	table_add(&by_inode, &node->by_inode, node->inode);
	return true;
}

static struct node *add_node(const struct node *folder, const struct statx *status, int at,
			     const char *path)
{
	struct node *node = node_make_ghost(status->stx_mode & S_IFMT);

	return node && identify(node, folder, status, at, path) ? node : NULL;
}

static struct node *find_file(const struct node *folder, const char *text,
			      const struct statx *status, int at, const char *path)
{
	const struct name *name = name_find(folder, text);

	if (name && node_is(name->node, status, at, path))
		return name->node;
	TABLE_FOREACH(entry, &by_inode, status->stx_ino) {
		struct node *node = TABLE_OWNER(entry, struct node, by_inode);

		if (node != folder && !is_twin(node->source, status) &&
		    node_is(node, status, at, path))
			return node;
	}
	return NULL;
}

struct node *node_recognise(struct node *folder, const char *name, const struct statx *status,
			    int at, const char *path)
{
	struct node *node = find_file(folder, name, status, at, path);

	if (!node || node_id(node) == FUSE_ROOT_ID || (!name_find(folder, name) && is_full()))
		return NULL;
	name_set(folder, name, node);
	return node;
}

struct node *node_meet(struct node *folder, const char *name, const struct statx *status, int at,
		       const char *path)
{
	struct node *node = name ? node_recognise(folder, name, status, at, path) : NULL;

	if (!node && (node = add_node(folder, status, at, path)) && name)
		name_set(folder, name, node);
	return node;
}

struct node *node_restore(uint64_t id, mode_t type, bool is_ghost)
{
	struct node *node =
		id && id <= nodes_last_ids.node && !node_find(id) ? make_node(id, type) : NULL;

	if (node && !is_ghost) {
		node->source = node_find(FUSE_ROOT_ID)->source;
		node->source->uses++;
	}
	return node;
}

bool node_give_file(struct node *node, struct node *folder, const char *name,
		    const struct statx *status)
{
	return !find_file(folder, name, status, node_fd(folder), name) &&
	       identify(node, folder, status, node_fd(folder), name);
}

void node_forget(struct node *node, uint64_t lookups)
{
	node->lookups -= lookups < node->lookups ? lookups : node->lookups;
	reconsider(node);
}

void node_retire(struct node *node)
{
	if (node->is_indexed)
		table_remove(&by_inode, &node->by_inode);
	node->is_indexed = false;
}

void node_outdate_listing(struct node *node)
{
	node->folder->salt_ns += node->folder->is_listed;
	node->folder->is_listed = false;
}

void node_doubt(struct node *node)
{
	if (!node || !node->source)
		return;
	node->changes++;
	node->has_good_pages = node->is_last_change_own = false;
	if (!node->is_queued && node->lookups && marks.count)
		node->is_queued = backlog_add(
			&(struct change){.kind = ALCOVE_NOTICE_NODE, .node = node_id(node)});
}

void node_note_own_change(struct node *node)
{
	node->changes += S_ISDIR(node->type);
	node->is_changed_by_zone = true;
	if (node->source)
		node->source->needs_sync = true;
}

static void free_node(struct node *node)
{
	if (node->mark)
		mark_remove(node->mark, node_fd(node), S_ISDIR(node->type));
	node_close_fd(node);
	while (!SLIST_EMPTY(&node->names))
		name_drop(SLIST_FIRST(&node->names));
	node_retire(node);
	table_remove(&by_id, &node->by_id);
	if (node->source)
		source_release(node->source);
	used_bytes -= node_bytes(node->type) + OVERHEAD_BYTES;
	free(node);
}

/* Only its node knows that a folder leads to a cover, once the host has moved it. */
static bool must_keep_cover(struct node *node)
{
	const struct cover *cover = S_ISDIR(node->type) ? node->folder->cover : NULL;
	struct statx status;

	return cover && cover->children && node->is_indexed &&
	       (node_stat(node, &status) || status.stx_nlink);
}

void nodes_tidy(void)
{
	for (uint64_t id; unwanted.length; descriptors_trim()) {
		memcpy(&id, byte_queue_front(&unwanted), sizeof(id));
		byte_queue_drop(&unwanted, sizeof(id));

		struct node *node = node_find(id);

		if (node && id != FUSE_ROOT_ID && !node->lookups && !node->holds &&
		    LIST_EMPTY(&node->handles) && !must_keep_cover(node))
			free_node(node);
	}
	descriptors_trim();
}

int nodes_start(void)
{
	struct statx status;
	struct node *root;

	nodes_last_ids = (struct node_ids){0};
	if (statx(settings.root_fd, "", AT_EMPTY_PATH, NODE_STATX, &status) ||
	    !(root = add_node(NULL, &status, settings.root_fd, "")))
		return -1;
	root->fd = settings.root_fd;
	root->folder->cover = covers_root();
	return 0;
}

void nodes_stop(void)
{
	size_t count = nodes_count();
	scoped_memory uint64_t *ids = nodes_ids();

	for (size_t i = 0; i < count; i++) {
		struct node *node = node_find(ids[i]);

		while (!LIST_EMPTY(&node->handles))
			handle_close(LIST_FIRST(&node->handles));
		node_retire(node);
		node_forget(node, UINT64_MAX);
	}
	nodes_tidy();
	free_node(node_find(FUSE_ROOT_ID));
}

/* Handles. */

static struct handle *make_handle(uint64_t id, struct node *node, int fd)
{
	struct handle *handle = memory_zeroed(sizeof(*handle));

	*handle = (struct handle){.node = node, .fd = fd};
	table_add(&handles, &handle->entry, id);
	LIST_INSERT_HEAD(&node->handles, handle, link);
	return handle;
}

struct handle *handle_add(struct node *node, int fd)
{
	return make_handle(++nodes_last_ids.handle, node, fd);
}

struct handle *handle_restore(uint64_t id, struct node *node, int fd)
{
	return id && id <= nodes_last_ids.handle && !handle_find(id) ? make_handle(id, node, fd)
								     : NULL;
}

struct handle *handle_find(uint64_t id)
{
	struct table_entry *entry = table_find(&handles, id);

	return entry ? TABLE_OWNER(entry, struct handle, entry) : NULL;
}

void handle_close(struct handle *handle)
{
	struct node *node = handle->node;

	if (node->fd < 0 && SLIST_EMPTY(&node->names))
		node->fd = open(fd_path(handle->fd).text, O_PATH | O_CLOEXEC);
	LIST_REMOVE(handle, link);
	table_remove(&handles, &handle->entry);
	close(handle->fd);
	free(handle);
	reconsider(node);
}
