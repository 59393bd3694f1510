/*
 * What can be done to a zone, as plain functions: a request is one way to call them, and a test is
 * another. Each needs the zone's lock, and may let go of it while it waits. Those that start a zone
 * return once its VMM is launched, so that a client can be told, and run_await_start() comes next.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_OPERATIONS_H
#define ALCOVE_AGENT_LIFECYCLE_OPERATIONS_H

#include "agent/features/holding.h"

/* A zone that runs already is no error, unless a stream was to be attached. */
int operation_start(struct zone *zone, struct start *start, struct error *error);

/* The same for a zone that was made for this start, and is removed again if it fails. */
int operation_start_new(struct zone *zone, struct start *start, struct error *error);

/* In place of run_await_start(), for a run that its client will never learn of. */
void operation_abandon(struct zone *zone, struct start *start);

struct stop {
	uint64_t signal; /* 0: the zone's own */
	int64_t seconds; /* before it is ended; -1 is for ever */
};

#define STOP_OWN_SECONDS (-2)

int operation_stop(struct zone *zone, const struct stop *stop, struct error *error);
int operation_restart(struct zone *zone, const struct stop *stop, struct start *start,
		      struct error *error);
int operation_kill(struct zone *zone, int signal, struct error *error);

/* Gives the status once that run is over, or with -1 the latest. client_fd may be -1. */
int operation_wait(struct zone *zone, int64_t run, int client_fd, struct zone_status *ending,
		   struct error *error);

struct removal {
	bool is_forced, takes_volumes, skips_flush;
	struct error warning; /* comes back, for a flush that was cut short and did not matter */
};

int operation_remove(struct zone *zone, struct removal *removal, struct error *error);

/* Ends it and removes it, with its anonymous volumes, unless it has changes to review. */
int operation_dismiss(struct zone *zone, struct error *error);

/* stream_fd is the VMM's end of the client's stream. */
int operation_attach(struct zone *zone, int stream_fd, struct error *error);

struct exec {
	struct process_config process;
	struct alcove_window window;
	uint64_t timeout_ms; /* 0: none */
	bool is_bound;	     /* it is killed when its stream is closed */
	/* It is awaited until it has started: code 127 is then ENOENT, and 126 EACCES. */
	bool is_detached;
};

int operation_exec(struct zone *zone, const struct exec *exec, int stream_fd, uint32_t *number,
		   struct error *error);

struct file_copy {
	const char
		*path; /* NULL: the changes in its review mounts, and if inward, verdicts on them */
	bool is_inward;
	bool only_discards; /* those verdicts leave the host's tree as it is */
	int64_t tree_version;
	const struct spec *errand; /* unless NULL, the whole exec, in place of those */

	/* These come back. */
	uint32_t process;
	uint64_t own_run; /* the serial of a run that was started for it, or 0 */
};

/* If the copy gets a run of its own, end it once the client is done. */
int operation_begin_copy(struct zone *zone, struct file_copy *copy, int client_fd, int stream_fd,
			 struct error *error);
int operation_end_copy(struct zone *zone, const struct file_copy *copy, struct error *error);

/*
 * Needs no lock. Refuses all later starts, and stops every zone at once. Those with a restart
 * policy start again under the next agent. Fails, once all have ended, if a flush was cut short.
 */
int operation_stop_host(struct error *error);

#endif
