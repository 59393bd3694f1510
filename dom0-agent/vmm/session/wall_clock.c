#include "vmm/session/wall_clock.h"

#include <stdlib.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/watch.h"
#include "vmm/session/orders.h"
#include "vmm/session/rest.h"

#define TOLERANCE_NS ((int64_t)(100 * NS_PER_MS))
/* The time that the zone was woken with may have been stale. */
#define FIRST_LOOK_SECONDS 2
/* chrony slews by a twelfth at most, so this stays within a second. */
#define LOOK_SECONDS 10
/* For a dom0 whose clock is not the TSC, and a zone that sets its own. */
#define LOOKS_PER_COMPARISON 30

/* It changes by what dom0's clock is stepped or slewed. */
static int64_t correction_ns(void)
{
	return (int64_t)(clock_realtime_ns() - clock_read_ns(CLOCK_MONOTONIC_RAW));
}

static void ask(struct session *session, int64_t step_ns)
{
	struct wall_clock *clock = &session->clock;
	struct error ignored;

	if (orders_send(session, ALCOVE_ORDER_CLOCK, 0, &step_ns, sizeof(step_ns), &ignored) < 0)
		return;
	clock->asked_ns = clock_read_ns(CLOCK_MONOTONIC);
	clock->has_stepped = step_ns;
}

void wall_clock_compare(struct session *session)
{
	if (session->is_init_ready && !session->is_paused && !session->clock.asked_ns)
		ask(session, 0);
}

bool wall_clock_take_report(struct session *session, uint64_t zone_ns)
{
	struct wall_clock *clock = &session->clock;

	if (!clock->asked_ns)
		return false;

	/* The zone read its clock somewhere on the trip. */
	uint64_t trip_ns = clock_read_ns(CLOCK_MONOTONIC) - clock->asked_ns;
	uint64_t lag_ns = clock_realtime_ns() - zone_ns;
	int64_t most_ns = (int64_t)lag_ns, least_ns = (int64_t)(lag_ns - trip_ns);
	int64_t step_ns = least_ns > TOLERANCE_NS   ? least_ns
			  : most_ns < -TOLERANCE_NS ? most_ns
						    : 0;

	clock->asked_ns = 0;
	clock->looks_left = step_ns || trip_ns > TOLERANCE_NS ? 0 : LOOKS_PER_COMPARISON;
	clock->correction_ns = correction_ns();
	if (step_ns && !clock->has_stepped)
		ask(session, step_ns);
	return true;
}

/* The timer also fires when dom0's clock is set. */
static void look_again_in(const struct wall_clock *clock, time_t seconds)
{
	struct itimerspec when = {.it_value.tv_sec =
					  (time_t)(clock_realtime_ns() / NS_PER_SECOND) + seconds};

	(void)timerfd_settime(clock->timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when,
			      NULL);
}

static void look(void *owner, uint32_t events)
{
	struct session *session = owner;
	struct wall_clock *clock = &session->clock;

	(void)events;
	look_again_in(clock, LOOK_SECONDS);
	if ((!clock->looks_left && !rest_is_dozing(session)) ||
	    llabs(correction_ns() - clock->correction_ns) > TOLERANCE_NS)
		wall_clock_compare(session);
	else if (clock->looks_left)
		clock->looks_left--;
}

int wall_clock_open(struct session *session, struct error *error)
{
	struct wall_clock *clock = &session->clock;

	clock->timer = timerfd_create(CLOCK_REALTIME, 0);
	if (clock->timer < 0)
		return error_from_errno(error, "cannot make a timer");
	look_again_in(clock, FIRST_LOOK_SECONDS);
	watch_set(clock->timer, EPOLLIN, look, session);
	return 0;
}
