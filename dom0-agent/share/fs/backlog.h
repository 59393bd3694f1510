/*
 * The notices that the zone's refresher has yet to confirm (<alcove/refresh.h>), in order, and
 * those who wait for it to catch up. It is bounded: what does not fit is dropped, and one recheck
 * of all that the zone knows takes its place.
 *
 * Repeating a change both corrects the zone and raises its events. When changes come faster than
 * that goes, only the corrections stay here. The events follow later, and nobody waits for them.
 */
#ifndef ALCOVE_SHARE_FS_BACKLOG_H
#define ALCOVE_SHARE_FS_BACKLOG_H

#include <alcove/refresh.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "share/fs/table.h"

/* Never sent: it turns into other notices when it comes to the front. */
#define NOTICE_RECHECK 0

struct change {
	uint8_t kind, flags;
	uint64_t node;	 /* also what was moved, if the zone knows it */
	uint64_t victim; /* what the zone knew by a name that was deleted or replaced */
	uint64_t folder, new_folder;
	const char *name, *new_name;
	uint64_t since_ns; /* for a recheck: nothing older than this was dropped */
};

struct notice {
	TAILQ_ENTRY(notice) link;
	struct table_entry by_name; /* its key is 0 unless an equal notice need not be added */
	uint64_t serial;
	struct change change;
	char names[];
};

struct backlog_waiter {
	TAILQ_ENTRY(backlog_waiter) link;
	uint64_t serial;
	void (*wake)(struct backlog_waiter *waiter);
};

/*
 * Ask before each event, since its notices are all let in. Without one of them, the server could
 * have a folder's new name, and the zone not.
 */
bool backlog_is_full(void);

/* Returns whether it now lies at the back, and was neither dropped nor put first. */
bool backlog_add(const struct change *change);

bool backlog_is_crowded(void);
/* For its events alone. Like inotify's own queue, this one drops what does not fit. */
void backlog_add_late(const struct change *change);
struct notice *backlog_front_late(void);

/* While this is on, what is added goes to the front, keeps its order, and is never dropped. */
void backlog_jump_queue(bool is_jumping);

/* Events were lost. Until the recheck begins, it also stands for all that is added. */
void backlog_overflow(void);
bool backlog_is_dropping(void);
void backlog_begin_recheck(void);

/* Around each reading of the host's events. */
void backlog_begin_intake(void);
void backlog_end_intake(void);

/* The zone has all changes that are older than this, in the host's real time. */
uint64_t backlog_settled_ns(void);
bool backlog_is_settled(void);
size_t backlog_length(void);

/* NULL if there is none, or if what was taken must be confirmed first, for a waiter's sake. */
struct notice *backlog_front(void);
/* A late one too. The caller frees it. */
void backlog_take(struct notice *notice);
/* Of all that was taken. */
void backlog_confirm(void);

/* Wakes it once all that is now in the backlog is confirmed, which may be at once. */
void backlog_await(struct backlog_waiter *waiter);
void backlog_wake_early(struct backlog_waiter *waiter);
bool backlog_is_awaited(void);

typedef void change_visitor(const struct change *change, void *context);
void backlog_visit(change_visitor *visit, void *context);

/* For a new server: a recheck of all that may have changed since that time. */
void backlog_recheck_since(uint64_t since_ns);

/* Wakes the waiters too. */
void backlog_clear(void);

#endif
