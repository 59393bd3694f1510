#include "agent/zone/zones.h"

#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"

struct entry {
	const char *key;
	struct zone *zone;
};

/* Sorted by key, so that the keys that share a prefix are neighbours. */
struct index {
	struct entry *entries;
	size_t count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct index by_id, by_name;

/* The place of the first entry that is not below the key. */
static size_t index_search(const struct index *index, const char *key)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(index->entries[middle].key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool index_has_prefix(const struct index *index, size_t place, const char *prefix)
{
	return place < index->count && !strncmp(index->entries[place].key, prefix, strlen(prefix));
}

static struct zone *index_get(const struct index *index, const char *key)
{
	size_t place = index_search(index, key);
	bool is_found = place < index->count && !strcmp(index->entries[place].key, key);

	return is_found ? index->entries[place].zone : NULL;
}

static void index_insert(struct index *index, const char *key, struct zone *zone)
{
	size_t place = index_search(index, key);

	index->entries = memory_resize(index->entries, (index->count + 1) * sizeof(struct entry));
	memmove(&index->entries[place + 1], &index->entries[place],
		(index->count++ - place) * sizeof(struct entry));
	index->entries[place] = (struct entry){key, zone};
}

static void index_delete(struct index *index, const char *key)
{
	size_t place = index_search(index, key);

	memmove(&index->entries[place], &index->entries[place + 1],
		(--index->count - place) * sizeof(struct entry));
}

int zones_add(struct zone *zone, struct error *error)
{
	pthread_mutex_lock(&lock);

	const struct zone *owner = index_get(&by_name, zone->name);

	if (owner) {
		error_set(
			error, EEXIST,
			"the name '%s' is taken by zone %.*s; remove that zone, or choose another name",
			zone->name, ZONE_SHORT_ID_LENGTH, owner->id);
	} else {
		index_insert(&by_id, zone->id, zone_reference(zone));
		index_insert(&by_name, zone->name, zone);
	}
	pthread_mutex_unlock(&lock);
	return owner ? -1 : 0;
}

void zones_publish(struct zone *zone)
{
	pthread_mutex_lock(&lock);
	zone->is_listed = true;
	zone->listed_status = zone->status;
	pthread_mutex_unlock(&lock);
}

void zones_remove(struct zone *zone)
{
	pthread_mutex_lock(&lock);
	index_delete(&by_id, zone->id);
	index_delete(&by_name, zone->name);
	pthread_mutex_unlock(&lock);
	zone->is_removed = true;
	/* Never the last: the caller has one. */
	zone->references--;
}

static struct zone *find(const char *reference, bool *is_ambiguous)
{
	struct zone *zone = index_get(&by_id, reference);
	size_t place = index_search(&by_id, reference);

	if (!zone)
		zone = index_get(&by_name, reference);
	if (zone || !*reference || !index_has_prefix(&by_id, place, reference))
		return zone;
	*is_ambiguous = index_has_prefix(&by_id, place + 1, reference);
	return *is_ambiguous ? NULL : by_id.entries[place].zone;
}

struct zone *zones_acquire(const char *reference, struct error *error)
{
	bool is_ambiguous = false;

	pthread_mutex_lock(&lock);

	struct zone *zone = find(reference, &is_ambiguous);

	zone = zone && zone->is_listed ? zone_reference(zone) : NULL;
	pthread_mutex_unlock(&lock);
	if (zone) {
		pthread_mutex_lock(&zone->lock);
		if (!zone->is_removed)
			return zone;
		zone_release(&zone);
	}
	if (is_ambiguous)
		error_set(error, EINVAL,
			  "several zones have an id that starts with '%s'; type more of it",
			  reference);
	else
		error_set(error, ESRCH, "no such zone: '%.140s'; 'alcove ps -a' lists them",
			  reference);
	return NULL;
}

struct zone_list zones_list(void)
{
	pthread_mutex_lock(&lock);

	struct zone_list list = {memory_zeroed(by_id.count * sizeof(*list.items)), by_id.count};

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = zone_reference(by_id.entries[i].zone);

		list.items[i] = (struct listed_zone){zone, zone->listed_status, zone->is_listed};
	}
	pthread_mutex_unlock(&lock);
	return list;
}

void zone_list_free(struct zone_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		zone_unreference(list->items[i].zone);
	free(list->items);
}

int zone_list_require_configs(const struct zone_list *list, struct error *error)
{
	for (size_t i = 0; i < list->count; i++)
		if (zone_require_config(list->items[i].zone, CONFIG_PARTLY_UNKNOWN, error))
			return -1;
	return 0;
}

void zones_visit(void (*visit)(struct zone *zone))
{
	scoped_zone_list struct zone_list list = zones_list();

	for (const struct listed_zone *item = list.items; item < list.items + list.count; item++) {
		pthread_mutex_lock(&item->zone->lock);
		if (!item->zone->is_removed)
			visit(item->zone);
		pthread_mutex_unlock(&item->zone->lock);
	}
}

char *zones_find_id(const char *reference, struct error *error)
{
	scoped_zone struct zone *zone = zones_acquire(reference, error);

	return zone ? memory_printf("%s", zone->id) : NULL;
}
