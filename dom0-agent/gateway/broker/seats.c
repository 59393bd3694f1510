#include "gateway/broker/seats.h"

#include <stddef.h>

static void set_aside(struct seats *seats, struct seat *seat, bool is_aside)
{
	if (seat->is_aside == is_aside)
		return;
	seat->is_aside = is_aside;
	seats->aside += is_aside ? 1 : -1;
	seats->counted += is_aside ? -1 : 1;
}

static bool is_spent(const struct seat *seat, uint64_t now_ms)
{
	if (seat->closer == CLOSED_BY_PEER && !seat->was_used_half_open)
		return true;
	return seat->closer != CLOSED_BY_NOBODY && now_ms - seat->used_ms >= SEATS_PATIENCE_MS;
}

/* The list has the longest idle first. */
static void make_room(struct seats *seats, uint64_t now_ms)
{
	struct seat *seat, *next;

	TAILQ_FOREACH(seat, &seats->each, link)
		if (!seat->is_aside && is_spent(seat, now_ms) && !seats->is_delivering(seat->owner))
			set_aside(seats, seat, true);
	for (seat = TAILQ_FIRST(&seats->each); seat && seats->aside > SEATS_MAX_ASIDE;
	     seat = next) {
		next = TAILQ_NEXT(seat, link);
		if (seat->is_aside)
			seats->evict(seat->owner);
	}
}

bool seats_take(struct seats *seats, struct seat *seat, uint64_t limit, uint64_t now_ms)
{
	if (seats->counted >= limit)
		make_room(seats, now_ms);
	if (seats->counted >= limit)
		return false;
	*seat = (struct seat){.owner = seat->owner, .used_ms = now_ms};
	seats->counted++;
	TAILQ_INSERT_TAIL(&seats->each, seat, link);
	return true;
}

void seats_note(struct seats *seats, struct seat *seat, enum closer closer, bool was_used,
		uint64_t now_ms)
{
	if (!was_used && closer == seat->closer)
		return;
	seat->was_used_half_open |= was_used && seat->closer != CLOSED_BY_NOBODY;
	seat->closer = closer;
	seat->used_ms = now_ms;
	set_aside(seats, seat, seat->is_aside && !was_used);
	TAILQ_REMOVE(&seats->each, seat, link);
	TAILQ_INSERT_TAIL(&seats->each, seat, link);
}

void seats_leave(struct seats *seats, struct seat *seat)
{
	set_aside(seats, seat, false);
	seats->counted--;
	TAILQ_REMOVE(&seats->each, seat, link);
}
