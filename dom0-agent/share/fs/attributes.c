#include "share/fs/attributes.h"

#include <errno.h>
#include <linux/xattr.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/settings.h"

#define CHANGES_TIMES (FATTR_ATIME | FATTR_MTIME)
#define CHANGES_OWNER (FATTR_UID | FATTR_GID)

const char attributes_this_folder[] = ".";

static char value[XATTR_SIZE_MAX];

int attributes_get(struct request *request)
{
	struct fuse_attr_out answer;

	return describe_node(request->node, &answer)
		       ?: request_put(request, &answer, sizeof(answer));
}

/* A folder's set-gid bit only hands its group down, as "git init --shared" wants. */
static int change_mode(const struct node *node, int fd, mode_t mode)
{
	if (S_ISDIR(node->type))
		return fchmodat(fd, attributes_this_folder, mode, 0);
	errno = S_ISLNK(node->type) ? EOPNOTSUPP : EPERM;
	if (S_ISLNK(node->type) || ((mode & (S_ISUID | S_ISGID)) && !settings.serves_roots))
		return -1;
	return fchmodat(AT_FDCWD, fd_path(fd).text, mode, 0);
}

/*
 * The host's kernel is not enough: it keeps both bits when an access list changes the mode, and
 * always keeps the set-gid bit of a file that its group cannot execute yet.
 */
int attributes_drop_set_id(struct node *node, int fd)
{
	struct statx status;

	if (settings.serves_roots || S_ISDIR(node->type))
		return 0;
	if (statx(fd, "", AT_EMPTY_PATH, STATX_MODE, &status))
		return -1;
	if (!(status.stx_mode & (S_ISUID | S_ISGID)))
		return 0;
	node_doubt(node);
	return change_mode(node, fd, status.stx_mode & (S_ISVTX | ACCESSPERMS));
}

static int change_size(const struct fuse_setattr_in *wanted, const struct node *node, int fd)
{
	const struct handle *handle = wanted->valid & FATTR_FH ? handle_find(wanted->fh) : NULL;

	if (handle && handle->node == node && handle->access != O_RDONLY)
		return ftruncate(handle->fd, (off_t)wanted->size);
	return truncate(fd_path(fd).text, (off_t)wanted->size);
}

static struct timespec choose_time(bool is_given, bool is_now, uint64_t seconds, uint32_t ns)
{
	return (struct timespec){(time_t)seconds, !is_given ? UTIME_OMIT : is_now ? UTIME_NOW : ns};
}

static int change_times(const struct fuse_setattr_in *wanted, int fd)
{
	uint32_t valid = wanted->valid;
	struct timespec times[] = {
		choose_time(valid & FATTR_ATIME, valid & FATTR_ATIME_NOW, wanted->atime,
			    wanted->atimensec),
		choose_time(valid & FATTR_MTIME, valid & FATTR_MTIME_NOW, wanted->mtime,
			    wanted->mtimensec),
	};

	return utimensat(fd, "", times, AT_EMPTY_PATH);
}

/* An empty change is chown(-1, -1), by which the zone's kernel asks to clear set-id bits. */
int attributes_set(struct request *request)
{
	const struct fuse_setattr_in *wanted = &request->in.setattr;
	struct node *node = request->node;
	uint32_t valid = wanted->valid;
	bool is_empty = !(valid & (FATTR_MODE | FATTR_SIZE | CHANGES_TIMES));
	int fd = node_fd(node);

	if (fd < 0 || (((valid & (CHANGES_OWNER | FATTR_SIZE)) || is_empty) &&
		       attributes_drop_set_id(node, fd)))
		return errno;
	node_note_own_change(node);
	if (((valid & CHANGES_OWNER) || is_empty) &&
	    fchownat(fd, "", valid & FATTR_UID ? wanted->uid : (uid_t)-1,
		     valid & FATTR_GID ? wanted->gid : (gid_t)-1, AT_EMPTY_PATH))
		return errno;
	if (((valid & FATTR_MODE) && change_mode(node, fd, wanted->mode & ALLPERMS)) ||
	    ((valid & FATTR_SIZE) && change_size(wanted, node, fd)) ||
	    ((valid & CHANGES_TIMES) && change_times(wanted, fd)))
		return errno;
	return attributes_get(request);
}

static int answer_value(struct request *request, ssize_t length)
{
	if (length < 0)
		return errno;
	if (request->in.getxattr.size)
		return request_put(request, value, (size_t)length);
	return request_put(request, &(struct fuse_getxattr_out){.size = (uint32_t)length},
			   sizeof(struct fuse_getxattr_out));
}

static size_t room_for_value(const struct request *request)
{
	return request->in.getxattr.size < sizeof(value) ? request->in.getxattr.size
							 : sizeof(value);
}

static bool is_access_list(const char *name)
{
	return !strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS) ||
	       !strcmp(name, XATTR_NAME_POSIX_ACL_DEFAULT);
}

int attributes_get_extended(struct request *request)
{
	const char *name = request->names[0];

	if (!request->node->source)
		return ENODATA;

	int fd = node_fd(request->node);
	ssize_t length =
		fd < 0 ? -1 : getxattr(fd_path(fd).text, name, value, room_for_value(request));

	/* The zone's kernel would refuse every access that it has to ask about. */
	if (length < 0 && errno == EOPNOTSUPP && is_access_list(name))
		return ENODATA;
	return answer_value(request, length);
}

int attributes_list_extended(struct request *request)
{
	if (!request->node->source)
		return answer_value(request, 0);

	int fd = node_fd(request->node);

	return answer_value(
		request, fd < 0 ? -1 : listxattr(fd_path(fd).text, value, room_for_value(request)));
}

/* The other kinds give rights on the host, or steer its kernel. */
static int prepare_to_change(struct request *request)
{
	const char *name = request->names[0];

	errno = EPERM;
	if (strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) != 0 && !is_access_list(name))
		return -1;
	node_note_own_change(request->node);

	int fd = node_fd(request->node);

	return fd >= 0 && is_access_list(name) && attributes_drop_set_id(request->node, fd) ? -1
											    : fd;
}

static int clear_set_gid(struct node *node, int fd)
{
	struct statx status;

	if (node_stat(node, &status))
		return -1;
	return status.stx_mode & S_ISGID
		       ? change_mode(node, fd, status.stx_mode & ALLPERMS & ~S_ISGID)
		       : 0;
}

int attributes_set_extended(struct request *request)
{
	const struct fuse_setxattr_in *wanted = &request->in.setxattr;
	int fd = prepare_to_change(request);

	if (fd >= 0 && wanted->size != request->rest_bytes)
		return EINVAL;
	if (fd < 0 ||
	    setxattr(fd_path(fd).text, request->names[0], request->rest, wanted->size,
		     (int)wanted->flags) ||
	    ((wanted->setxattr_flags & FUSE_SETXATTR_ACL_KILL_SGID) &&
	     !strcmp(request->names[0], XATTR_NAME_POSIX_ACL_ACCESS) &&
	     clear_set_gid(request->node, fd)))
		return errno;
	return 0;
}

int attributes_remove_extended(struct request *request)
{
	/* The zone's kernel asks before a write or a chown, at which the host's does it anyway. */
	if (!strcmp(request->names[0], XATTR_NAME_CAPS))
		return 0;

	int fd = prepare_to_change(request);

	return fd < 0 || removexattr(fd_path(fd).text, request->names[0]) ? errno : 0;
}

int attributes_get_file_system(struct request *request)
{
	int fd = node_fd(request->node->source ? request->node : node_find(FUSE_ROOT_ID));
	struct statfs system;

	if (fd < 0 || fstatfs(fd, &system))
		return errno;

	struct fuse_statfs_out answer = {{
		.blocks = system.f_blocks,
		.bfree = system.f_bfree,
		.bavail = system.f_bavail,
		.files = system.f_files,
		.ffree = system.f_ffree,
		.bsize = (uint32_t)system.f_bsize,
		.namelen = system.f_namelen < NAME_MAX ? (uint32_t)system.f_namelen : NAME_MAX,
		.frsize = (uint32_t)system.f_frsize,
	}};

	return request_put(request, &answer, sizeof(answer));
}
