/*
 * What a run holds. Each resource is one struct holding, beside its own code, and one row of the
 * table in lifecycle/run.c. A start walks that table forwards, a failure or an end walks it
 * backwards, and a new agent adopts along it. So no feature is called by name at any of those
 * steps.
 */
#ifndef ALCOVE_AGENT_FEATURES_HOLDING_H
#define ALCOVE_AGENT_FEATURES_HOLDING_H

#include "agent/host/census.h"
#include "agent/zone/zone.h"
#include "base/memory.h"

/* What is asked of a start. */
struct start {
	bool is_for_copy; /* see struct run */
	bool only_reads;  /* a copy out of the zone */
	int client_fd;	  /* its hang-up ends any wait for a turn; or -1 */
	int stream_fd;	  /* the VMM's end of a client's stream, or -1 */
	bool ends_input;  /* the workload's input, unless it is a terminal, ends with that client's
			   */
	struct alcove_window window;

	/* To go on with a workload that was saved: VMM_FORK or a later one. Otherwise 0. */
	enum vmm_origin origin;
	struct vmm_template *saved; /* NULL for the zone's own suspension */
	bool has_new_hostname;

	/* For an engine's zone: fills in the spec and the flags for its first container. */
	int (*describe)(const void *bundle, const struct zone *zone, struct spec *spec,
			uint32_t *flags, struct error *error);
	const void *bundle;

	/* These come back. */
	int answer;    /* -1, or the descriptor that run_await_start() reads and closes */
	int exit_code; /* with a failure: that of the run, if there was one */
};

#define START_FOR(client) .client_fd = (client), .stream_fd = -1, .answer = -1

static inline bool start_goes_on(const struct start *start)
{
	return start->origin >= VMM_FORK;
}

/* A start on its way. Each row adds what the VMM is to get. */
struct launch {
	struct zone *zone;
	const struct start *start;
	struct zone_size size;
	struct vmm_launch vmm;
	struct spec spec;
	void *own; /* zeroed memory of the row's own_bytes, from its acquire to its begin */
	LIST_OF(int) kept;
};

/* Has a descriptor closed once the start is over, however it went. Returns it, and takes -1. */
static inline int launch_keep(struct launch *launch, int fd)
{
	launch->kept.each = memory_resize(launch->kept.each, (launch->kept.count + 1) * sizeof(fd));
	return launch->kept.each[launch->kept.count++] = fd;
}

/* Takes one of those back. */
static inline int launch_take(struct launch *launch, int fd)
{
	for (size_t i = 0; i < launch->kept.count; i++)
		if (launch->kept.each[i] == fd)
			launch->kept.each[i] = -1;
	return fd;
}

/* Every hook is optional, and has the zone's lock unless it says otherwise. */
struct holding {
	bool serves_copies; /* a run for a copy has it too */
	bool needs_config;  /* it is not adopted for a zone whose config is guessed */
	size_t own_bytes;

	/* Without the lock: any long wait that comes before a start. */
	void (*await)(const struct zone *zone, struct zone_size size, bool is_for_copy);
	int (*acquire)(struct launch *launch, struct error *error);

	/* Once the VMM has been launched. What fails here is logged, or fails the boot. */
	void (*begin)(struct launch *launch);
	void (*adopt)(struct zone *zone, const struct labelled_zone *seen);

	/* Without the lock, once the VMM has ended: any long wait that comes before a release. */
	void (*drain)(struct zone *zone);

	/* Also after its own acquire has failed, and for a run that ended while no agent ran. */
	void (*release)(struct zone *zone);

	/* After that, if the zone is suspended; and when a new agent finds it so. */
	void (*rest)(struct zone *zone);
};

#endif
