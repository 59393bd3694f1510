#include "vmm/session/rest.h"

#include <alcove/driver.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "vmm/devices/fs.h"

#define LOOK_MS 2500 /* longer than the pause between two of the balloon's reports */
/* A zone that computes takes a hundred ticks a second, and one that sleeps only a few in all. */
#define IDLE_EXITS 120U
#define LOOKS_BEFORE_SHEDDING 3
#define MOST_DOUBLINGS 8
#define SETTLING_MS 100 /* for the report's own interrupts to be over */
#define LONGEST_DOZE_MS (3600 * 1000)
/* From then on its timers are the zone's own again, and so exact. */
#define EARLY_MS 2000

static void look_later(struct session *session, uint64_t delay_ms)
{
	session->rest.look_ms = 0;
	session_set_deadline(session, &session->rest.look_ms, delay_ms);
}

/*
 * Changes with all that can wake a workload from outside, and while memory is going back. What a
 * file server tells the zone is followed by requests: they count if they come before the doze, and
 * their answers end it if later.
 */
static uint64_t count_arrivals(struct machine *machine)
{
	uint64_t count = machine->vsock.device.state.queues[0].next_used +
			 machine->net.device.state.queues[0].next_used + machine->balloon.reports;

	for (int slot = SLOT_HOST_FS; slot < SLOT_COUNT; slot++)
		if (machine->slots[slot])
			count += fs_count_requests((struct fs *)machine->slots[slot]);
	return count;
}

static uint64_t count_exits(const struct machine *machine)
{
	struct alcove_zone_info zone = {0};

	(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone);
	return zone.exits;
}

/* It is refused for a zone that is no copy, or that runs just now. No clone can be made meanwhile.
 */
static void shed(struct session *session)
{
	if (!session->rest.has_shed && !session->capture.is_under_way)
		session->rest.has_shed = !ioctl(session->machine->zone_fd, ALCOVE_IOCTL_SHED);
}

static void refill(struct session *session)
{
	if (session->rest.has_shed)
		(void)ioctl(session->machine->zone_fd, ALCOVE_IOCTL_REFILL);
	session->rest.has_shed = false;
}

static void begin_again(struct session *session)
{
	struct rest *rest = &session->rest;

	if (rest->phase == REST_DOZING)
		(void)ioctl(session->machine->zone_fd, ALCOVE_IOCTL_DOZE, 0);
	rest->phase = REST_AWAKE;
	rest->quiet_looks = 0;
	look_later(session, LOOK_MS);
}

bool rest_is_dozing(const struct session *session)
{
	return session->rest.phase == REST_DOZING;
}

void rest_allow(struct session *session)
{
	begin_again(session);
}

static bool look_while_awake(struct session *session, uint64_t exits, bool is_stirred)
{
	struct rest *rest = &session->rest;
	bool is_quiet = exits < IDLE_EXITS << rest->refusals;

	rest->quiet_looks = is_quiet ? rest->quiet_looks + 1 : 0;
	if (!is_quiet)
		rest->refusals = 0;
	if (is_quiet && !is_stirred && (session->abilities & ALCOVE_READY_DROWSES) &&
	    session->has_started && !session->is_paused && !session->capture.is_under_way)
		return true;
	if (rest->quiet_looks >= LOOKS_BEFORE_SHEDDING)
		shed(session);
	look_later(session, LOOK_MS << rest->refusals);
	return false;
}

/* The order to init was one arrival. The doze comes first, so that any later one ends it. */
static void fall_asleep(struct session *session, uint64_t arrivals_when_asked)
{
	struct rest *rest = &session->rest;

	shed(session);
	rest->phase = REST_DOZING;
	if (ioctl(session->machine->zone_fd, ALCOVE_IOCTL_DOZE, 1) ||
	    count_arrivals(session->machine) != arrivals_when_asked + 1 ||
	    clock_monotonic_ms() + LOOK_MS >= rest->alarm_ms)
		begin_again(session);
	else
		look_later(session, LOOK_MS);
}

bool rest_tick(struct session *session)
{
	struct rest *rest = &session->rest;
	uint64_t now = clock_monotonic_ms();

	if (rest->phase == REST_DOZING &&
	    (now >= rest->alarm_ms || count_arrivals(session->machine) != rest->arrivals)) {
		refill(session);
		begin_again(session);
	}
	if (!rest->look_ms || now < rest->look_ms)
		return false;

	const struct rest last = *rest;

	rest->look_ms = 0;
	rest->exits = count_exits(session->machine);
	rest->arrivals = count_arrivals(session->machine);
	if (rest->phase == REST_AWAKE)
		return look_while_awake(session, rest->exits - last.exits,
					rest->arrivals != last.arrivals);
	if (rest->phase == REST_AGREED) {
		fall_asleep(session, last.arrivals);
	} else if (rest->exits != last.exits) {
		/* A disk's late answer has ended the doze. */
		begin_again(session);
	} else {
		shed(session);
		look_later(session, rest->alarm_ms - now);
	}
	return false;
}

void rest_note_order(struct session *session, enum alcove_order order)
{
	struct rest *rest = &session->rest;

	if (order == ALCOVE_ORDER_DROWSE) {
		rest->phase = REST_ASKED;
		rest->asked_ms = clock_monotonic_ms();
	} else if (rest->phase == REST_ASKED) {
		rest->phase = REST_SPOILT;
	} else if (rest->phase == REST_AGREED || rest->phase == REST_DOZING) {
		refill(session);
		begin_again(session);
	}
	/* These two are small, and may come every few seconds. */
	if (!rest->has_shed || order == ALCOVE_ORDER_USAGE || order == ALCOVE_ORDER_CLOCK)
		return;
	refill(session);
	if (rest->phase == REST_AWAKE) {
		rest->refusals = 0;
		begin_again(session);
	}
}

/* One that was not asked for is a fork's, whose original was. */
void rest_take_report(struct session *session, uint64_t free_ms)
{
	struct rest *rest = &session->rest;

	if (rest->phase == REST_SPOILT)
		begin_again(session);
	if (rest->phase != REST_ASKED)
		return;
	if (free_ms >= ALCOVE_SHORTEST_DOZE_MS) {
		rest->phase = REST_AGREED;
		rest->refusals = 0;
		rest->alarm_ms = rest->asked_ms + MIN(free_ms, LONGEST_DOZE_MS) - EARLY_MS;
		look_later(session, SETTLING_MS);
		return;
	}
	rest->refusals = MIN(rest->refusals + 1, MOST_DOUBLINGS);
	rest->phase = REST_AWAKE;
	/* The next look sheds, since the question itself was an arrival. */
	rest->quiet_looks = LOOKS_BEFORE_SHEDDING;
	rest->exits = count_exits(session->machine);
	look_later(session, LOOK_MS);
}
