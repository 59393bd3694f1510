#include "share/fs/request.h"

#include <errno.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "share/fs/table.h"

/* The zone's kernel takes anything from here up for a restart of its own. */
#define FIRST_INTERNAL_ERROR 512
#define UNKNOWN UINT32_MAX
/* Of the 256 places in the zone's queue. The rest are for the refresher, and for quick requests. */
#define MAX_KEPT 240
#define STALL_CHECK_MS 1000
#define MAX_STALLS 10

static size_t kept_count;
static TAILQ_HEAD(, request) settling = TAILQ_HEAD_INITIALIZER(settling);
/* Checks are counted and not time, of which much may pass while the server itself is held up. */
static unsigned int stalls;
static uint64_t stall_check_ms;

static uint32_t acting_uid = UNKNOWN, acting_gid = UNKNOWN, acting_group = UNKNOWN;
static uint32_t acting_umask = UNKNOWN;

int request_put(struct request *request, const void *bytes, size_t length)
{
	if (!buffers_write(&request->room, bytes, length))
		return EINVAL;
	request->answer_bytes += length;
	return 0;
}

int request_put_ioctl(struct request *request, const void *bytes, size_t length)
{
	struct fuse_ioctl_out result = {.result = (int32_t)length};

	return request_put(request, &result, sizeof(result)) ?: request_put(request, bytes, length);
}

bool request_may_keep(const struct request *request)
{
	return request->is_kept || kept_count < MAX_KEPT;
}

bool request_keep(struct request *request)
{
	if (!request_may_keep(request))
		return false;
	kept_count += !request->is_kept;
	request->is_kept = true;
	return true;
}

static void answer(struct request *request)
{
	struct fuse_out_header header = {
		.len = sizeof(header) + (request->result ? 0 : request->answer_bytes),
		.error = request->result < FIRST_INTERNAL_ERROR ? -request->result : -EIO,
		.unique = request->header.unique,
	};

	kept_count -= request->is_kept;
	if (request->answer_header)
		memcpy(request->answer_header, &header, sizeof(header));
	request->finish(request, request->answer_header ? header.len : 0);
}

static void end_settling(struct backlog_waiter *waiter)
{
	struct request *request = TABLE_OWNER(waiter, struct request, waiter);

	TAILQ_REMOVE(&settling, request, link);
	answer(request);
}

void request_finish(struct request *request, int result)
{
	request->result = result;
	if (!request->needs_settling || result || !request_keep(request)) {
		answer(request);
		return;
	}
	request->waiter.wake = end_settling;
	TAILQ_INSERT_TAIL(&settling, request, link);
	backlog_await(&request->waiter);
}

void request_note_progress(void)
{
	stalls = 0;
	stall_check_ms = 0;
}

void request_end_waits(void)
{
	while (!TAILQ_EMPTY(&settling))
		backlog_wake_early(&TAILQ_FIRST(&settling)->waiter);
}

/* Who asks for a lock holds none that the refresher needs, so letting the others go may do. */
static unsigned int patience_of(const struct request *request)
{
	uint32_t opcode = request->header.opcode;
	bool is_lock = opcode == FUSE_GETLK || opcode == FUSE_SETLK || opcode == FUSE_SETLKW;

	return is_lock ? 2 * MAX_STALLS : MAX_STALLS;
}

uint64_t request_tick(uint64_t now_ms)
{
	if (TAILQ_EMPTY(&settling)) {
		request_note_progress();
		return UINT64_MAX;
	}
	if (now_ms < stall_check_ms)
		return stall_check_ms;
	stalls += stall_check_ms != 0;
	for (struct request *request = TAILQ_FIRST(&settling), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		if (stalls >= patience_of(request))
			backlog_wake_early(&request->waiter);
	}
	return stall_check_ms = now_ms + STALL_CHECK_MS;
}

void request_act_as(uid_t uid, gid_t gid)
{
	if (uid != acting_uid)
		setfsuid(acting_uid = uid);
	if (gid != acting_gid)
		setfsgid(acting_gid = gid);
}

/* The C library's call would signal every thread. */
void request_join_group(gid_t group)
{
	if (group != acting_group)
		syscall(SYS_setgroups, 1, &group);
	acting_group = group;
}

void request_set_umask(mode_t mask)
{
	if (mask != acting_umask)
		umask(acting_umask = mask);
}
