/* Copies one stream between two descriptors, reading only as fast as the far end takes it. */
#ifndef ALCOVE_INIT_PUMP_H
#define ALCOVE_INIT_PUMP_H

#include <stdbool.h>

#include "base/byte_queue.h"

/* Starts zeroed, which counts as finished. */
struct pump {
	bool is_running;
	bool is_draining;
	int from;
	int to;
	size_t budget; /* while draining: how much more it may read */
	struct byte_queue unwritten;
};

/* Takes over both descriptors, and closes them when either side ends. */
void pump_start(struct pump *pump, int from, int to);

/* Makes it finish once it has passed on what its source holds now, whoever may still write. */
void pump_drain(struct pump *pump);

void pump_stop(struct pump *pump);

#endif
