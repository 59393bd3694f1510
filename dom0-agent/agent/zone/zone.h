/*
 * A zone, as the agent knows it, and the ways to wait for it.
 *
 * Locks, outermost first: the image store's, one zone's, that of the list of zones. A zone's lock
 * may be held over work on dom0's disk, but never while waiting for the zone, its VMM, a template,
 * mke2fs or a client. Listings take only the list's, which is never held over any I/O.
 */
#ifndef ALCOVE_AGENT_ZONE_ZONE_H
#define ALCOVE_AGENT_ZONE_ZONE_H

#include <pthread.h>
#include <stdatomic.h>

#include "agent/audit/record.h"
#include "agent/model/status.h"

#define scoped_zone __attribute__((cleanup(zone_release)))

#define RUN_MAX_CLAIMS 32

/* A VMM at work for the zone, or the last that was. */
struct run {
	enum run_phase phase;
	bool is_for_copy; /* to or from the stopped zone; it has no workload, and changes no status
			   */
	bool began_unchanged; /* its review mounts had nothing pending, as far as this agent knows
			       */
	bool was_cut_short;   /* once it is over: its VMM was killed, or failed at a copy */
	bool has_spare_cpu;   /* for its file servers, until its workload has started */
	bool is_still; /* it is being saved or restored, and its VMM takes no requests meanwhile */
	uint64_t serial; /* tells it from the zone's later runs */
	int pidfd;
	int slot;		 /* from admission, or -1 */
	int unused_link;	 /* above 0: the link whose first message is to start a gateway */
	uint64_t questions_told; /* the number of the last that became an event */
	struct idleness {
		uint64_t since_ms, activity;
		int64_t cpu_us;
	} idle;		 /* as of the last look */
	bool is_probing; /* its health check is under way */
	struct memory_claim {
		uint32_t container, kib;
		uint64_t time_ms;
	} claims[RUN_MAX_CLAIMS]; /* what an engine's containers last said that they use */
};

/* How much of the stored config this agent could read. Only a whole one can be started. */
enum config_state {
	CONFIG_WHOLE,
	CONFIG_PARTLY_UNKNOWN, /* but for keys that it does not know */
	CONFIG_GUESSED,	       /* so the zone may use any image and any volume */
};

struct zone_waiter;

struct zone {
	/* These never change once it is listed. */
	struct subject subject;
	const char *id, *name; /* the subject's */
	const char *cgroup;    /* see host/cgroup.h */
	struct image image;
	int64_t created_ms;
	struct lineage lineage;
	bool is_one_shot; /* made by "run" to be removed, so of no use unless it starts */
	enum config_state config_state;
	char *damage; /* what was wrong with its files when they were loaded, or NULL */

	/* Replaced under the zone's lock. Each lasts as long as the zone, so it is read without. */
	struct zone_config *_Atomic config;

	atomic_uint references;
	pthread_mutex_t lock;

	/* Under that lock. */
	struct zone_status status;
	struct run run;
	unsigned int holds; /* while not 0, the end of a run leads to no removal or restart */
	bool is_removed;
	bool is_unbound;	/* it outlives the connection that made it: see api/bindings.h */
	bool has_unread_status; /* its file is damaged, and still in place */
	struct rulings {
		int64_t revision; /* changes as each ends; not stored */
		unsigned int under_way;
		bool are_refused; /* it is being removed on the strength of that revision */
	} rulings;		  /* see api/request.h */
	cJSON *probes;		  /* the latest outcomes of its health check, or NULL; not stored */
	LIST_OF(struct zone_config *) former_configs;
	struct zone_waiter *waiters;
	pthread_cond_t stirred;	     /* its run is no longer still */
	struct parked_ports *parked; /* see features/network/ports.h; or NULL */
	struct door *door;	     /* see features/network/door.h; or NULL */

	/* Under the list's lock. */
	bool is_listed;
	struct zone_status listed_status;
};

/* Takes over the config, which has a name, and the image. The zone is locked, with one reference.
 */
struct zone *zone_new(const char *id, struct zone_config *config, struct image image);
struct zone *zone_reference(struct zone *zone);
void zone_unreference(struct zone *zone);

/* Unlocks the zone and drops a reference. Takes NULL. */
void zone_release(struct zone **zone);

/* These two are for a damaged zone that is not listed yet. The value is taken over. */
void zone_note_damage(struct zone *zone, const char *damage);
void zone_guess(struct zone *zone, const char *key, cJSON *value);

/* Needs the zone's lock. Takes the config over. It has the same name and mounts as the old one. */
void zone_replace_config(struct zone *zone, struct zone_config *config);

/* Fails with EBUSY if its config is in a worse state than that. */
int zone_require_config(const struct zone *zone, enum config_state worst, struct error *error);

/* From when its secrets' lifetimes count: no fork prolongs them. */
static inline int64_t zone_granted_ms(const struct zone *zone)
{
	return zone->lineage.founded_ms ?: zone->created_ms;
}

/* The rest need the zone's lock. */
static inline bool zone_has_run(const struct zone *zone)
{
	return zone->run.phase != PHASE_IDLE;
}

static inline bool zone_is_in_run(const struct zone *zone, uint64_t serial)
{
	return zone_has_run(zone) && zone->run.serial == serial;
}

/* The same, and its VMM has not ended. */
bool zone_run_goes_on(const struct zone *zone, uint64_t serial);

/*
 * Waits for the run to end, without the zone's lock meanwhile. Then ending, unless it is
 * NULL, has the status at that moment. Fails with ETIMEDOUT, or with EPIPE if client_fd hangs up.
 * Either client_fd or timeout_ms may be -1.
 */
int zone_await_end(struct zone *zone, int client_fd, int timeout_ms, struct zone_status *ending,
		   struct error *error);

/* The same, also while it is suspended: it returns once the next run, or the suspension, is over.
 */
int zone_await_change(struct zone *zone, int client_fd, struct zone_status *ending,
		      struct error *error);

void zone_wake_waiters(struct zone *zone);

void zone_set_still(struct zone *zone, bool is_still);
/* Lets go of the lock until it is not. */
void zone_await_stir(struct zone *zone);

/* Work that was put off. It has a thread of its own, and is called with the zone locked. */
struct zone_task {
	void (*work)(const struct zone_task *task);
	unsigned int failures; /* in a row, of what it is to try again */
	struct zone *zone;
	uint64_t serial; /* of the run for which it was put off */
	uint64_t began_ms;
	int fd;
};

/*
 * Has the work done once *fd is readable, or at once if fd is NULL. Unless this fails, it takes the
 * descriptor over, and closes it after the work.
 */
int zone_defer(struct zone *zone, int *fd, void (*work)(const struct zone_task *task),
	       unsigned int failures, struct error *error);

#endif
