/*
 * A hash table whose entries lie within their owners, since the server keeps several for each file
 * that a zone knows. Keys may repeat.
 */
#ifndef ALCOVE_SHARE_FS_TABLE_H
#define ALCOVE_SHARE_FS_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_entry {
	struct table_entry *next;
	uint64_t key;
};

/* Starts zeroed, and holds no memory while it is empty. */
struct table {
	struct table_entry **buckets;
	size_t bucket_count;
	size_t count;
};

#define TABLE_OWNER(entry, type, member) ((type *)((char *)(entry) - offsetof(type, member)))

/* The body may not add or remove an entry, unless it then leaves the loop. */
#define TABLE_FOREACH(entry, table, wanted)                                                        \
	for (struct table_entry * (entry) = table_find(table, wanted); (entry);                    \
	     (entry) = table_find_next(entry))

void table_add(struct table *table, struct table_entry *entry, uint64_t key);
void table_remove(struct table *table, struct table_entry *entry);
struct table_entry *table_find(const struct table *table, uint64_t key);
struct table_entry *table_find_next(const struct table_entry *entry);

/* Returns all count keys, to be freed. */
uint64_t *table_keys(const struct table *table);

uint64_t table_hash(uint64_t seed, const void *bytes, size_t length);

#endif
