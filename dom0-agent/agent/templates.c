#include "agent/templates.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/host.h"
#include "agent/template_maker.h"
#include "agent/thread.h"
#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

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
static struct zone_size size_in_making;
static unsigned int generation; /* counts changes of the stamp */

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
	*template = VMM_NO_TEMPLATE;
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
	generation++;
	entries_stamp = stamp;
	for (int i = 0; i < TEMPLATES_MAX; i++)
		empty(&entries[i]);
}

static bool is_same_size(struct zone_size left, struct zone_size right)
{
	return left.vcpus == right.vcpus && left.memory_bytes == right.memory_bytes;
}

static struct entry *find(struct zone_size size)
{
	for (struct entry *entry = entries; entry < entries + TEMPLATES_MAX; entry++)
		if (entry->last_use && is_same_size(entry->size, size))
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

static void *make(void *unused)
{
	struct vmm_template template;
	struct error error;

	pthread_mutex_lock(&lock);
	struct zone_size size = size_in_making;
	unsigned int own_generation = generation;

	pthread_mutex_unlock(&lock);
	int result = template_make(size, &template, &error);

	if (result < 0)
		warnx("no template for %u CPUs and %s, so such zones boot: %s", size.vcpus,
		      units_format_size(size.memory_bytes).text, error.message);
	pthread_mutex_lock(&lock);
	if (result == 0 && own_generation == generation)
		*evict_oldest() = (struct entry){++uses, size, template};
	else
		templates_close(&template);
	is_making = false;
	pthread_cond_broadcast(&made);
	pthread_mutex_unlock(&lock);
	return unused;
}

/* If it cannot begin now, a later zone of that size asks again. */
static void begin_making(struct zone_size size)
{
	struct error error;

	if (is_making)
		return;
	size_in_making = size;
	is_making = thread_start(make, NULL, &error) == 0;
}

void templates_await(struct zone_size size)
{
	pthread_mutex_lock(&lock);
	while (is_making && is_same_size(size_in_making, size))
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}

bool templates_open(struct zone_size size, struct vmm_template *template)
{
	*template = VMM_NO_TEMPLATE;
	pthread_mutex_lock(&lock);
	drop_stale_entries();

	struct entry *entry = find(size);

	if (entry) {
		entry->last_use = ++uses;
		*template = entry->template;
		template->zone_fd = fcntl(entry->template.zone_fd, F_DUPFD_CLOEXEC, 0);
		template->state_fd = fcntl(entry->template.state_fd, F_DUPFD_CLOEXEC, 0);
	} else {
		begin_making(size);
	}
	pthread_mutex_unlock(&lock);
	return template->zone_fd >= 0 && template->state_fd >= 0;
}

void templates_start(void)
{
	struct vmm_template template;

	templates_open(config_size(NULL), &template);
	templates_close(&template);
}

void templates_settle(void)
{
	pthread_mutex_lock(&lock);
	while (is_making)
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}
