#include "share/fs/syncing.h"

#include <pthread.h>
#include <semaphore.h>

#include "base/memory.h"
#include "base/scope.h"
#include "share/fs/descriptors.h"
#include "share/fs/nodes.h"

#define STACK_BYTES (256 << 10)

/* Crosses each pipe as one pointer. The thread touches nothing else, and allocates nothing. */
struct job {
	struct request *request;
	int (*sync)(int fd);
	int result;
	size_t count;
	int fds[];
};

static int to_do[2] = {-1, -1}, done[2] = {-1, -1};
static pthread_t thread;
static sem_t has_started;

static void run(struct job *job)
{
	for (size_t i = 0; i < job->count; i++)
		if (job->sync(job->fds[i]))
			job->result = errno;
}

static int end_job(struct job *job)
{
	int result = job->result;

	for (size_t i = 0; i < job->count; i++)
		close(job->fds[i]);
	free(job);
	return result;
}

static void *work(void *unused)
{
	sem_post(&has_started);
	for (void *pointer; read(to_do[0], &pointer, sizeof(pointer)) == sizeof(pointer);) {
		run(pointer);
		(void)!write(done[1], &pointer, sizeof(pointer));
	}
	return unused;
}

/* A pipe holds more pointers than a transport has requests, so no write blocks. */
int syncing_start(void)
{
	pthread_attr_t attributes;

	if (pipe2(to_do, O_CLOEXEC) || pipe2(done, O_CLOEXEC | O_NONBLOCK))
		return -1;
	sem_init(&has_started, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	errno = pthread_create(&thread, &attributes, work, NULL);
	pthread_attr_destroy(&attributes);
	/* A thread's first system calls are none that the filter allows. */
	return errno || sem_wait(&has_started) ? -1 : done[0];
}

void syncing_collect(void)
{
	for (void *pointer; read(done[0], &pointer, sizeof(pointer)) == sizeof(pointer);) {
		struct job *job = pointer;
		struct request *request = job->request;

		request_finish(request, end_job(job));
	}
}

void syncing_stop(void)
{
	close(to_do[1]);
	pthread_join(thread, NULL);
	syncing_collect();
	close(to_do[0]);
	close(done[0]);
	close(done[1]);
}

static struct job *make_job(struct request *request, int (*sync)(int fd), size_t max_count)
{
	struct job *job = memory_zeroed(sizeof(*job) + max_count * sizeof(int));

	*job = (struct job){.request = request, .sync = sync};
	return job;
}

static int submit(struct job *job)
{
	void *pointer = job;

	if (!request_keep(job->request)) {
		run(job);
		return end_job(job);
	}
	(void)!write(to_do[1], &pointer, sizeof(pointer));
	return REQUEST_KEPT;
}

/* A copy of the descriptor, since a hostile zone could close the handle meanwhile. */
int syncing_file(struct request *request)
{
	if (!request->node->source)
		return 0;

	int fd = request->handle ? dup(request->handle->fd)
				 : node_reopen(request->node, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return errno;

	bool is_data_only = request->in.fsync.fsync_flags & FUSE_FSYNC_FDATASYNC;
	struct job *job = make_job(request, is_data_only ? fdatasync : fsync, 1);

	job->fds[job->count++] = fd;
	return submit(job);
}

/* The mounts that the zone has changed, each through some folder or file of it. */
int syncing_all(struct request *request)
{
	const struct source *source;
	size_t count = 0;

	LIST_FOREACH(source, &sources, link)
		count += source->needs_sync;

	struct job *job = make_job(request, syncfs, count);
	scoped_memory uint64_t *ids = count ? nodes_ids() : NULL;

	for (size_t i = 0; job->count < count && i < nodes_count(); i++) {
		struct node *node = node_find(ids[i]);
		bool can_serve = node->source && node->source->needs_sync &&
				 (S_ISDIR(node->type) || (S_ISREG(node->type) && node->is_top));
		int fd = can_serve ? node_reopen(node, O_RDONLY) : -1;

		if (fd < 0)
			continue;
		node->source->needs_sync = false;
		job->fds[job->count++] = fd;
	}
	return submit(job);
}
