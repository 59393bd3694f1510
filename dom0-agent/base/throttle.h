/* Holds a zone to a rate, by making the thread that exceeds it wait. A second's worth is free. */
#ifndef ALCOVE_BASE_THROTTLE_H
#define ALCOVE_BASE_THROTTLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct throttle {
	uint64_t per_second; /* 0: no limit */
	atomic_uint_least64_t paid_until_ns;
	atomic_uint_least64_t *shared; /* takes that one's place, if processes share the rate */
};

void throttle_charge(struct throttle *throttle, uint64_t amount);
bool throttle_is_exceeded(const struct throttle *throttle);

/* Sleeps off what was charged beyond the rate, so not under a lock that the session needs. */
void throttle_wait(const struct throttle *throttle);

#endif
