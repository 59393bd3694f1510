#include "agent/templates.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/host.h"
#include "agent/template_maker.h"
#include "agent/thread.h"
#include "lib/array.h"
#include "lib/memory.h"
#include "lib/scope.h"

static const char *const ingredients[] = {"zone-kernel", "alcove-init", "alcove-vmm"};

/* Changes when any of the ingredients is rewritten or replaced. */
struct stamp {
	struct {
		ino_t inode;
		struct timespec changed;
	} files[ARRAY_LENGTH(ingredients)];
};

struct entry {
	uint64_t last_use; /* 0: empty */
	struct zone_size size;
	struct vmm_template template;
};

/* Guards what follows. No other lock is taken under it, and it is not held while one is made. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t made = PTHREAD_COND_INITIALIZER;
static struct entry entries[TEMPLATES_MAX];
static struct stamp entries_stamp;
static uint64_t uses;
static bool is_making;

static struct stamp take_stamp(void)
{
	struct stamp stamp = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(ingredients); i++) {
		scoped_memory char *path = memory_printf("%s/%s", host.helpers, ingredients[i]);
		struct stat status = {0};

		stat(path, &status);
		stamp.files[i].inode = status.st_ino;
		stamp.files[i].changed = status.st_ctim;
	}
	return stamp;
}

void templates_close(struct vmm_template *template)
{
	scope_close(&template->zone_fd);
	scope_close(&template->state_fd);
	*template = (struct vmm_template){-1, -1};
}

static void empty(struct entry *entry)
{
	if (entry->last_use)
		templates_close(&entry->template);
	entry->last_use = 0;
}

static void drop_stale_entries(void)
{
	struct stamp stamp = take_stamp();

	if (!memcmp(&stamp, &entries_stamp, sizeof(stamp)))
		return;
	/* One that is being made goes by the old stamp, and must go with the rest. */
	while (is_making)
		pthread_cond_wait(&made, &lock);
	entries_stamp = stamp;
	for (int i = 0; i < TEMPLATES_MAX; i++)
		empty(&entries[i]);
}

static struct entry *find(struct zone_size size)
{
	for (struct entry *entry = entries; entry < entries + TEMPLATES_MAX; entry++)
		if (entry->last_use && entry->size.vcpus == size.vcpus &&
		    entry->size.memory_bytes == size.memory_bytes)
			return entry;
	return NULL;
}

static struct entry *evict_oldest(void)
{
	struct entry *oldest = entries;

	for (struct entry *entry = entries; entry < entries + TEMPLATES_MAX; entry++)
		if (entry->last_use < oldest->last_use)
			oldest = entry;
	empty(oldest);
	return oldest;
}

/* The caller has set is_making, and holds the lock, which this lets go of meanwhile. */
static struct entry *make(struct zone_size size)
{
	struct vmm_template template;
	struct entry *entry = NULL;
	struct error error;

	pthread_mutex_unlock(&lock);
	int result = template_make(size, &template, &error);

	if (result < 0)
		warnx("no template for %u CPUs and %llu MiB, so such zones boot: %s", size.vcpus,
		      (unsigned long long)size.memory_bytes >> 20, error.message);
	pthread_mutex_lock(&lock);
	if (result == 0) {
		entry = evict_oldest();
		*entry = (struct entry){++uses, size, template};
	}
	is_making = false;
	pthread_cond_broadcast(&made);
	return entry;
}

bool templates_open(struct zone_size size, struct vmm_template *template)
{
	struct entry *entry;

	*template = (struct vmm_template){-1, -1};
	pthread_mutex_lock(&lock);
	drop_stale_entries();
	while (!(entry = find(size)) && is_making)
		pthread_cond_wait(&made, &lock);
	if (!entry) {
		is_making = true;
		entry = make(size);
	}
	if (entry) {
		entry->last_use = ++uses;
		template->zone_fd = fcntl(entry->template.zone_fd, F_DUPFD_CLOEXEC, 0);
		template->state_fd = fcntl(entry->template.state_fd, F_DUPFD_CLOEXEC, 0);
	}
	pthread_mutex_unlock(&lock);
	return template->zone_fd >= 0 && template->state_fd >= 0;
}

static void *make_default(void *unused)
{
	pthread_mutex_lock(&lock);
	make(config_size(NULL));
	pthread_mutex_unlock(&lock);
	return unused;
}

void templates_start(void)
{
	struct error error;

	pthread_mutex_lock(&lock);
	drop_stale_entries();
	/* Without a thread, the first zone makes it. */
	if (!is_making && !find(config_size(NULL)))
		is_making = thread_start(make_default, NULL, &error) == 0;
	pthread_mutex_unlock(&lock);
}

void templates_settle(void)
{
	pthread_mutex_lock(&lock);
	while (is_making)
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}
