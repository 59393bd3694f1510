#include "share/fs/descriptors.h"

#include <sys/syscall.h>

#include "base/scope.h"

#define RECENT_FILES 64
#define RECENT_FOLDERS 2048

const struct open_how nodes_open_how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
					.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};

struct recent {
	TAILQ_HEAD(, node) nodes; /* the oldest first */
	size_t count, limit;
};

static struct recent files = {TAILQ_HEAD_INITIALIZER(files.nodes), .limit = RECENT_FILES};
static struct recent folders = {TAILQ_HEAD_INITIALIZER(folders.nodes), .limit = RECENT_FOLDERS};

static struct recent *recent_of(const struct node *node)
{
	return S_ISDIR(node->type) ? &folders : &files;
}

static void leave_recent(struct node *node)
{
	if (!node->is_recent)
		return;
	TAILQ_REMOVE(&recent_of(node)->nodes, node, recent);
	recent_of(node)->count--;
	node->is_recent = false;
}

/* A mount's root stays open, so that the marks within it can be removed once it is detached. */
void node_use_fd(struct node *node)
{
	leave_recent(node);
	if (node->fd < 0 || SLIST_EMPTY(&node->names) || node->is_top)
		return;
	TAILQ_INSERT_TAIL(&recent_of(node)->nodes, node, recent);
	recent_of(node)->count++;
	node->is_recent = true;
}

void node_close_fd(struct node *node)
{
	leave_recent(node);
	scope_close(&node->fd);
	node->fd = -1;
}

void node_keep_fd(struct node *node, int fd)
{
	/* Events bear the name that a file was opened by, and the old one may be gone. */
	if (!S_ISDIR(node->type))
		node_close_fd(node);
	if (node->fd < 0)
		node->fd = fd;
	else
		close(fd);
	node_use_fd(node);
}

int nodes_open_name(int folder, const char *name)
{
	return (int)syscall(SYS_openat2, folder, name, &nodes_open_how, sizeof(nodes_open_how));
}

static int held_fd(const struct node *node)
{
	return node->fd >= 0 || LIST_EMPTY(&node->handles) ? node->fd
							   : LIST_FIRST(&node->handles)->fd;
}

static int open_through(const struct name *name)
{
	scoped_fd int fd = nodes_open_name(name->folder->fd, name->text);
	struct statx status;

	if (fd < 0 ? errno != ENOENT : statx(fd, "", AT_EMPTY_PATH, NODE_STATX, &status))
		return -1;
	if (fd < 0 || !node_is(name->node, &status, fd, "")) {
		errno = ESTALE;
		return -1;
	}
	node_keep_fd(name->node, take_fd(&fd));
	return 0;
}

/* From the nearest open folder down. Not by recursion, since the zone chooses the depth. */
static int open_folder(struct node *folder)
{
	while (folder->fd < 0) {
		const struct name *name = SLIST_FIRST(&folder->names);

		while (name && name->folder->fd < 0)
			name = SLIST_FIRST(&name->folder->names);
		errno = ESTALE;
		if (!name || open_through(name))
			return -1;
	}
	node_use_fd(folder);
	return folder->fd;
}

int node_fd(struct node *node)
{
	const struct name *name;

	if (!node->source) {
		errno = EROFS;
		return -1;
	}
	if (held_fd(node) >= 0) {
		node_use_fd(node);
		return held_fd(node);
	}
	if (S_ISDIR(node->type))
		return open_folder(node);
	errno = ESTALE;
	SLIST_FOREACH(name, &node->names, link)
		if (open_folder(name->folder) >= 0 && !open_through(name))
			break;
	return node->fd;
}

int node_stat(struct node *node, struct statx *status)
{
	int fd = node_fd(node);

	return fd < 0 ? -1 : statx(fd, "", AT_EMPTY_PATH, NODE_STATX, status);
}

int node_reopen(struct node *node, int flags)
{
	int fd = node_fd(node);

	if (fd < 0)
		return -1;
	return S_ISDIR(node->type) ? openat(fd, ".", flags | O_CLOEXEC)
				   : open(fd_path(fd).text, flags | O_CLOEXEC);
}

static void trim(struct recent *recent)
{
	while (recent->count > recent->limit)
		node_close_fd(TAILQ_FIRST(&recent->nodes));
}

void descriptors_trim(void)
{
	trim(&files);
	trim(&folders);
}
