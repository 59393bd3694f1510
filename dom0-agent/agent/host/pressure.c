#include "agent/host/pressure.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

/* Less than this is the zone's kernel and init, or mere noise. */
#define NOTABLE_BYTES (16 * MIB)
/* A zone reports free memory two seconds after it is freed. */
#define MIN_TRIM_INTERVAL_MS 2000
/* While zones wait, even one that has not grown is asked again: it may have closed its files. */
#define RETRIM_MS 20000

static struct pressure_run *run_of(struct pressure *pressure, const struct labelled_zone *zone,
				   uint64_t now_ms)
{
	struct pressure_run *run = &pressure->runs[zone->slot];

	/* Fewer faults are those of the same zone's next run. */
	if (strcmp(run->id_prefix, zone->id_prefix) != 0 || zone->faults < run->faults) {
		*run = (struct pressure_run){.grew_ms = now_ms};
		memcpy(run->id_prefix, zone->id_prefix, sizeof(run->id_prefix));
	}
	if (zone->faults != run->faults)
		run->grew_ms = now_ms;
	run->faults = zone->faults;
	run->calm_bytes = MIN(run->calm_bytes, zone->resident_bytes);
	run->trimmed_bytes = MIN(run->trimmed_bytes, zone->resident_bytes);
	return run;
}

void pressure_note_calm(struct pressure *pressure, const struct census *census, uint64_t now_ms)
{
	for (size_t i = 0; i < census->count; i++)
		run_of(pressure, &census->zones[i], now_ms)->calm_bytes =
			census->zones[i].resident_bytes;
}

static int compare_largest_first(const void *left, const void *right)
{
	uint64_t left_bytes = ((const struct labelled_zone *)left)->resident_bytes;
	uint64_t right_bytes = ((const struct labelled_zone *)right)->resident_bytes;

	return (left_bytes < right_bytes) - (left_bytes > right_bytes);
}

/* A zone's cache is unknown, so enough are asked to give what is lacking if half of theirs is. */
static void trim_some(struct pressure *pressure, const struct census *census, uint64_t free_bytes,
		      uint64_t now_ms, pressure_action *trim)
{
	scoped_memory struct labelled_zone *zones =
		memory_zeroed(census->count * sizeof(*zones) + 1);
	bool is_low = free_bytes < ALCOVE_RESERVE_BYTES(pressure->pool_bytes);
	uint64_t hoped_bytes = 0;

	memcpy(zones, census->zones, census->count * sizeof(*zones));
	qsort(zones, census->count, sizeof(*zones), compare_largest_first);
	for (size_t i = 0; i < census->count && free_bytes + hoped_bytes < pressure->tight_bytes;
	     i++) {
		struct pressure_run *run = &pressure->runs[zones[i].slot];
		uint64_t bytes = zones[i].resident_bytes, rested_ms = now_ms - run->trimmed_ms;

		if (rested_ms < MIN_TRIM_INTERVAL_MS ||
		    !(bytes >= run->trimmed_bytes + NOTABLE_BYTES ||
		      (is_low && rested_ms >= RETRIM_MS && bytes >= NOTABLE_BYTES)))
			continue;
		run->trimmed_ms = now_ms;
		run->trimmed_bytes = bytes;
		hoped_bytes += bytes / 2;
		trim(&zones[i]);
	}
}

const struct labelled_zone *pressure_respond(struct pressure *pressure, const struct census *census,
					     uint64_t free_bytes, uint64_t now_ms,
					     pressure_action *trim)
{
	bool is_low = free_bytes < ALCOVE_RESERVE_BYTES(pressure->pool_bytes);
	const struct labelled_zone *cause = NULL;
	uint64_t most_bytes = 0;

	for (const struct labelled_zone *zone = census->zones; zone < census->zones + census->count;
	     zone++) {
		struct pressure_run *run = run_of(pressure, zone, now_ms);
		uint64_t grown_bytes = zone->resident_bytes - run->calm_bytes;

		if (!is_low)
			run->grew_ms = now_ms;
		if (grown_bytes < NOTABLE_BYTES)
			grown_bytes = 0;
		if (!cause || grown_bytes > most_bytes ||
		    (grown_bytes == most_bytes && zone->resident_bytes > cause->resident_bytes)) {
			cause = zone;
			most_bytes = grown_bytes;
		}
	}
	trim_some(pressure, census, free_bytes, now_ms, trim);
	return cause && now_ms - pressure->runs[cause->slot].grew_ms >= pressure->wait_ms ? cause
											  : NULL;
}
