#include "share/fs/server.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/watch.h"
#include "share/fs/attributes.h"
#include "share/fs/changes.h"
#include "share/fs/files.h"
#include "share/fs/hiding.h"
#include "share/fs/listers.h"
#include "share/fs/listing.h"
#include "share/fs/locks.h"
#include "share/fs/naming.h"
#include "share/fs/overlaid.h"
#include "share/fs/prefetch.h"
#include "share/fs/refresher.h"
#include "share/fs/replay.h"
#include "share/fs/syncing.h"

#define OLDEST_MINOR 33 /* Linux 5.13 */
#define OWN_MINOR 38
/* Linux 6.6's, and newer than Debian 12's headers. */
#ifndef FUSE_DIRECT_IO_ALLOW_MMAP
#define FUSE_DIRECT_IO_ALLOW_MMAP (1ULL << 36)
#endif
#define FEATURES                                                                                   \
	(FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC |             \
	 FUSE_BIG_WRITES | FUSE_DONT_MASK | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS |           \
	 FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_POSIX_ACL | FUSE_MAX_PAGES |                 \
	 FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2 | FUSE_SETXATTR_EXT | FUSE_INIT_EXT |       \
	 FUSE_DIRECT_IO_ALLOW_MMAP)
#define MAX_TEXT_BYTES (XATTR_SIZE_MAX + PATH_MAX)

/* What an operation is about. */
#define ON_NODE 0x1
#define ON_FOLDER (0x2 | ON_NODE)
#define ON_HANDLE (0x4 | ON_NODE)
#define CHANGING 0x8
#define FREE 0x10 /* reaches no disk */
#define UNANSWERED 0x20

#define IN(type) .in_bytes = sizeof(struct fuse_##type##_in)
#define OUT(type) .out_bytes = sizeof(struct fuse_##type##_out)
#define NAMES(count) .strings = (count), .components = (count)
#define NEW_FILE                                                                                   \
	IN(create), .out_bytes = sizeof(struct fuse_entry_out) + sizeof(struct fuse_open_out)

struct operation {
	request_handler *serve;
	unsigned int flags;
	request_handler *replay; /* for the refresher; without one, it may change nothing */
	size_t in_bytes;
	size_t out_bytes; /* checked first, so that nothing is done that cannot be reported */
	unsigned int strings, components; /* how many follow, and how many of those are names */
};

struct settings settings;
static bool is_hearing;
static int synced_fd;

static int begin(struct request *request)
{
	const struct fuse_init_in *offer = &request->in.init;
	struct fuse_init_out answer = {
		.major = FUSE_KERNEL_VERSION,
		.minor = OWN_MINOR,
		.max_readahead = offer->max_readahead,
		.flags = (uint32_t)FEATURES & offer->flags,
		.flags2 = FEATURES >> 32,
		.max_write = REQUEST_MAX_DATA_BYTES,
		.max_pages = REQUEST_MAX_PAGES,
		.time_gran = 1,
	};

	if (offer->major != FUSE_KERNEL_VERSION || offer->minor < OLDEST_MINOR)
		return EPROTO;
	return request_put(request, &answer, sizeof(answer));
}

static void forget_one(uint64_t id, uint64_t lookups)
{
	struct node *node = node_find(id);

	if (node)
		node_forget(node, lookups);
}

static int forget(struct request *request)
{
	forget_one(request->header.nodeid, request->in.forget.nlookup);
	return 0;
}

static int forget_many(struct request *request)
{
	for (struct fuse_forget_one one; buffers_read(&request->data, &one, sizeof(one));)
		forget_one(one.nodeid, one.nlookup);
	return 0;
}

static int interrupt(struct request *request)
{
	locks_interrupt(request->in.interrupt.unique);
	return 0;
}

static int look(struct request *request)
{
	return attributes_get(request) ?: prefetch_note_look(request);
}

/* The rest fail with ENOSYS. For OPENDIR, that tells the zone to cache listings and not to ask. */
static const struct operation operations[] = {
	[FUSE_INIT] = {begin, FREE, .in_bytes = offsetof(struct fuse_init_in, flags2), OUT(init)},
	[FUSE_DESTROY] = {replay_agree, FREE},
	[FUSE_FORGET] = {forget, FREE | UNANSWERED, IN(forget)},
	[FUSE_BATCH_FORGET] = {forget_many, FREE | UNANSWERED, IN(batch_forget)},
	[FUSE_INTERRUPT] = {interrupt, FREE | UNANSWERED, IN(interrupt)},
	[FUSE_IOCTL] = {refresher_take_ioctl, FREE, IN(ioctl), OUT(ioctl)},

	[FUSE_LOOKUP] = {naming_look_up, ON_FOLDER, replay_look_up, NAMES(1), OUT(entry)},
	[FUSE_READLINK] = {naming_read_link, ON_NODE},
	[FUSE_MKNOD] = {naming_make_node, ON_FOLDER | CHANGING, replay_make, IN(mknod), NAMES(1),
			OUT(entry)},
	[FUSE_MKDIR] = {naming_make_folder, ON_FOLDER | CHANGING, replay_make, IN(mkdir), NAMES(1),
			OUT(entry)},
	[FUSE_SYMLINK] = {naming_make_symlink, ON_FOLDER | CHANGING, .strings = 2, .components = 1,
			  OUT(entry)},
	[FUSE_LINK] = {naming_link, ON_FOLDER | CHANGING, IN(link), NAMES(1), OUT(entry)},
	[FUSE_UNLINK] = {naming_unlink, ON_FOLDER | CHANGING, replay_remove, NAMES(1)},
	[FUSE_RMDIR] = {naming_remove_folder, ON_FOLDER | CHANGING, replay_remove, NAMES(1)},
	[FUSE_RENAME] = {naming_rename, ON_FOLDER | CHANGING, replay_remove, IN(rename), NAMES(2)},
	[FUSE_RENAME2] = {naming_rename, ON_FOLDER | CHANGING, IN(rename2), NAMES(2)},
	[FUSE_READDIR] = {listing_read, ON_FOLDER, IN(read)},
	[FUSE_READDIRPLUS] = {listing_read, ON_FOLDER, IN(read)},

	[FUSE_GETATTR] = {look, ON_NODE, replay_get_attributes, OUT(attr)},
	[FUSE_SETATTR] = {attributes_set, ON_NODE | CHANGING, replay_get_attributes, IN(setattr),
			  OUT(attr)},
	[FUSE_GETXATTR] = {attributes_get_extended, ON_NODE, replay_get_extended, IN(getxattr),
			   .strings = 1},
	[FUSE_LISTXATTR] = {attributes_list_extended, ON_NODE, IN(getxattr)},
	[FUSE_SETXATTR] = {attributes_set_extended, ON_NODE | CHANGING, IN(setxattr), .strings = 1},
	[FUSE_REMOVEXATTR] = {attributes_remove_extended, ON_NODE | CHANGING, .strings = 1},
	[FUSE_STATFS] = {attributes_get_file_system, ON_NODE, OUT(statfs)},

	[FUSE_OPEN] = {files_open, ON_NODE, replay_open, IN(open), OUT(open)},
	[FUSE_CREATE] = {files_create, ON_FOLDER | CHANGING, NEW_FILE, NAMES(1)},
	[FUSE_TMPFILE] = {files_make_temporary, ON_FOLDER | CHANGING, NEW_FILE},
	[FUSE_READ] = {files_read, ON_HANDLE, IN(read)},
	[FUSE_WRITE] = {files_write, ON_HANDLE | CHANGING, IN(write), OUT(write)},
	[FUSE_FALLOCATE] = {files_allocate, ON_HANDLE | CHANGING, IN(fallocate)},
	[FUSE_LSEEK] = {files_seek, ON_HANDLE, IN(lseek), OUT(lseek)},
	[FUSE_COPY_FILE_RANGE] = {files_copy, ON_HANDLE | CHANGING, IN(copy_file_range),
				  OUT(write)},
	[FUSE_RELEASE] = {files_release, ON_HANDLE | FREE, IN(release)},

	[FUSE_FSYNC] = {syncing_file, ON_HANDLE, IN(fsync)},
	[FUSE_FSYNCDIR] = {syncing_file, ON_FOLDER, IN(fsync)},
	[FUSE_SYNCFS] = {syncing_all, 0, replay_agree},

	[FUSE_GETLK] = {locks_test, ON_HANDLE | FREE, IN(lk), OUT(lk)},
	[FUSE_SETLK] = {locks_set, ON_HANDLE | FREE, IN(lk)},
	[FUSE_SETLKW] = {locks_set, ON_HANDLE | FREE, IN(lk)},
	[FUSE_FLUSH] = {locks_flush, ON_HANDLE | FREE, IN(flush)},
};

static bool has(const struct operation *operation, unsigned int flags)
{
	return (operation->flags & flags) == flags;
}

static bool read_strings(struct request *request, const struct operation *operation)
{
	static char text[MAX_TEXT_BYTES];
	size_t left = request->data.bytes;
	const char *next = text;

	if (left > sizeof(text) || !buffers_read(&request->data, text, left))
		return false;
	for (unsigned int i = 0; i < operation->strings; i++) {
		size_t length = strnlen(next, left);

		if (length == left || (i < operation->components && !name_is_component(next)))
			return false;
		request->names[i] = next;
		next += length + 1;
		left -= length + 1;
	}
	request->rest = next;
	request->rest_bytes = left;
	return true;
}

static bool read_arguments(struct request *request, const struct operation *operation)
{
	struct buffers *room = &request->room;

	if (!buffers_read(&request->data, &request->in, operation->in_bytes) ||
	    (operation->strings && !read_strings(request, operation)))
		return false;
	if (has(operation, UNANSWERED))
		return true;
	if (!room->count || room->parts->iov_len < sizeof(struct fuse_out_header))
		return false;
	request->answer_header = room->parts->iov_base;
	buffers_skip(room, sizeof(struct fuse_out_header));
	return room->bytes >= operation->out_bytes;
}

static int find_subjects(struct request *request, const struct operation *operation)
{
	if (has(operation, ON_NODE) && !(request->node = node_find(request->header.nodeid)))
		return ESTALE;
	if (has(operation, ON_FOLDER) && !S_ISDIR(request->node->type))
		return ENOTDIR;
	if (!has(operation, ON_HANDLE))
		return 0;
	request->handle = handle_find(request->in.handle);
	return request->handle && request->handle->node == request->node ? 0 : EBADF;
}

/* With handle 0 there is nothing to read, to close or to sync. */
static bool is_on_empty_file(const struct request *request, const struct operation *operation)
{
	return has(operation, ON_HANDLE) && !request->in.handle && !operation->out_bytes &&
	       !has(operation, CHANGING);
}

static void take_on_rights(const struct request *request, const struct operation *operation)
{
	const struct source *source = request->node ? request->node->source : NULL;

	if (!source || (source->is_local ? !has(operation, CHANGING) : has(operation, FREE)))
		return;
	request_act_as(request->header.uid, request->header.gid);
	if (!source->is_local)
		request_join_group(request->node->group);
}

static size_t count_data_bytes(const struct request *request)
{
	bool has_data = request->header.opcode == FUSE_READ || request->header.opcode == FUSE_WRITE;

	return has_data ? MIN(request->in.read.size, REQUEST_MAX_DATA_BYTES) : 0;
}

/*
 * Where the host's file is in the tree twice, the zone has changed it in only one place, and must
 * see the other changed too. Its answer can wait for that only if nothing else is being replayed,
 * since the caller holds locks of the zone's kernel that such a replay might need.
 */
static void take_echo(struct request *request)
{
	const struct source *source = request->node->source;
	/* An overlay's twins may share a folder, and so its lock. */
	bool may_wait =
		backlog_is_settled() && !refresher_is_replaying() && source && !source->is_overlay;

	if (!changes_take(request->node)) {
		request->needs_settling |= may_wait;
		return;
	}
	/* An event may name them as they were called a moment ago. */
	node_doubt(request->renamed[0]);
	node_doubt(request->renamed[1]);
}

static int serve(struct request *request, const struct operation *operation)
{
	for (unsigned int i = 0; i < operation->components; i++)
		if (strlen(request->names[i]) > NAME_MAX)
			return ENAMETOOLONG;
	if (!has(operation, FREE))
		settings.charge(count_data_bytes(request));
	if (request->node && !has(operation, FREE) && hiding_hides_node(request->node))
		return ESTALE;
	take_on_rights(request, operation);
	request->has_echo = has(operation, CHANGING);
	if (has(operation, CHANGING) || request->header.opcode == FUSE_OPEN)
		prefetch_note_use();

	int result = operation->serve(request);

	/* A waiting event may say where the host has moved it. */
	if (result == ESTALE && !has(operation, ON_HANDLE) && changes_take(request->node))
		result = operation->serve(request);
	if (request->has_echo && marks.count)
		take_echo(request);
	if (!refresher_has_sent(request))
		overlaid_finish(request, backlog_is_settled() && !refresher_is_replaying());
	return result;
}

static int perform(struct request *request, const struct operation *operation)
{
	/* An overlay would ask every file for attributes of its own. After this, it asks none. */
	if (!operation->serve || (settings.is_overlaid && request->header.opcode == FUSE_GETXATTR))
		return ENOSYS;
	if (is_on_empty_file(request, operation))
		return 0;

	int result = find_subjects(request, operation);

	if (result || !refresher_has_sent(request))
		return result ?: serve(request, operation);
	if (operation->replay)
		return operation->replay(request);
	return has(operation, CHANGING) ? EPERM : serve(request, operation);
}

int server_take(struct request *request, struct error *error)
{
	struct fuse_in_header *header = &request->header;
	size_t length = request->data.bytes;

	memset(header, 0, sizeof(*request) - offsetof(struct request, header));
	if (!buffers_read(&request->data, header, sizeof(*header)) || header->len != length)
		return error_set(error, EPROTO, "a request has the wrong length");

	const struct operation *operation =
		&operations[header->opcode < ARRAY_LENGTH(operations) ? header->opcode : 0];

	if (!read_arguments(request, operation))
		return error_set(error, EPROTO, "a request of type %u is malformed",
				 header->opcode);
	if (refresher_has_sent(request))
		request_note_progress();
	hiding_forget_paths();

	int result = perform(request, operation);

	if (result != REQUEST_KEPT)
		request_finish(request, result);
	nodes_tidy();
	return 0;
}

static void hear(void *owner, uint32_t events)
{
	(void)owner;
	(void)events;
	changes_take(NULL);
}

static void collect(void *owner, uint32_t events)
{
	(void)owner;
	(void)events;
	syncing_collect();
}

int server_tick(void)
{
	uint64_t now_ms = clock_monotonic_ms();

	/* New changes go before the late events of old ones. */
	if (backlog_front_late() && refresher_is_ready(now_ms))
		changes_take(NULL);

	uint64_t retry_ms = locks_tick(now_ms);
	uint64_t hold_ms = prefetch_tick(now_ms);
	uint64_t next_ms = refresher_tick(now_ms);
	uint64_t stall_ms = request_tick(now_ms);

	next_ms = MIN(MIN(next_ms, stall_ms), MIN(retry_ms, hold_ms));
	nodes_tidy();
	listing_tidy();
	if (settings.events_fd >= 0 && is_hearing != refresher_is_ready(now_ms)) {
		is_hearing = !is_hearing;
		watch_set(settings.events_fd, is_hearing ? EPOLLIN : 0, hear, NULL);
	}
	if (next_ms == UINT64_MAX)
		return -1;
	return next_ms <= now_ms ? 0 : (int)MIN(next_ms - now_ms, INT_MAX);
}

size_t server_count_coming(void)
{
	return listers_count_busy(clock_monotonic_ms());
}

void server_settle(struct backlog_waiter *waiter)
{
	changes_take(NULL);
	backlog_await(waiter);
}

int server_start(const struct settings *wanted, struct error *error)
{
	settings = *wanted;
	synced_fd = syncing_start();
	if (synced_fd < 0 || nodes_start())
		return error_from_errno(error, "cannot start the file server");
	watch_set(synced_fd, EPOLLIN, collect, NULL);
	request_act_as(0, 0);
	changes_take(NULL);
	return 0;
}

void server_stop(void)
{
	locks_stop();
	prefetch_stop();
	refresher_stop();
	overlaid_stop();
	watch_clear(synced_fd);
	syncing_stop();
	backlog_clear();
	nodes_stop();
	listing_tidy();
	covers_clear();
	hiding_stop();
	watch_close(&settings.events_fd);
	is_hearing = false;
}
