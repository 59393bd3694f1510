#include "share/fs/table.h"

#include <stdlib.h>

#include "base/memory.h"

#define FIRST_BUCKETS 64
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
#define FNV_PRIME 0x100000001b3ULL

static struct table_entry **bucket_of(const struct table *table, uint64_t key)
{
	return &table->buckets[(key * GOLDEN_RATIO >> 32) & (table->bucket_count - 1)];
}

static void insert(const struct table *table, struct table_entry *entry)
{
	struct table_entry **bucket = bucket_of(table, entry->key);

	entry->next = *bucket;
	*bucket = entry;
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->bucket_count = 2 * old.bucket_count ?: FIRST_BUCKETS;
	table->buckets = memory_zeroed(table->bucket_count * sizeof(void *));
	for (size_t i = 0; i < old.bucket_count; i++)
		for (struct table_entry *entry = old.buckets[i], *next; entry; entry = next) {
			next = entry->next;
			insert(table, entry);
		}
	free(old.buckets);
}

void table_add(struct table *table, struct table_entry *entry, uint64_t key)
{
	if (table->count++ == table->bucket_count)
		grow(table);
	entry->key = key;
	insert(table, entry);
}

void table_remove(struct table *table, struct table_entry *entry)
{
	struct table_entry **link = bucket_of(table, entry->key);

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	if (--table->count)
		return;
	free(table->buckets);
	*table = (struct table){0};
}

static struct table_entry *first_with(struct table_entry *entry, uint64_t key)
{
	while (entry && entry->key != key)
		entry = entry->next;
	return entry;
}

struct table_entry *table_find(const struct table *table, uint64_t key)
{
	return table->count ? first_with(*bucket_of(table, key), key) : NULL;
}

struct table_entry *table_find_next(const struct table_entry *entry)
{
	return first_with(entry->next, entry->key);
}

uint64_t *table_keys(const struct table *table)
{
	uint64_t *keys = memory_zeroed(table->count * sizeof(*keys)), *next = keys;

	for (size_t i = 0; i < table->bucket_count; i++)
		for (const struct table_entry *entry = table->buckets[i]; entry;
		     entry = entry->next)
			*next++ = entry->key;
	return keys;
}

/* A zone that makes its names collide slows only its own server. */
uint64_t table_hash(uint64_t seed, const void *bytes, size_t length)
{
	uint64_t hash = (seed + 1) * GOLDEN_RATIO;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * FNV_PRIME;
	return hash;
}
