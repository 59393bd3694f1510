#include "share/fs/listing.h"

#include <dirent.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/hiding.h"
#include "share/fs/prefetch.h"

#define MAX_STREAMS 64
#define STREAM_BYTES 16384
#define MAX_ANSWER_BYTES 32768
/* Within this of its last change, a folder can change again and keep its times. */
#define RACY_NS (2 * NS_PER_SECOND)

struct stream {
	TAILQ_ENTRY(stream) link;
	uint64_t node;
	uint32_t thread;  /* the zone's, that read it last */
	uint32_t changes; /* the node's count when it began */
	int fd;
	uint64_t position; /* of the entry at start */
	size_t start, end;
	bool is_at_end;
	_Alignas(struct dirent64) char bytes[STREAM_BYTES];
};

static TAILQ_HEAD(, stream) streams = TAILQ_HEAD_INITIALIZER(streams); /* the oldest first */
static size_t stream_count;

static void close_stream(struct stream *stream)
{
	TAILQ_REMOVE(&streams, stream, link);
	stream_count--;
	close(stream->fd);
	free(stream);
}

void listing_tidy(void)
{
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		if (!node_find(stream->node))
			close_stream(stream);
	}
}

/* An overlay's positions hold only in the stream that gave them, and only until it is rewound. */
static struct stream *find_stream(const struct request *request)
{
	struct stream *stream, *others = NULL;

	TAILQ_FOREACH(stream, &streams, link) {
		if (stream->node != node_id(request->node))
			continue;
		if (stream->thread == request->header.pid)
			return stream;
		if (request->in.read.offset &&
		    (!others || others->position != request->in.read.offset))
			others = stream;
	}
	return others;
}

static struct stream *open_stream(struct node *folder)
{
	int fd = node_reopen(folder, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return NULL;
	if (stream_count++ == MAX_STREAMS)
		close_stream(TAILQ_FIRST(&streams));

	struct stream *stream = memory_resize(NULL, sizeof(*stream));

	memset(stream, 0, offsetof(struct stream, bytes));
	stream->node = node_id(folder);
	stream->changes = folder->changes;
	stream->fd = fd;
	TAILQ_INSERT_TAIL(&streams, stream, link);
	return stream;
}

static struct stream *take_stream(const struct request *request)
{
	struct stream *stream = find_stream(request);
	uint64_t position = request->in.read.offset;

	if (stream && !position) {
		close_stream(stream);
		stream = NULL;
	}
	if (!stream && !(stream = open_stream(request->node)))
		return NULL;
	TAILQ_REMOVE(&streams, stream, link);
	TAILQ_INSERT_TAIL(&streams, stream, link);
	stream->thread = request->header.pid;
	if (stream->position == position)
		return stream;
	stream->start = stream->end = 0;
	stream->is_at_end = false;
	stream->position = position;
	return lseek(stream->fd, (off_t)position, SEEK_SET) < 0 ? NULL : stream;
}

static void note_beginning(struct node *node)
{
	struct folder *folder = node->folder;
	struct statx status;

	if (folder->listed_ns != folder->reported_ns)
		folder->salt_ns = 0;
	folder->listed_ns = folder->reported_ns;
	folder->listed_at = node->changes;
	folder->is_listed = true;
	if (node->mark)
		return;
	/* No event will tell of a change, so its times must. */
	node->fingerprint = 0;
	if (!node_stat(node, &status) &&
	    nanoseconds(status.stx_ctime) + RACY_NS < clock_realtime_ns())
		node->fingerprint = describe_fingerprint(&status);
}

static bool is_dots(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..");
}

/* Returns false for a name that has gone since it was read. */
static bool describe(struct node *folder, const struct dirent64 *found, bool may_cache,
		     struct fuse_direntplus *record)
{
	if (!may_cache && !is_dots(found->d_name) && hiding_hides_name(folder, found->d_name))
		return false;

	int result = may_cache && !is_dots(found->d_name)
			     ? describe_name(folder, found->d_name,
					     found->d_type == DT_DIR ? DESCRIBE_AND_OPEN
								     : DESCRIBE_BRIEFLY,
					     &record->entry_out)
			     : EAGAIN;

	if (!result)
		prefetch_note_listed(record->entry_out.nodeid);
	record->dirent = (struct fuse_dirent){
		.ino = result ? source_inode_number(folder->source, folder->device, found->d_ino)
			      : record->entry_out.attr.ino,
		.off = (uint64_t)found->d_off,
		.namelen = (uint32_t)strlen(found->d_name),
		.type = result ? found->d_type : IFTODT(record->entry_out.attr.mode),
	};
	memcpy(record->dirent.name, found->d_name, record->dirent.namelen);
	return result != ENOENT;
}

/* Returns false if the answer is full. */
static bool add_entry(struct request *request, const struct dirent64 *found, bool may_cache,
		      size_t room)
{
	size_t skipped = request->header.opcode == FUSE_READDIR
				 ? offsetof(struct fuse_direntplus, dirent)
				 : 0;
	size_t bytes = FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET_DIRENTPLUS + strlen(found->d_name));
	static union {
		struct fuse_direntplus record;
		char bytes[sizeof(struct fuse_direntplus) + STREAM_BYTES];
	} whole;

	if (request->answer_bytes + bytes - skipped > room)
		return false;
	memset(&whole, 0, bytes);
	if (describe(request->node, found, may_cache && !skipped, &whole.record))
		request_put(request, whole.bytes + skipped, bytes - skipped);
	return true;
}

/* Returns 0 at the folder's end, and -1 with errno. */
static ssize_t refill(struct stream *stream)
{
	if (stream->start < stream->end || stream->is_at_end)
		return !stream->is_at_end;

	ssize_t length = getdents64(stream->fd, stream->bytes, sizeof(stream->bytes));

	stream->is_at_end = !length;
	stream->start = 0;
	stream->end = length < 0 ? 0 : (size_t)length;
	return length;
}

int listing_read(struct request *request)
{
	struct node *folder = request->node;
	size_t room = request->in.read.size;
	ssize_t more;

	if (room > request->room.bytes)
		return EINVAL;
	if (!folder->source)
		return 0;

	bool may_cache = describe_watch_folder(folder);

	if (!request->in.read.offset)
		note_beginning(folder);

	struct stream *stream = take_stream(request);

	if (!stream)
		return errno;
	/* The zone may add these old entries to a listing that another reader has begun since. */
	if (stream->changes != folder->changes && folder->folder->listed_at == folder->changes) {
		node_outdate_listing(folder);
		node_doubt(folder);
	}
	prefetch_note_listing(folder, false);
	while ((more = refill(stream)) > 0) {
		const struct dirent64 *found = (const void *)(stream->bytes + stream->start);

		if (!add_entry(request, found, may_cache,
			       room < MAX_ANSWER_BYTES ? room : MAX_ANSWER_BYTES))
			return request->answer_bytes ? 0 : EINVAL;
		stream->start += found->d_reclen;
		stream->position = (uint64_t)found->d_off;
	}
	if (request->answer_bytes)
		return 0;

	int result = more < 0 ? errno : 0;

	close_stream(stream);
	prefetch_note_listing(folder, true);
	return result;
}
