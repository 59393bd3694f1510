#include "agent/host/templates.h"

#include <alcove/driver.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "agent/host/template_making.h"
#include "agent/host/threads.h"
#include "agent/model/workload.h"
#include "base/memory.h"
#include "base/scope.h"

#define MOST_SIZES 6
#define MOST_IMAGES 16
#define MOST_CANDIDATES 64
#define MOST_PATH_BYTES 256 /* the store's are far shorter */
#define STARTS_TO_EARN 3
#define STARTS_AFTER_FAILURE 100

static const char *const ingredients[] = {"zone-kernel", "alcove-init", "alcove-vmm"};

/* Changes when any of the ingredients is rewritten or replaced. */
struct stamp {
	struct {
		ino_t inode;
		struct timespec changed;
	} files[ARRAY_LENGTH(ingredients)];
};

/*
 * A template has parts of the image's file in its cache, so it serves only that very file. It has
 * also seen the image's config, and images that differ only in that share their file.
 */
struct key {
	uint64_t vcpus, memory_bytes;
	/* Zeros for a size's template. */
	uint64_t extras, device, inode, bytes;
	struct timespec written;
	struct timespec roots_changed; /* one for zones with a CA holds the host's roots */
	char digest[VMM_DIGEST_BYTES];
	char path[MOST_PATH_BYTES];
};

struct entry {
	uint64_t last_use; /* 0: empty */
	struct key key;
	struct vmm_template template;
};

/* An image that has been started without a template of its own. */
struct candidate {
	uint64_t first_use, last_use;
	struct key key;
	int starts;
};

struct shelf {
	struct entry *entries;
	size_t capacity;
	/* What its one thread works on. */
	bool is_making;
	bool is_outdated;
	struct key key;
	struct template_order order;
};

/* Guards what follows. No other lock is taken under it, and it is not held while one is made. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t made = PTHREAD_COND_INITIALIZER;
static struct entry size_entries[MOST_SIZES], image_entries[MOST_IMAGES];
static struct shelf sizes = {size_entries, .capacity = MOST_SIZES};
static struct shelf images = {image_entries, .capacity = MOST_IMAGES};
static struct candidate candidates[MOST_CANDIDATES];
static struct stamp entries_stamp;
static uint64_t uses;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares that name */
#define for_each_entry(entry, shelf)                                                               \
	for (struct entry *entry = (shelf)->entries; entry < (shelf)->entries + (shelf)->capacity; \
	     entry++)
/* NOLINTEND(bugprone-macro-parentheses) */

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

static struct key key_of_size(struct zone_size size)
{
	return (struct key){.vcpus = size.vcpus, .memory_bytes = size.memory_bytes};
}

static uint32_t extras_of(const struct vmm_mounts *mounts, const struct spec *spec)
{
	bool is_served = mounts->servers[VMM_TREE_HOST].is_present ||
			 mounts->servers[VMM_TREE_ROOTS].is_present;

	return (is_served ? TEMPLATE_HOST_FOLDER : 0) |
	       (mounts->volume_count ? TEMPLATE_VOLUME : 0) |
	       (spec_find(spec, ALCOVE_SPEC_NO_NETWORK) ? TEMPLATE_NO_NETWORK : 0) |
	       (spec_find(spec, ALCOVE_SPEC_TRUST) ? TEMPLATE_TRUST : 0);
}

static struct key key_of_image(struct zone_size size, const struct image *image,
			       const struct vmm_launch *launch, const struct spec *spec)
{
	struct key key = key_of_size(size);
	struct stat file = {0};

	fstat(launch->image_fd, &file);
	key.extras = extras_of(&launch->mounts, spec);
	key.device = file.st_dev;
	key.inode = file.st_ino;
	key.bytes = (uint64_t)file.st_size;
	key.written = file.st_mtim;
	if ((key.extras & TEMPLATE_TRUST) && !stat(HOST_ROOTS_FILE, &file))
		key.roots_changed = file.st_ctim;
	(void)snprintf(key.digest, sizeof(key.digest), "%s", image->digest);
	(void)snprintf(key.path, sizeof(key.path), "%s", image->disk);
	return key;
}

static bool is_same(const struct key *left, const struct key *right)
{
	return !memcmp(left, right, sizeof(*left));
}

static bool is_same_size(const struct key *left, const struct key *right)
{
	return left->vcpus == right->vcpus && left->memory_bytes == right->memory_bytes;
}

static void empty(struct entry *entry)
{
	if (entry->last_use)
		template_close(&entry->template);
	entry->last_use = 0;
}

/* A size's template takes those of its images along, which would keep it alive. */
static void drop(struct shelf *shelf, struct entry *dropped)
{
	if (shelf == &sizes && dropped->last_use) {
		for_each_entry(entry, &images)
			if (is_same_size(&entry->key, &dropped->key))
				empty(entry);
		images.is_outdated |= is_same_size(&images.key, &dropped->key);
	}
	empty(dropped);
}

static void drop_removed_images(void)
{
	for_each_entry(entry, &images)
		if (entry->last_use && access(entry->key.path, F_OK))
			empty(entry);
}

static void drop_stale_entries(void)
{
	struct stamp stamp = take_stamp();

	if (!memcmp(&stamp, &entries_stamp, sizeof(stamp)))
		return;
	sizes.is_outdated = true;
	entries_stamp = stamp;
	memset(candidates, 0, sizeof(candidates));
	for_each_entry(entry, &sizes)
		drop(&sizes, entry);
}

static struct alcove_zone_info describe(const struct entry *entry)
{
	struct alcove_zone_info info = {0};

	(void)ioctl(entry->template.zone_fd, ALCOVE_IOCTL_ZONE_INFO, &info);
	return info;
}

/* After a memory error in one of its pages, a template gives no more copies. */
static struct entry *use(struct shelf *shelf, const struct key *key)
{
	for_each_entry(entry, shelf) {
		if (!entry->last_use || !is_same(&entry->key, key))
			continue;
		if (describe(entry).stop_reason != ALCOVE_STOP_FROZEN) {
			drop(shelf, entry);
			break;
		}
		entry->last_use = ++uses;
		return entry;
	}
	return NULL;
}

static struct entry *find_oldest(const struct shelf *shelf)
{
	struct entry *oldest = shelf->entries;

	for_each_entry(entry, shelf)
		if (entry->last_use < oldest->last_use)
			oldest = entry;
	return oldest;
}

static struct candidate *find_candidate(const struct key *key)
{
	struct candidate *found = candidates;

	for (struct candidate *each = candidates; each < candidates + MOST_CANDIDATES; each++) {
		if (is_same(&each->key, key))
			return each;
		if (each->last_use < found->last_use)
			found = each;
	}
	*found = (struct candidate){.first_use = ++uses, .last_use = uses, .key = *key};
	return found;
}

static void close_order(struct template_order *order)
{
	template_close(&order->base);
	scope_close(&order->image_fd);
	spec_free(&order->spec);
	free(order->ca);
}

static void *make(void *argument)
{
	struct shelf *shelf = argument;
	struct zone_size size = shelf->order.size;
	struct vmm_template template;
	struct error error;
	int result = template_make(&shelf->order, &template, &error);

	if (result < 0)
		warnx("no template for %u CPUs and %s%s: %s", size.vcpus,
		      units_format_size(size.memory_bytes).text,
		      shelf == &sizes ? ", so such zones boot" : " with an image of its own",
		      error.message);
	close_order(&shelf->order);
	pthread_mutex_lock(&lock);
	if (result == 0 && !shelf->is_outdated) {
		struct entry *entry = find_oldest(shelf);

		drop(shelf, entry);
		*entry = (struct entry){++uses, shelf->key, template};
		drop_removed_images();
	} else {
		template_close(&template);
	}
	if (shelf == &images)
		*find_candidate(&shelf->key) =
			result < 0
				? (struct candidate){uses, uses, shelf->key, -STARTS_AFTER_FAILURE}
				: (struct candidate){0};
	shelf->is_making = false;
	pthread_cond_broadcast(&made);
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Takes over the order. If it cannot begin now, a later zone asks again. */
static void begin_making(struct shelf *shelf, const struct key *key, struct template_order order)
{
	struct error error;

	if (!shelf->is_making) {
		shelf->key = *key;
		shelf->order = order;
		shelf->is_outdated = false;
		shelf->is_making = thread_start(make, shelf, &error) == 0;
		if (shelf->is_making)
			return;
	}
	close_order(&order);
}

static struct vmm_template duplicate(const struct entry *entry)
{
	struct vmm_template template = entry->template;

	template.zone_fd = fcntl(template.zone_fd, F_DUPFD_CLOEXEC, 0);
	template.state_fd = fcntl(template.state_fd, F_DUPFD_CLOEXEC, 0);
	return template;
}

/* It replaces only one that has lain unused meanwhile, or many images would keep evicting each
 * other. */
static bool has_earned_template(const struct key *key)
{
	struct candidate *candidate = find_candidate(key);

	candidate->last_use = ++uses;
	if (++candidate->starts < STARTS_TO_EARN)
		return false;
	if (find_oldest(&images)->last_use < candidate->first_use)
		return true;
	*candidate = (struct candidate){0};
	return false;
}

static const struct entry *choose_for_image(const struct entry *base, struct zone_size size,
					    const struct image *image,
					    const struct vmm_launch *launch,
					    const struct spec *spec)
{
	struct key key = key_of_image(size, image, launch, spec);
	const struct entry *own = use(&images, &key);

	if (own || !has_earned_template(&key))
		return own ?: base;

	struct template_order order = {size, (uint32_t)key.extras, duplicate(base),
				       .image_fd = fcntl(launch->image_fd, F_DUPFD_CLOEXEC, 0)};

	workload_prepare_spec(image, &order.spec);
	if (key.extras & TEMPLATE_TRUST)
		order.ca = memory_printf("%s", spec_find(spec, ALCOVE_SPEC_TRUST));
	if (order.image_fd < 0)
		close_order(&order);
	else
		begin_making(&images, &key, order);
	return base;
}

void templates_await(struct zone_size size)
{
	struct key key = key_of_size(size);

	pthread_mutex_lock(&lock);
	while (sizes.is_making && is_same(&sizes.key, &key))
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}

bool templates_open(struct zone_size size, const struct image *image,
		    const struct vmm_launch *launch, const struct spec *spec,
		    struct vmm_template *template)
{
	/* An engine's roots come through a file server, and its network is not the template's. */
	struct template_order order = {size, TEMPLATE_HOST_FOLDER | TEMPLATE_NO_NETWORK,
				       VMM_NO_TEMPLATE, .image_fd = -1};
	struct key key = key_of_size(size);

	*template = VMM_NO_TEMPLATE;
	pthread_mutex_lock(&lock);
	drop_stale_entries();

	const struct entry *base = use(&sizes, &key);

	if (!base)
		begin_making(&sizes, &key, order);
	else
		*template =
			duplicate(image ? choose_for_image(base, size, image, launch, spec) : base);
	pthread_mutex_unlock(&lock);
	return template->zone_fd >= 0 && template->state_fd >= 0;
}

void templates_start(void)
{
	struct vmm_template template;

	templates_open(ZONE_DEFAULT_SIZE, NULL, NULL, NULL, &template);
	template_close(&template);
}

void templates_drop_removed_images(void)
{
	pthread_mutex_lock(&lock);
	drop_removed_images();
	pthread_mutex_unlock(&lock);
}

void templates_settle(void)
{
	pthread_mutex_lock(&lock);
	while (sizes.is_making || images.is_making)
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}

static uint64_t shelf_bytes(const struct shelf *shelf)
{
	uint64_t bytes = 0;

	for_each_entry(entry, shelf)
		bytes += entry->last_use ? describe(entry).resident_bytes : 0;
	return bytes;
}

uint64_t templates_bytes(void)
{
	pthread_mutex_lock(&lock);

	uint64_t bytes = shelf_bytes(&sizes) + shelf_bytes(&images);

	pthread_mutex_unlock(&lock);
	return bytes;
}
