#include "share/fs/naming.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/hiding.h"
#include "share/fs/prefetch.h"
#include "share/fs/refresher.h"
#include "share/fs/settings.h"

static int answer_entry(struct request *request, struct fuse_entry_out *entry)
{
	return describe_name(request->node, request->names[0], DESCRIBE_AND_OPEN, entry)
		       ?: request_put(request, entry, sizeof(*entry));
}

int naming_look_up(struct request *request)
{
	struct node *folder = request->node;
	bool was_known = name_find(folder, request->names[0]);
	struct fuse_entry_out entry = {0};
	int result = answer_entry(request, &entry);

	request->found = entry.nodeid;
	if (!result && !was_known && S_ISDIR(entry.attr.mode) &&
	    node_find(entry.nodeid)->lookups > 1)
		refresher_make_way(request);
	if (!result && !was_known && entry.entry_valid && !S_ISDIR(entry.attr.mode))
		return prefetch_note_miss(request);
	/* While changes are being replayed, a cached absence would swallow their events. */
	if (result != ENOENT || node_id(folder) == FUSE_ROOT_ID || !backlog_is_settled() ||
	    backlog_front_late() || !describe_watch_folder(folder))
		return result;
	folder->folder->absences |= name_bit(request->names[0]);
	return request_put(request,
			   &(struct fuse_entry_out){.entry_valid = DESCRIBE_FOR_GOOD_SECONDS},
			   sizeof(struct fuse_entry_out));
}

static int refuse(int code)
{
	errno = code;
	return -1;
}

static int prepare_to_remove(struct request *request, const char *name)
{
	if (hiding_hides_name(request->node, name))
		return refuse(ENOENT);
	if (name_cover(request->node, name))
		return refuse(EBUSY);
	node_note_own_change(request->node);
	return node_fd(request->node);
}

int naming_prepare(struct request *request, const char *name, mode_t mode)
{
	const struct cover *cover = name_cover(request->node, name);

	if (nodes_bytes() >= settings.max_bytes)
		return refuse(ENOMEM);
	if (!S_ISDIR(mode) && (mode & (S_ISUID | S_ISGID)) && !settings.serves_roots)
		return refuse(EPERM);
	if (*name && hiding_bars_name(request->node, name, S_ISDIR(mode)))
		return refuse(EACCES);
	/* Init makes what it is to mount on. */
	if (cover && !S_ISDIR(mode) && !(cover->is_hidden && S_ISREG(mode)))
		return refuse(EBUSY);
	node_note_own_change(request->node);
	return node_fd(request->node);
}

/* If the host has removed it again, an error would say that it was never made. */
static int answer_new_entry(struct request *request, mode_t type)
{
	struct fuse_entry_out entry;
	int result = answer_entry(request, &entry);
	struct node *ghost = result == ENOENT ? node_make_ghost(type) : NULL;

	if (!ghost)
		return result;
	describe_entry(NULL, ghost, NULL, &entry);
	return request_put(request, &entry, sizeof(entry));
}

int naming_make_node(struct request *request)
{
	mode_t mode = request->in.mknod.mode & (S_IFMT | ALLPERMS);

	if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
		return EPERM;

	int at = naming_prepare(request, request->names[0], mode);

	request_set_umask(request->in.mknod.umask & ACCESSPERMS);
	if (at < 0 || mknodat(at, request->names[0], mode, 0))
		return errno;
	return answer_new_entry(request, mode & S_IFMT);
}

int naming_make_folder(struct request *request)
{
	int at = naming_prepare(request, request->names[0], S_IFDIR);

	request_set_umask(request->in.mkdir.umask & ACCESSPERMS);
	if (at < 0 || mkdirat(at, request->names[0], request->in.mkdir.mode & ALLPERMS))
		return errno;
	return answer_new_entry(request, S_IFDIR);
}

int naming_make_symlink(struct request *request)
{
	int at = naming_prepare(request, request->names[0], S_IFLNK);

	if (at < 0 || symlinkat(request->names[1], at, request->names[0]))
		return errno;
	return answer_new_entry(request, S_IFLNK);
}

/* Linux refuses a link to a file that has no name, unless it was made with O_TMPFILE. */
int naming_link(struct request *request)
{
	struct node *node = node_find(request->in.link.oldnodeid);
	const char *name = request->names[0];

	if (!node || hiding_hides_node(node))
		return ESTALE;

	int fd = node_fd(node), at = fd < 0 ? -1 : naming_prepare(request, name, S_IFLNK);

	if (at < 0 || linkat(AT_FDCWD, fd_path(fd).text, at, name, AT_SYMLINK_FOLLOW))
		return errno;
	node_note_own_change(node);
	name_set(request->node, name, node);
	request->renamed[0] = node;
	return answer_new_entry(request, node->type);
}

/* The zone may still use it, and soon says if it does not. */
static struct node *hold_victim(const struct node *folder, const char *text)
{
	const struct name *name = name_find(folder, text);

	if (name && LIST_EMPTY(&name->node->handles))
		(void)node_fd(name->node);
	return name ? name->node : NULL;
}

static void drop_victim(struct node *folder, const char *text)
{
	struct name *name = name_find(folder, text);
	struct node *victim = name ? name->node : NULL;

	if (!victim)
		return;
	name_drop(name);
	node_note_own_change(victim);
	/* Its folder no longer reports it, and the host may have it open too. */
	if (!victim->mark && !LIST_EMPTY(&victim->handles) && !describe_watch_file(victim))
		node_doubt(victim);
}

static int remove_name(struct request *request, int flags)
{
	const char *name = request->names[0];
	struct node *victim = hold_victim(request->node, name);
	int at = prepare_to_remove(request, name);

	if (at < 0 || unlinkat(at, name, flags))
		return errno;
	drop_victim(request->node, name);
	request->renamed[0] = victim;
	return 0;
}

int naming_unlink(struct request *request)
{
	return remove_name(request, 0);
}

int naming_remove_folder(struct request *request)
{
	return remove_name(request, AT_REMOVEDIR);
}

/* The zone's kernel moves its entry, time-out and all. */
static void give_name(struct node *folder, const char *name, struct node *node)
{
	if (!node)
		return;
	node_note_own_change(node);
	name_set(folder, name, node);
	if (folder->mark || !marks.count)
		return;
	backlog_add(&(struct change){
		.kind = ALCOVE_NOTICE_NAME, .folder = node_id(folder), .name = name});
	node_doubt(node);
}

static struct node *take_name(const struct node *folder, const char *text)
{
	struct name *name = name_find(folder, text);
	struct node *node = name ? name->node : NULL;

	if (name)
		name_drop(name);
	return node;
}

int naming_rename(struct request *request)
{
	struct node *from = request->node, *to = node_find(request->in.rename.newdir);
	const char *name = request->names[0], *new_name = request->names[1];
	unsigned int flags = request->in.rename.flags;

	if (!to || !S_ISDIR(to->type))
		return to ? ENOTDIR : ESTALE;
	/* A whiteout is a device node. */
	if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return EPERM;
	if (name_cover(to, new_name))
		return EBUSY;

	int refusal = hiding_check_move(from, name, to, new_name);

	if (!refusal && (flags & RENAME_EXCHANGE))
		refusal = hiding_check_move(to, new_name, from, name);
	if (refusal)
		return refusal;

	struct node *other = hold_victim(to, new_name);
	int at = prepare_to_remove(request, name), new_at = at < 0 ? -1 : node_fd(to);

	if (new_at < 0 || renameat2(at, name, new_at, new_name, flags))
		return errno;
	node_note_own_change(to);

	struct node *moved = take_name(from, name);

	if (flags & RENAME_EXCHANGE)
		give_name(from, name, take_name(to, new_name));
	else
		drop_victim(to, new_name);
	give_name(to, new_name, moved);
	request->renamed[0] = moved;
	request->renamed[1] = other;
	return 0;
}

int naming_read_link(struct request *request)
{
	char target[PATH_MAX];
	int fd = node_fd(request->node);
	ssize_t length = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof(target) - 1);

	return length < 0 ? errno : request_put(request, target, (size_t)length);
}
