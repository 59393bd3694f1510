#include "base/throttle.h"

#include <sys/param.h>

#include "base/clock.h"

#define BURST_NS NS_PER_SECOND

void throttle_charge(struct throttle *throttle, uint64_t amount)
{
	if (!throttle->per_second)
		return;

	uint64_t cost_ns =
		(uint64_t)((double)amount * NS_PER_SECOND / (double)throttle->per_second);
	atomic_uint_least64_t *account = throttle->shared ?: &throttle->paid_until_ns;
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC), paid_ns = *account;

	while (!atomic_compare_exchange_weak(account, &paid_ns, MAX(paid_ns, now_ns) + cost_ns))
		continue;
}

static uint64_t paid_until_ns(const struct throttle *throttle)
{
	return throttle->shared ? *throttle->shared : throttle->paid_until_ns;
}

bool throttle_is_exceeded(const struct throttle *throttle)
{
	uint64_t paid_ns = paid_until_ns(throttle);

	return paid_ns && paid_ns > clock_read_ns(CLOCK_MONOTONIC) + BURST_NS;
}

void throttle_wait(const struct throttle *throttle)
{
	if (!throttle_is_exceeded(throttle))
		return;

	struct timespec due = clock_timespec(paid_until_ns(throttle) - BURST_NS);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL))
		continue;
}
