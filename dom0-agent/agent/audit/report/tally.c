#include "agent/audit/report/tally.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/units.h"

#define MAX_KEY_BYTES MIB /* of all together */

static size_t find_place(const struct tally *tally, const char *key)
{
	size_t low = 0, high = tally->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(tally->entries[middle].key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tally_entry *tally_find(const struct tally *tally, const char *key)
{
	size_t place = find_place(tally, key);

	return place < tally->count && !strcmp(tally->entries[place].key, key)
		       ? &tally->entries[place]
		       : NULL;
}

struct tally_entry *tally_ensure(struct tally *tally, const char *key)
{
	struct tally_entry *entry = tally_find(tally, key);

	if (entry || tally->count == TALLY_MAX_ENTRIES ||
	    tally->key_bytes + strlen(key) > MAX_KEY_BYTES)
		return entry;
	if (!tally->entries)
		tally->entries = memory_zeroed(TALLY_MAX_ENTRIES * sizeof(*entry));

	size_t place = find_place(tally, key);

	entry = &tally->entries[place];
	memmove(entry + 1, entry, (tally->count++ - place) * sizeof(*entry));
	*entry = (struct tally_entry){.key = memory_printf("%s", key)};
	tally->key_bytes += strlen(key);
	return entry;
}

void tally_remove(struct tally *tally, const char *key)
{
	struct tally_entry *entry = tally_find(tally, key);

	if (!entry)
		return;
	tally->key_bytes -= strlen(key);
	free(entry->key);
	memmove(entry, entry + 1,
		(--tally->count - (size_t)(entry - tally->entries)) * sizeof(*entry));
}

void tally_clear(struct tally *tally)
{
	for (size_t i = 0; i < tally->count; i++)
		free(tally->entries[i].key);
	free(tally->entries);
	*tally = (struct tally){0};
}

void tally_add(int64_t *total, int64_t count)
{
	*total += MIN(MAX(count, 0), (int64_t)UNITS_MAX - *total);
}
