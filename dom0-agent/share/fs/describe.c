#include "share/fs/describe.h"

#include "base/clock.h"
#include "base/scope.h"
#include "share/fs/descriptors.h"
#include "share/fs/hiding.h"
#include "share/fs/overlaid.h"
#include "share/fs/settings.h"

static bool has_room_to_cache(void)
{
	return nodes_bytes() < settings.cache_bytes;
}

/* A folder's mark reports its files, but only changes that are made through a name in it. */
static bool is_watched_by_name(const struct node *node, const struct statx *status)
{
	const struct name *name = SLIST_FIRST(&node->names);

	return !S_ISDIR(node->type) && status->stx_nlink == 1 && name && name->is_watched &&
	       name->folder->source == node->source;
}

bool describe_is_watched(const struct node *node, const struct statx *status)
{
	return node->mark || is_watched_by_name(node, status);
}

/* Returns whether it has just got one. */
static bool try_to_mark(struct node *node)
{
	struct source *source = node->source;

	if (node->mark || !source || !source->is_local || source->refuses_marks ||
	    !marks_have_room() || node_fd(node) < 0)
		return false;
	node->mark = mark_add(node_fd(node), S_ISDIR(node->type), node_id(node));
	if (!node->mark)
		source->refuses_marks = errno == EXDEV || errno == ENODEV || errno == EOPNOTSUPP;
	else if (S_ISDIR(node->type))
		node_outdate_listing(node);
	return node->mark;
}

bool describe_watch_folder(struct node *folder)
{
	try_to_mark(folder);
	return folder->mark && has_room_to_cache();
}

bool describe_watch_file(struct node *node)
{
	return node->mark || try_to_mark(node);
}

uint64_t describe_fingerprint(const struct statx *status)
{
	uint64_t parts[] = {status->stx_size, nanoseconds(status->stx_mtime),
			    nanoseconds(status->stx_ctime)};

	return table_hash(0, parts, sizeof(parts));
}

bool describe_note(struct node *node, const struct statx *status)
{
	uint64_t fingerprint = describe_fingerprint(status);
	bool is_own = node->is_changed_by_zone;
	bool has_changed = node->fingerprint && node->fingerprint != fingerprint;

	node->fingerprint = fingerprint;
	node->is_changed_by_zone = false;
	if (has_changed) {
		node->changes++;
		node->has_good_pages = false;
		node->is_last_change_own = is_own;
	}
	return has_changed && !is_own;
}

static void salt_mtime(struct node *node, const struct statx *status, struct fuse_attr *attr)
{
	struct folder *folder = node->folder;

	if (!node->mark && node->fingerprint != describe_fingerprint(status))
		node_outdate_listing(node);
	folder->bytes = status->stx_size;
	folder->reported_ns = nanoseconds(status->stx_mtime);
	if (folder->reported_ns == folder->listed_ns)
		attr->mtimensec = (attr->mtimensec + folder->salt_ns) % NS_PER_SECOND;
}

static struct fuse_attr translate(const struct node *node, const struct statx *status)
{
	uint32_t minor = status->stx_rdev_minor;

	return (struct fuse_attr){
		.ino = source_inode_number(node->source, source_device(status), status->stx_ino),
		.size = status->stx_size,
		.blocks = status->stx_blocks,
		.atime = (uint64_t)status->stx_atime.tv_sec,
		.mtime = (uint64_t)status->stx_mtime.tv_sec,
		.ctime = (uint64_t)status->stx_ctime.tv_sec,
		.atimensec = status->stx_atime.tv_nsec,
		.mtimensec = status->stx_mtime.tv_nsec,
		.ctimensec = status->stx_ctime.tv_nsec,
		.mode = status->stx_mode,
		.nlink = status->stx_nlink,
		.uid = status->stx_uid,
		.gid = status->stx_gid,
		.rdev = (minor & 0xff) | status->stx_rdev_major << 8 | (minor & ~0xffU) << 12,
		.blksize = status->stx_blksize,
	};
}

/* Returns for how many seconds the attributes hold. */
static uint64_t fill(struct node *node, struct statx *status, struct fuse_attr *attr)
{
	/* It may have changed between the look and the mark. */
	bool is_current = describe_is_watched(node, status) ||
			  (try_to_mark(node) && !node_stat(node, status));

	*attr = translate(node, status);
	node->group = status->stx_gid;
	if (S_ISDIR(node->type)) {
		salt_mtime(node, status, attr);
	} else {
		describe_note(node, status);
		overlaid_note_file(status);
	}
	return is_current ? DESCRIBE_FOR_GOOD_SECONDS : 0;
}

struct fuse_attr describe_ghost(const struct node *node)
{
	mode_t rights = S_ISDIR(node->type) ? 0555 : 0444;

	/* With no rights, whoever gets such attributes for a real file asks again. */
	return (struct fuse_attr){.ino = UINT32_MAX - (uint32_t)node_id(node),
				  .mode = node->type | (node->source ? 0 : rights),
				  .nlink = 1};
}

int describe_node(struct node *node, struct fuse_attr_out *answer)
{
	struct statx status;

	*answer = (struct fuse_attr_out){.attr = describe_ghost(node)};
	if (!node->source)
		answer->attr_valid = DESCRIBE_FOR_GOOD_SECONDS;
	else if (node_stat(node, &status))
		return errno;
	else
		answer->attr_valid = fill(node, &status, &answer->attr);
	return 0;
}

void describe_entry(const struct node *folder, struct node *node, struct statx *status,
		    struct fuse_entry_out *entry)
{
	*entry = (struct fuse_entry_out){.nodeid = node_id(node)};
	node->lookups++;
	if (folder && folder->mark && has_room_to_cache())
		entry->entry_valid = DESCRIBE_FOR_GOOD_SECONDS;
	if (node->source) {
		entry->attr_valid = fill(node, status, &entry->attr);
	} else {
		entry->attr = describe_ghost(node);
		entry->attr_valid = DESCRIBE_FOR_GOOD_SECONDS;
	}
}

/* Once the zone has a stand-in, it stays, whatever becomes of the host's file. */
static struct node *find_stand_in(struct node *folder, const char *text, bool may_make)
{
	const struct name *name = name_find(folder, text);
	struct statx status;
	struct node *ghost;

	if (name && !name->node->source)
		return name->node;
	if (!may_make || statx(node_fd(folder), text, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) ||
	    S_ISLNK(status.stx_mode) ||
	    !(ghost = node_make_ghost(S_ISDIR(status.stx_mode) ? S_IFDIR : S_IFREG)))
		return NULL;
	name_set(folder, text, ghost);
	return ghost;
}

static struct node *find_real(struct node *folder, const char *name, enum describe_way way,
			      struct statx *status)
{
	int at = node_fd(folder);

	if (at < 0)
		return NULL;
	if (way != DESCRIBE_AND_OPEN) {
		if (statx(at, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, NODE_STATX, status))
			return NULL;
		if (way == DESCRIBE_BRIEFLY)
			return node_meet(folder, name, status, at, name);

		struct node *known = node_recognise(folder, name, status, at, name);

		errno = ENOENT;
		return known;
	}

	scoped_fd int fd = nodes_open_name(at, name);
	struct node *node = fd < 0 || statx(fd, "", AT_EMPTY_PATH, NODE_STATX, status)
				    ? NULL
				    : node_meet(folder, name, status, fd, "");

	if (node)
		node_keep_fd(node, take_fd(&fd));
	return node;
}

int describe_name(struct node *folder, const char *name, enum describe_way way,
		  struct fuse_entry_out *entry)
{
	const struct cover *cover = name_cover(folder, name);
	struct node *node = NULL;
	struct statx status = {0};

	if (!folder->source)
		return ENOENT;
	describe_watch_folder(folder);
	if (hiding_hides_name(folder, name))
		return ENOENT;
	if (cover && cover->is_hidden)
		node = find_stand_in(folder, name, way != DESCRIBE_IF_KNOWN);
	if (!node && !(node = find_real(folder, name, way, &status)))
		return errno;
	/* Such as one that the host has made only just now. */
	if (cover && cover->is_hidden && node->source && !S_ISLNK(node->type)) {
		name_drop(name_find(folder, name));
		return ENOENT;
	}
	describe_entry(folder, node, &status, entry);
	return 0;
}
