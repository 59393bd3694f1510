#include "agent/host/census.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/host/host.h"
#include "base/memory.h"

/* "run-v1 ID SLOT", with the first half of the id. */
#define RUN_PREFIX "run-v1 "
#define COPY_PREFIX "copy-v1 "

struct label_text label_format(const char *id, int slot, bool is_for_copy)
{
	struct label_text label;

	(void)snprintf(label.text, sizeof(label.text), "%s%.*s %d",
		       is_for_copy ? COPY_PREFIX : RUN_PREFIX, LABEL_ID_LENGTH, id, slot);
	return label;
}

bool label_parse(const struct alcove_zone_info *info, struct labelled_zone *zone)
{
	char text[ALCOVE_LABEL_BYTES + 1] = "";
	const char *id = text + strlen(RUN_PREFIX);
	char *end;

	memcpy(text, info->label, ALCOVE_LABEL_BYTES);

	unsigned long slot = strtoul(id + LABEL_ID_LENGTH, &end, 10);

	if (strncmp(text, RUN_PREFIX, strlen(RUN_PREFIX)) != 0 || id[LABEL_ID_LENGTH] != ' ' ||
	    *end || slot >= ALCOVE_MAX_ZONES)
		return false;
	*zone = (struct labelled_zone){.slot = (int)slot,
				       .memory_bytes = info->memory_bytes,
				       .resident_bytes = info->resident_bytes,
				       .exits = info->exits,
				       .faults = info->faults};
	memcpy(zone->id_prefix, id, LABEL_ID_LENGTH);
	return true;
}

/* Either side is an id, or a struct labelled_zone, which starts with one. */
static int compare_ids(const void *left, const void *right)
{
	return strncmp(left, right, LABEL_ID_LENGTH);
}

struct census census_take(void)
{
	struct census census = {memory_resize(NULL, sizeof(*census.zones)), 0};
	size_t capacity = 1;

	for (struct alcove_zone_info info = {0}; host_next_zone(&info);) {
		if (census.count == capacity)
			census.zones = memory_resize(census.zones,
						     (capacity *= 2) * sizeof(*census.zones));
		census.count += label_parse(&info, &census.zones[census.count]);
	}
	qsort(census.zones, census.count, sizeof(*census.zones), compare_ids);
	return census;
}

const struct labelled_zone *census_find(const struct census *census, const char *id)
{
	return bsearch(id, census->zones, census->count, sizeof(*census->zones), compare_ids);
}

void census_free(struct census *census)
{
	free(census->zones);
}
