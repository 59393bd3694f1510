#include "share/fs/files.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/scope.h"
#include "share/fs/attributes.h"
#include "share/fs/changes.h"
#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/locks.h"
#include "share/fs/naming.h"
#include "share/fs/settings.h"

/* Not O_APPEND, which would send a mapping's pages to the end too. Each write says if it appends.
 */
#define PASSED_FLAGS (O_ACCMODE | O_TRUNC | O_NOATIME)
/* A store to a mapped page that is already dirty leaves no trace. By now it has been written back.
 */
#define WRITE_BACK_NS (60 * NS_PER_SECOND)
#define CLOCK_SLACK_NS NS_PER_SECOND
#define MAX_CREATE_TRIES 8
#define MAX_COPY_BYTES (16 << 20)

/* Network file systems pin the caller's pages, which a zone's do not allow. */
static char bounce[REQUEST_MAX_DATA_BYTES];

static uint32_t choose_caching(struct handle *handle, const struct statx *status)
{
	struct node *node = handle->node;

	/* For a writer that saves requests, and keeps each of its appends in one piece. */
	handle->is_direct = handle->access == O_WRONLY || !describe_is_watched(node, status);
	if (handle->is_direct)
		return FOPEN_DIRECT_IO | FOPEN_KEEP_CACHE;
	if (node->has_good_pages)
		return FOPEN_KEEP_CACHE;
	handle->renewed_at = node->changes;
	handle->renews_pages =
		node->is_last_change_own ||
		(node->source->dates_mappings &&
		 nanoseconds(status->stx_ctime) + WRITE_BACK_NS < clock_realtime_ns());
	return 0;
}

/* Only a later request shows that the zone has dropped the old pages. */
static void note_use(const struct handle *handle)
{
	if (handle->renews_pages && handle->renewed_at == handle->node->changes)
		handle->node->has_good_pages = true;
}

/* Takes over the descriptor. status is the file's, as of now. */
static int answer_open(struct request *request, struct node *node, int fd, uint32_t flags,
		       const struct statx *status)
{
	struct handle *handle = handle_add(node, fd);

	handle->access = (int)(flags & O_ACCMODE);

	struct fuse_open_out answer = {.fh = handle->entry.key,
				       .open_flags = choose_caching(handle, status)};

	/* A reader's close is a third of its requests, and matters only to record locks. */
	if (handle->access == O_RDONLY && !locks_are_used(node))
		answer.open_flags |= FOPEN_NOFLUSH;
	return request_put(request, &answer, sizeof(answer));
}

static int answer_ghost(struct request *request)
{
	struct fuse_open_out answer = {.open_flags = FOPEN_NOFLUSH};

	return request_put(request, &answer, sizeof(answer));
}

/*
 * Whoever opens a file that has just changed may have been told so by way of another file. It gets
 * all changes until now, and this file's even if that raised no event.
 */
static void catch_up(struct request *request, const struct statx *status)
{
	struct node *node = request->node;

	if (describe_note(node, status) && describe_is_watched(node, status))
		node_doubt(node);
	else if (node->is_last_change_own || !marks.count ||
		 nanoseconds(status->stx_ctime) + CLOCK_SLACK_NS < backlog_settled_ns())
		return;
	changes_take(NULL);
	request->needs_settling = true;
}

int files_open(struct request *request)
{
	uint32_t flags = request->in.open.flags;
	struct node *node = request->node;
	bool changes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
	struct statx status;

	if (!S_ISREG(node->type))
		return EINVAL;
	if (!node->source)
		return changes ? EROFS : answer_ghost(request);

	scoped_fd int fd = node_reopen(node, (int)(flags & PASSED_FLAGS));

	/* An append-only file. */
	if (fd < 0 && errno == EPERM && (flags & O_APPEND))
		fd = node_reopen(node, (int)(flags & PASSED_FLAGS) | O_APPEND);
	if (fd < 0 || ((flags & O_TRUNC) && attributes_drop_set_id(node, fd)) ||
	    statx(fd, "", AT_EMPTY_PATH, NODE_STATX, &status))
		return errno;
	if (flags & O_TRUNC) {
		node_note_own_change(node);
		describe_note(node, &status);
		request->has_echo = true;
	} else {
		catch_up(request, &status);
	}
	return answer_open(request, node, take_fd(&fd), flags, &status);
}

/* name is NULL for a file that has none. Takes over the descriptor. */
static int answer_new_file(struct request *request, const char *name, int new_fd)
{
	struct node *folder = request->node, *node;
	scoped_fd int fd = new_fd;
	struct fuse_entry_out entry;
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH, NODE_STATX, &status) ||
	    !(node = node_meet(folder, name, &status, fd, "")))
		return errno;
	/* It may be one that the host has made. */
	if ((request->in.create.flags & O_TRUNC) && (status.stx_mode & (S_ISUID | S_ISGID)) &&
	    (attributes_drop_set_id(node, fd) || statx(fd, "", AT_EMPTY_PATH, NODE_STATX, &status)))
		return errno;
	/* If it needs a mark, it may have no other descriptor to make that by. */
	if (!name)
		node_keep_fd(node, open(fd_path(fd).text, O_PATH | O_CLOEXEC));
	describe_entry(name ? folder : NULL, node, &status, &entry);
	node->is_last_change_own = true;
	request_put(request, &entry, sizeof(entry));
	return answer_open(request, node, take_fd(&fd), request->in.create.flags, &status);
}

/*
 * The host has made the name since the zone found it absent, so the zone's kernel has not judged
 * the caller's rights. In a plain case the server does. Otherwise ESTALE has that kernel start
 * over.
 */
static int open_rival(const struct request *request, int at)
{
	scoped_fd int path = nodes_open_name(at, request->names[0]);
	const mode_t needed = S_IRUSR | S_IWUSR;
	uid_t uid = request->header.uid;
	struct statx file;

	if (path < 0 || statx(path, "", AT_EMPTY_PATH, NODE_STATX, &file))
		return -1;
	errno = ESTALE;
	if (!S_ISREG(file.stx_mode) || (uid && (uid != file.stx_uid || (~file.stx_mode & needed))))
		return -1;
	return open(fd_path(path).text, (int)(request->in.create.flags & PASSED_FLAGS) | O_CLOEXEC);
}

static int create_mount_point(struct request *request, int at, mode_t mode)
{
	struct fuse_entry_out entry;

	if (mknodat(at, request->names[0], mode, 0))
		return errno == EEXIST ? ESTALE : errno;
	return describe_name(request->node, request->names[0], DESCRIBE_BRIEFLY, &entry)
		       ?: request_put(request, &entry, sizeof(entry)) ?: answer_ghost(request);
}

int files_create(struct request *request)
{
	const struct fuse_create_in *wanted = &request->in.create;
	const char *name = request->names[0];
	mode_t mode = S_IFREG | (wanted->mode & ALLPERMS);
	int flags = (int)(wanted->flags & PASSED_FLAGS) | O_CREAT | O_EXCL | O_CLOEXEC;
	int at = naming_prepare(request, name, mode), fd = -1;

	if (at < 0)
		return errno;
	request_set_umask(wanted->umask & ACCESSPERMS);
	if (name_cover(request->node, name))
		return create_mount_point(request, at, mode);
	describe_watch_folder(request->node);
	for (int tries = 0; tries < MAX_CREATE_TRIES; tries++) {
		fd = openat(at, name, flags, mode & ALLPERMS);
		if (fd >= 0 || errno != EEXIST || (wanted->flags & O_EXCL) ||
		    (fd = open_rival(request, at)) >= 0 || errno != ENOENT)
			break;
	}
	return fd < 0 ? errno : answer_new_file(request, name, fd);
}

int files_make_temporary(struct request *request)
{
	const struct fuse_create_in *wanted = &request->in.create;
	mode_t mode = wanted->mode & ALLPERMS;
	int at = naming_prepare(request, "", S_IFREG | mode);

	if (at < 0)
		return errno;
	request_set_umask(wanted->umask & ACCESSPERMS);

	int fd = openat(at, ".",
			(int)(wanted->flags & (O_ACCMODE | O_EXCL)) | O_TMPFILE | O_CLOEXEC, mode);

	return fd < 0 ? errno : answer_new_file(request, NULL, fd);
}

int files_release(struct request *request)
{
	struct handle *handle = request->handle;

	note_use(handle);
	request->has_echo = locks_release(handle) || handle->access != O_RDONLY;
	handle_close(handle);
	return 0;
}

static ssize_t read_some(const struct handle *handle, struct buffers *room, off_t offset)
{
	bool is_local = handle->node->source->is_local;
	ssize_t done = is_local ? preadv(handle->fd, room->parts, room->count, offset)
				: pread(handle->fd, bounce, room->bytes, offset);

	if (done > 0 && is_local)
		buffers_skip(room, (size_t)done);
	else if (done > 0)
		buffers_write(room, bounce, (size_t)done);
	return done;
}

/* To the zone, a short read is the file's end. A local file system means the same by it. */
int files_read(struct request *request)
{
	const struct fuse_read_in *wanted = &request->in.read;
	const struct handle *handle = request->handle;
	struct buffers *room = &request->room;

	if (wanted->size > REQUEST_MAX_DATA_BYTES || wanted->offset > INT64_MAX ||
	    !buffers_limit(room, wanted->size))
		return EINVAL;
	note_use(handle);
	for (bool has_more = true; has_more && room->bytes;) {
		ssize_t done =
			read_some(handle, room, (off_t)(wanted->offset + request->answer_bytes));

		if (done < 0)
			return errno;
		request->answer_bytes += (uint32_t)done;
		has_more = done && !handle->node->source->is_local;
	}
	return 0;
}

static int choose_write_flags(const struct fuse_write_in *wanted)
{
	if (wanted->write_flags & FUSE_WRITE_CACHE)
		return 0;
	return (wanted->flags & O_APPEND ? RWF_APPEND : 0) |
	       (wanted->flags & O_DSYNC ? RWF_DSYNC : 0) |
	       ((wanted->flags & O_SYNC) == O_SYNC ? RWF_SYNC : 0);
}

static int answer_written(struct request *request, ssize_t done)
{
	return done < 0 ? errno
			: request_put(request, &(struct fuse_write_out){.size = (uint32_t)done},
				      sizeof(struct fuse_write_out));
}

static int prepare_to_write(const struct handle *handle)
{
	errno = EBADF;
	if (handle->access == O_RDONLY)
		return -1;
	node_note_own_change(handle->node);
	return attributes_drop_set_id(handle->node, handle->fd);
}

/* The zone drops the pages only before a direct write, and a reader may fetch them meanwhile. */
static void outdate_pages(const struct handle *writer)
{
	struct node *node = writer->node;
	const struct handle *other;

	node->changes++;
	node->has_good_pages = false;
	LIST_FOREACH(other, &node->handles, link)
		if (other->access != O_WRONLY &&
		    (writer->access == O_WRONLY || !other->is_direct)) {
			node_doubt(node);
			return;
		}
}

int files_write(struct request *request)
{
	const struct fuse_write_in *wanted = &request->in.write;
	struct iovec whole = {bounce, wanted->size};
	struct buffers data = request->data;

	if (wanted->size != data.bytes || wanted->size > REQUEST_MAX_DATA_BYTES ||
	    wanted->offset > INT64_MAX)
		return EINVAL;
	if (!request->node->source->is_local) {
		buffers_read(&data, bounce, wanted->size);
		data = (struct buffers){&whole, 1, wanted->size};
	}
	if (prepare_to_write(request->handle))
		return errno;
	if (request->handle->is_direct)
		outdate_pages(request->handle);
	return answer_written(request, pwritev2(request->handle->fd, data.parts, data.count,
						(off_t)wanted->offset, choose_write_flags(wanted)));
}

int files_allocate(struct request *request)
{
	const struct fuse_fallocate_in *wanted = &request->in.fallocate;

	if (wanted->mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return EOPNOTSUPP;
	if (prepare_to_write(request->handle))
		return errno;
	return fallocate(request->handle->fd, (int)wanted->mode, (off_t)wanted->offset,
			 (off_t)wanted->length)
		       ? errno
		       : 0;
}

int files_seek(struct request *request)
{
	const struct fuse_lseek_in *wanted = &request->in.lseek;
	off_t offset = lseek(request->handle->fd, (off_t)wanted->offset, (int)wanted->whence);

	return offset < 0 ? errno
			  : request_put(request, &(struct fuse_lseek_out){(uint64_t)offset},
					sizeof(struct fuse_lseek_out));
}

int files_copy(struct request *request)
{
	const struct fuse_copy_file_range_in *wanted = &request->in.copy;
	const struct handle *to = handle_find(wanted->fh_out);
	off_t from_offset = (off_t)wanted->off_in, to_offset = (off_t)wanted->off_out;

	if (!to)
		return EBADF;
	request->node = to->node;
	if (prepare_to_write(to))
		return errno;

	ssize_t done = copy_file_range(request->handle->fd, &from_offset, to->fd, &to_offset,
				       MIN(wanted->len, MAX_COPY_BYTES), 0);

	if (done > 0)
		settings.charge(2 * (size_t)done);
	return answer_written(request, done);
}
