#include "agent/vigil.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/reaper.h"
#include "agent/run.h"
#include "base/clock.h"
#include "base/memory.h"

int vigil_keep_after(unsigned int failures, struct zone *zone, int fd, void *(*work)(void *vigil),
		     struct error *error)
{
	struct vigil *vigil = memory_zeroed(sizeof(*vigil));

	*vigil = (struct vigil){zone_reference(zone), zone->run.serial, fd, clock_monotonic_ms(),
				failures};
	if (!reaper_watch(fd, work, vigil, error))
		return 0;
	zone->references--;
	close(fd);
	free(vigil);
	return -1;
}

int vigil_keep(struct zone *zone, int fd, void *(*work)(void *vigil), struct error *error)
{
	return vigil_keep_after(0, zone, fd, work, error);
}

bool vigil_lock_and_check(const struct vigil *vigil)
{
	pthread_mutex_lock(&vigil->zone->lock);
	return run_goes_on(vigil->zone, vigil->serial);
}
