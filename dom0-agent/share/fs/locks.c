#include "share/fs/locks.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/changes.h"
#include "share/fs/describe.h"
#include "share/fs/descriptors.h"

/* They may wait for good, so they get less than all that request_keep() allows. */
#define MAX_WAITERS 224
#define MAX_RETRY_MS 50
/* As in Linux. */
#define MAX_DEADLOCK_STEPS 10
/* Each is about 200 bytes of the host kernel's, which no cgroup is charged for. */
#define MAX_RANGES 16384

struct range {
	uint64_t start, end; /* it includes both */
	uint32_t type;
};

/* An owner's locks as Linux keeps them: in order, and joined where two of a type touch. */
struct ranges {
	struct range *all;
	size_t count;
};

struct owner {
	struct table_entry entry; /* by its node's id */
	uint64_t id;
	uint64_t handle; /* through which it locked last */
	uint32_t pid;
	int fd;
	bool can_write;
	struct ranges held;
};

struct lock_waiters lock_waiters = TAILQ_HEAD_INITIALIZER(lock_waiters);
static struct table owners;
static size_t waiter_count, range_count;
static uint64_t retry_ms, retry_pause_ms;

static void retry_at_once(void)
{
	retry_ms = retry_pause_ms = 0;
}

bool locks_are_used(const struct node *node)
{
	return table_find(&owners, node_id(node));
}

static struct owner *find_owner(uint64_t node, uint64_t id)
{
	TABLE_FOREACH(entry, &owners, node)
		if (TABLE_OWNER(entry, struct owner, entry)->id == id)
			return TABLE_OWNER(entry, struct owner, entry);
	return NULL;
}

static void remove_owner(struct owner *owner)
{
	table_remove(&owners, &owner->entry);
	close(owner->fd);
	range_count -= owner->held.count;
	free(owner->held.all);
	free(owner);
	retry_at_once();
}

static struct flock to_range(const struct fuse_file_lock *lock)
{
	return (struct flock){
		.l_type = (short)lock->type,
		.l_start = (off_t)lock->start,
		.l_len = lock->end >= INT64_MAX ? 0 : (off_t)(lock->end - lock->start + 1),
	};
}

/* Takes the first of the descriptor's own locks off the front of rest. Needs Linux 6.6. */
static int take_own_lock(int fd, struct fuse_file_lock *rest, struct flock *found)
{
	*found = to_range(rest);
	found->l_type = F_UNLCK;
	if (rest->start > rest->end)
		return 0;
	if (fcntl(fd, F_OFD_GETLK, found))
		return -1;
	found->l_pid = 0;

	uint64_t next =
		found->l_len ? (uint64_t)found->l_start + (uint64_t)found->l_len : UINT64_MAX;

	rest->start = MAX(next, rest->start + 1);
	return found->l_type != F_UNLCK;
}

static int copy_locks(int from, int to)
{
	struct fuse_file_lock rest = {.end = INT64_MAX};
	struct flock found;
	int result;

	while ((result = take_own_lock(from, &rest, &found)) > 0)
		if (fcntl(to, F_OFD_SETLK, &found))
			return -1;
	return result;
}

/* Opening for writing has its own effects, such as a copy up, so a reader's file is not. */
static struct owner *prepare_owner(const struct handle *handle, const struct fuse_lk_in *wanted)
{
	struct owner *owner = find_owner(node_id(handle->node), wanted->owner);
	bool can_write = handle->access != O_RDONLY;

	if (!owner || (can_write && !owner->can_write)) {
		struct fd_path path = fd_path(handle->fd);
		scoped_fd int fd = open(path.text, (can_write ? O_RDWR : O_RDONLY) | O_CLOEXEC);

		if (fd < 0 && errno == EACCES)
			fd = open(path.text, handle->access | O_CLOEXEC);
		if (fd < 0 || (owner && copy_locks(owner->fd, fd)))
			return NULL;
		if (owner) {
			close(owner->fd);
		} else {
			owner = memory_zeroed(sizeof(*owner));
			owner->id = wanted->owner;
			table_add(&owners, &owner->entry, node_id(handle->node));
		}
		owner->fd = take_fd(&fd);
		owner->can_write = can_write;
	}
	owner->handle = handle->entry.key;
	owner->pid = wanted->lk.pid ?: owner->pid;
	return owner;
}

/* The first of the zone's other owners that is in the way of the lock. */
static const struct owner *find_blocker(const struct request *request)
{
	const struct fuse_lk_in *wanted = &request->in.lock;

	TABLE_FOREACH(entry, &owners, request->header.nodeid) {
		const struct owner *owner = TABLE_OWNER(entry, struct owner, entry);
		struct fuse_file_lock rest = wanted->lk;
		struct flock found;

		while (owner->id != wanted->owner && take_own_lock(owner->fd, &rest, &found) > 0)
			if (found.l_type == F_WRLCK || wanted->lk.type == F_WRLCK)
				return owner;
	}
	return NULL;
}

static bool is_flock(const struct request *request)
{
	return request->in.lock.lk_flags & FUSE_LK_FLOCK;
}

/* Linux looks for none among open file descriptions. */
static bool would_deadlock(const struct request *request)
{
	const struct request *waiter = request;

	for (int step = 0; waiter && !is_flock(waiter) && step < MAX_DEADLOCK_STEPS; step++) {
		const struct owner *blocker = find_blocker(waiter);

		if (!blocker || blocker->id == request->in.lock.owner)
			return blocker;
		TAILQ_FOREACH(waiter, &lock_waiters, link)
			if (waiter->in.lock.owner == blocker->id)
				break;
	}
	return false;
}

/* Whoever let go of the lock may have changed any file first. */
static void catch_up(struct request *request, struct node *node)
{
	struct statx status;

	changes_take(NULL);
	if (!node_stat(node, &status) && describe_note(node, &status))
		node_doubt(node);
	request->needs_settling = true;
}

int locks_test(struct request *request)
{
	const struct owner *owner = find_owner(request->header.nodeid, request->in.lock.owner);
	struct flock range = to_range(&request->in.lock.lk);

	if (fcntl(owner ? owner->fd : request->handle->fd, F_OFD_GETLK, &range))
		return errno;

	const struct owner *blocker = range.l_type == F_UNLCK ? NULL : find_blocker(request);
	struct fuse_lk_out answer = {{
		.start = (uint64_t)range.l_start,
		.end = range.l_len ? (uint64_t)range.l_start + (uint64_t)range.l_len - 1
				   : INT64_MAX,
		.type = (uint32_t)range.l_type,
		.pid = blocker ? blocker->pid : 0,
	}};

	catch_up(request, request->node);
	return request_put(request, &answer, sizeof(answer));
}

static int try_flock(struct handle *handle, uint32_t type)
{
	int operation = type == F_RDLCK ? LOCK_SH : type == F_WRLCK ? LOCK_EX : LOCK_UN;

	int result = flock(handle->fd, operation | LOCK_NB) ? errno : 0;

	/* Linux lets go of the old lock before it tries for another kind. */
	handle->is_flocked = !result && operation != LOCK_UN;
	return result;
}

static void append_range(struct ranges *ranges, struct range range)
{
	struct range *last = ranges->count ? &ranges->all[ranges->count - 1] : NULL;

	if (last && last->type == range.type && last->end + 1 == range.start)
		last->end = range.end;
	else if (range.type != F_UNLCK)
		ranges->all[ranges->count++] = range;
}

static struct ranges overlay_range(const struct ranges *held, struct range wanted)
{
	struct ranges result = {memory_zeroed((held->count + 2) * sizeof(struct range)), 0};

	for (size_t i = 0; i < held->count && held->all[i].start < wanted.start; i++) {
		struct range before = held->all[i];

		before.end = MIN(before.end, wanted.start - 1);
		append_range(&result, before);
	}
	append_range(&result, wanted);
	for (size_t i = 0; i < held->count; i++) {
		struct range after = held->all[i];

		after.start = MAX(after.start, wanted.end + 1);
		if (after.start <= after.end)
			append_range(&result, after);
	}
	return result;
}

static int try_range(const struct handle *handle, const struct fuse_lk_in *wanted)
{
	struct range range = {wanted->lk.start, MIN(wanted->lk.end, INT64_MAX), wanted->lk.type};
	struct flock lock = to_range(&wanted->lk);

	/* Linux would make something else of these than is counted here. */
	if (range.start > range.end || range.type > F_UNLCK)
		return EINVAL;
	if (range.type == F_UNLCK && !find_owner(node_id(handle->node), wanted->owner))
		return 0;

	struct owner *owner = prepare_owner(handle, wanted);

	if (!owner)
		return ENOLCK;

	struct ranges next = overlay_range(&owner->held, range);
	size_t next_count = range_count - owner->held.count + next.count;
	int result = ENOLCK;

	if (next_count <= MAX_RANGES)
		result = fcntl(owner->fd, F_OFD_SETLK, &lock) ? errno : 0;
	if (result) {
		free(next.all);
		return result == EACCES ? EAGAIN : result;
	}
	free(owner->held.all);
	/* The room for those that have gone is given back, or each owner could keep a full array.
	 */
	owner->held = (struct ranges){memory_zeroed((next.count + 1) * sizeof(range)), next.count};
	memcpy(owner->held.all, next.all, next.count * sizeof(range));
	free(next.all);
	range_count = next_count;
	return 0;
}

static int try_lock(struct request *request)
{
	const struct fuse_lk_in *wanted = &request->in.lock;
	struct handle *handle = handle_find(wanted->fh);

	if (!handle)
		return EBADF;
	/* No lock is better than one whose holder sees old data. */
	if (wanted->lk.type != F_UNLCK && !request_may_keep(request)) {
		catch_up(request, handle->node);
		if (!backlog_is_settled())
			return ENOLCK;
	}

	int result =
		is_flock(request) ? try_flock(handle, wanted->lk.type) : try_range(handle, wanted);

	if (!result && wanted->lk.type != F_UNLCK)
		catch_up(request, handle->node);
	return result;
}

int locks_set(struct request *request)
{
	int result = try_lock(request);

	retry_at_once();
	if (result != EAGAIN || request->header.opcode != FUSE_SETLKW)
		return result;
	if (would_deadlock(request))
		return EDEADLK;
	if (waiter_count == MAX_WAITERS || !request_keep(request))
		return ENOLCK;
	waiter_count++;
	TAILQ_INSERT_TAIL(&lock_waiters, request, link);
	return REQUEST_KEPT;
}

static void end_wait(struct request *request, int result)
{
	TAILQ_REMOVE(&lock_waiters, request, link);
	waiter_count--;
	request_finish(request, result);
}

uint64_t locks_tick(uint64_t now_ms)
{
	if (waiter_count && now_ms >= retry_ms) {
		for (struct request *waiter = TAILQ_FIRST(&lock_waiters), *next; waiter;
		     waiter = next) {
			int result = try_lock(waiter);

			next = TAILQ_NEXT(waiter, link);
			if (result != EAGAIN)
				end_wait(waiter, result);
		}
		retry_pause_ms = MIN(2 * retry_pause_ms + 1, MAX_RETRY_MS);
		retry_ms = now_ms + retry_pause_ms;
	}
	return waiter_count ? retry_ms : UINT64_MAX;
}

void locks_interrupt(uint64_t unique)
{
	struct request *waiter;

	TAILQ_FOREACH(waiter, &lock_waiters, link)
		if (waiter->header.unique == unique)
			break;
	if (waiter)
		end_wait(waiter, EINTR);
}

/* A process that closes any descriptor of a file loses its record locks on it. */
int locks_flush(struct request *request)
{
	struct owner *owner = find_owner(request->header.nodeid, request->in.flush.lock_owner);

	request->has_echo = owner && owner->can_write;
	if (owner)
		remove_owner(owner);
	return 0;
}

static struct owner *find_by_handle(const struct handle *handle)
{
	TABLE_FOREACH(entry, &owners, node_id(handle->node))
		if (TABLE_OWNER(entry, struct owner, entry)->handle == handle->entry.key)
			return TABLE_OWNER(entry, struct owner, entry);
	return NULL;
}

bool locks_release(const struct handle *handle)
{
	bool has_closed = false;

	for (struct owner *owner; (owner = find_by_handle(handle)); has_closed = true)
		remove_owner(owner);
	retry_at_once();
	return has_closed;
}

bool locks_hold_ranges(void)
{
	return range_count;
}

void locks_stop(void)
{
	size_t count = owners.count;
	scoped_memory uint64_t *nodes = table_keys(&owners);

	while (waiter_count)
		end_wait(TAILQ_FIRST(&lock_waiters), EIO);
	for (size_t i = 0; i < count; i++)
		remove_owner(TABLE_OWNER(table_find(&owners, nodes[i]), struct owner, entry));
}
