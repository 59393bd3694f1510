/*
 * A zone, as the agent knows it.
 *
 * Locks, outermost first: the image store's, one zone's, the registry's. A zone's lock may be held
 * over work on dom0's disk, but never while waiting for the zone, its VMM, a template, mke2fs or a
 * client. Listings take only the registry's, which is never held over any I/O.
 */
#ifndef ALCOVE_AGENT_ZONE_H
#define ALCOVE_AGENT_ZONE_H

#include <pthread.h>
#include <stdatomic.h>

#include "agent/config.h"
#include "agent/status.h"

#define ZONE_ID_LENGTH 64
#define ZONE_SHORT_ID_LENGTH 12

#define scoped_zone __attribute__((cleanup(zone_release)))

/* A VMM at work for the zone. */
struct run {
	bool is_active;
	bool is_errand;	 /* it serves a copy to or from the stopped zone, and changes no status */
	bool is_doomed;	 /* the agent has killed its VMM */
	bool has_failed; /* an errand's VMM did not end well */
	uint64_t serial; /* tells it from the zone's later runs */
	int pidfd;
	int slot; /* from admission */
};

/* How much of the stored config this agent could read. Only a whole one can be started. */
enum config_state {
	CONFIG_WHOLE,
	CONFIG_PARTLY_UNKNOWN, /* but for keys that it does not know */
	CONFIG_GUESSED,	       /* so the zone may use any image and any volume */
};

struct zone_waiter;

struct zone {
	/* These never change. */
	char id[ZONE_ID_LENGTH + 1];
	const char *name;   /* in config */
	const char *cgroup; /* see cgroup.h */
	cJSON *config;
	cJSON *image; /* the answer of "alcove-image resolve" */
	int64_t created_ms;
	bool is_one_shot; /* made by "run" to be removed, so of no use unless it starts */
	enum config_state config_state;
	char *damage; /* what was wrong with its files when they were loaded, or NULL */

	atomic_uint references;

	pthread_mutex_t lock;
	/* Under that lock. */
	struct zone_status status;
	struct run run;
	unsigned int holds; /* while not 0, the end of a run leads to no removal or restart */
	bool is_switching;  /* a pause or an unpause is on its way */
	bool is_removed;
	bool has_unread_status; /* its file is damaged, and still in place */
	struct zone_waiter *waiters;

	/* Under the registry's lock. */
	bool is_listed;
	struct zone_status listed_status;
};

/* Takes over config, which has a name, and image. The zone is locked, with one reference. */
struct zone *zone_new(const char *id, cJSON *config, cJSON *image);

struct zone *zone_reference(struct zone *zone);
void zone_unreference(struct zone *zone);

/* Unlocks the zone and drops a reference. Takes NULL. */
void zone_release(struct zone **zone);

/*
 * Waits for the active run to end, without the zone's lock meanwhile. Then ending, unless it is
 * NULL, has the status at that moment. Fails with ETIMEDOUT, or with EPIPE if client_fd hangs up.
 * Either client_fd or timeout_ms may be -1.
 */
int zone_await_end(struct zone *zone, int client_fd, int timeout_ms, struct zone_status *ending,
		   struct error *error);

/* Fails with EBUSY if its config is in a worse state than that. */
int zone_require_config(const struct zone *zone, enum config_state worst, struct error *error);

void zone_wake_waiters(struct zone *zone);

/* What "alcove ps --json" shows, with no resident memory yet. Needs no lock of the zone's. */
cJSON *zone_describe(const struct zone *zone, const struct zone_status *status);

#endif
