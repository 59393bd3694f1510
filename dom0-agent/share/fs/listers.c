#include "share/fs/listers.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/byte_queue.h"
#include "base/clock.h"

#define MAX_QUEUE_BYTES (16384 * sizeof(struct job))
#define MAX_JOBS_AT_ONCE 16
#define STALL_MS 250
#define IDLE_MS 2000

struct job {
	uint64_t folder;
	bool is_again;
};

static TAILQ_HEAD(, request) idle = TAILQ_HEAD_INITIALIZER(idle);

static struct listers {
	struct byte_queue urgent, ahead, last; /* of jobs */
	size_t idle_count, busy_count;
	uint64_t steps, step_ms, end_ms;
} listers;

static size_t count_jobs(const struct byte_queue *queue)
{
	return queue->length / sizeof(struct job);
}

bool listers_have_work(void)
{
	return listers.busy_count || listers.urgent.length || listers.ahead.length ||
	       listers.last.length;
}

static bool add_job(struct byte_queue *queue, struct job job)
{
	if (queue->length >= MAX_QUEUE_BYTES)
		return false;
	if (!listers_have_work())
		listers_note_step();
	byte_queue_append(queue, &job, sizeof(job));
	return true;
}

bool listers_list(const struct node *folder, bool is_urgent)
{
	return add_job(is_urgent ? &listers.urgent : &listers.ahead,
		       (struct job){node_id(folder), false});
}

bool listers_list_again(const struct node *folder)
{
	return add_job(&listers.last, (struct job){node_id(folder), true});
}

void listers_note_step(void)
{
	listers.steps++;
	listers.step_ms = clock_monotonic_ms();
}

uint64_t listers_count_steps(void)
{
	return listers.steps;
}

uint64_t listers_stall_ms(void)
{
	return listers.step_ms + STALL_MS;
}

size_t listers_count_busy(uint64_t now_ms)
{
	return now_ms < listers_stall_ms() ? listers.busy_count : 0;
}

int listers_await_work(struct request *request)
{
	if (listers.idle_count == ALCOVE_REFRESH_LISTERS || !request_keep(request))
		return EBUSY;
	TAILQ_INSERT_TAIL(&idle, request, link);
	listers.idle_count++;
	listers.busy_count -= request->in.ioctl.cmd == ALCOVE_REFRESH_MORE && listers.busy_count;
	listers_note_step();
	return REQUEST_KEPT;
}

/* Writes it so that it ends at end. Returns its start, or NULL. */
static char *write_path(const struct node *folder, const char *limit, char *end)
{
	for (char separator = '\0'; node_id(folder) != FUSE_ROOT_ID; separator = '/') {
		const struct name *name = SLIST_FIRST(&folder->names);

		if (!name || strlen(name->text) + 2 > (size_t)(end - limit))
			return NULL;
		*--end = separator;
		end -= strlen(name->text);
		memcpy(end, name->text, strlen(name->text));
		folder = name->folder;
	}
	return end;
}

/* Returns the bytes that it added, which are fewer than ALCOVE_REFRESH_PATH_BYTES. */
static size_t take_job(struct byte_queue *queue, char *to)
{
	char path[ALCOVE_REFRESH_PATH_BYTES], *end = path + sizeof(path);
	struct job job;

	memcpy(&job, byte_queue_front(queue), sizeof(job));
	byte_queue_drop(queue, sizeof(job));

	struct node *node = node_find(job.folder);

	if (!node || (!job.is_again && (node->folder->is_fetched || node->folder->is_handed_out)))
		return 0;

	char *start = write_path(node, path, end);

	node->folder->is_handed_out = true;
	if (!start)
		return 0;
	*--start = job.is_again ? ALCOVE_REFRESH_AGAIN : ALCOVE_REFRESH_ONCE;
	memcpy(to, start, (size_t)(end - start));
	return (size_t)(end - start);
}

static void answer(const char *paths, size_t length)
{
	struct request *request = TAILQ_FIRST(&idle);

	TAILQ_REMOVE(&idle, request, link);
	listers.idle_count--;
	listers.busy_count += length > 0;
	request_finish(request, request_put_ioctl(request, paths, length));
}

static void hand_out(struct byte_queue *queue, uint64_t now_ms)
{
	while (listers.idle_count && queue->length) {
		size_t share =
			MIN(count_jobs(queue) / ALCOVE_REFRESH_LISTERS + 1, MAX_JOBS_AT_ONCE);
		struct alcove_notices paths;
		size_t length = 0;

		while (share-- && queue->length &&
		       length + ALCOVE_REFRESH_PATH_BYTES <= sizeof(paths))
			length += take_job(queue, paths.bytes + length);
		if (length)
			answer(paths.bytes, length);
		listers.end_ms = now_ms + IDLE_MS;
	}
}

bool listers_are_needed(uint64_t now_ms)
{
	if (!listers_have_work() || now_ms < listers.end_ms)
		return false;
	listers.end_ms = now_ms + IDLE_MS;
	return true;
}

uint64_t listers_tick(uint64_t now_ms)
{
	if (listers_count_busy(now_ms))
		listers.end_ms = now_ms + IDLE_MS;
	/* They may have been killed. */
	if (now_ms >= listers.end_ms)
		listers.busy_count = 0;
	hand_out(&listers.urgent, now_ms);
	hand_out(&listers.ahead, now_ms);
	if (!listers.busy_count)
		hand_out(&listers.last, now_ms);
	while (listers.idle_count && now_ms >= listers.end_ms)
		answer("", 0);
	return listers.idle_count ? listers.end_ms : UINT64_MAX;
}

void listers_stop(void)
{
	while (listers.idle_count)
		answer("", 0);
	byte_queue_clear(&listers.urgent);
	byte_queue_clear(&listers.ahead);
	byte_queue_clear(&listers.last);
	listers = (struct listers){0};
}
