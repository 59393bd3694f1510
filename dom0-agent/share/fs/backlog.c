#include "share/fs/backlog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "share/fs/settings.h"

#define CROWD 64

struct moment {
	uint64_t real_ns, monotonic_ns;
};

static TAILQ_HEAD(, notice) notices = TAILQ_HEAD_INITIALIZER(notices);
static TAILQ_HEAD(, notice) late_notices = TAILQ_HEAD_INITIALIZER(late_notices);
static struct table names;
static TAILQ_HEAD(, backlog_waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);

static struct backlog {
	size_t length, late_length;
	uint64_t added, taken, confirmed; /* serials */
	bool has_taken;			  /* since the last confirmation */
	bool is_jumping, is_dropping, is_in_intake;
	struct notice *jumped; /* what those that jump go before */
	struct moment intake, last_intake;
	uint64_t settled_ns;
} backlog;

bool backlog_is_settled(void)
{
	return !backlog.length && !backlog.has_taken;
}

static void publish(void)
{
	bool is_unsettled = backlog.is_in_intake || !backlog_is_settled();

	*settings.is_unsettled = is_unsettled;
	if (!is_unsettled)
		backlog.settled_ns = backlog.last_intake.real_ns;
}

static struct notice *make_notice(const struct change *change)
{
	const char *name = change->name ?: "", *new_name = change->new_name ?: "";
	struct notice *notice =
		memory_zeroed(sizeof(*notice) + strlen(name) + strlen(new_name) + 2);
	char *second = stpcpy(notice->names, name) + 1;

	stpcpy(second, new_name);
	notice->change = *change;
	notice->change.name = notice->names;
	notice->change.new_name = second;
	return notice;
}

/* 0 unless one notice can stand for two like it. */
static uint64_t name_key(const struct change *change)
{
	bool is_late = change->flags & ALCOVE_NOTICE_LATE;

	if (is_late ? !change->folder || change->victim || change->kind == ALCOVE_NOTICE_MOVED
		    : change->kind != ALCOVE_NOTICE_NAME || backlog.is_jumping)
		return 0;
	return table_hash(change->folder, change->name, strlen(change->name));
}

static struct notice *find_equal(const struct change *change)
{
	TABLE_FOREACH(entry, &names, name_key(change)) {
		struct notice *notice = TABLE_OWNER(entry, struct notice, by_name);
		const struct change *other = &notice->change;

		if (other->kind == change->kind && other->flags == change->flags &&
		    other->folder == change->folder && !strcmp(other->name, change->name))
			return notice;
	}
	return NULL;
}

static void append(const struct change *change)
{
	struct notice *notice = make_notice(change);

	if (name_key(change))
		table_add(&names, &notice->by_name, name_key(change));
	notice->serial = backlog.is_jumping ? backlog.taken : ++backlog.added;
	if (backlog.is_jumping && backlog.jumped)
		TAILQ_INSERT_BEFORE(backlog.jumped, notice, link);
	else
		TAILQ_INSERT_TAIL(&notices, notice, link);
	backlog.length++;
	publish();
}

bool backlog_is_full(void)
{
	return backlog.length >= settings.max_notices;
}

bool backlog_add(const struct change *change)
{
	if (find_equal(change))
		return false;
	if (!backlog.is_jumping && !backlog.is_in_intake && backlog_is_full())
		backlog_overflow();
	if (!backlog.is_jumping && backlog.is_dropping)
		return false;
	append(change);
	return !backlog.is_jumping;
}

bool backlog_is_crowded(void)
{
	return backlog.length >= CROWD || backlog.late_length || backlog.is_jumping;
}

void backlog_add_late(const struct change *change)
{
	struct change late = *change;

	late.flags |= ALCOVE_NOTICE_LATE;

	/* The earlier one goes, so that a name's last event is still the true one. */
	struct notice *notice = find_equal(&late);

	if (notice)
		backlog_take(notice);
	free(notice);
	if (backlog.late_length >= settings.max_notices)
		return;
	notice = make_notice(&late);
	if (name_key(&late))
		table_add(&names, &notice->by_name, name_key(&late));
	TAILQ_INSERT_TAIL(&late_notices, notice, link);
	backlog.late_length++;
}

struct notice *backlog_front_late(void)
{
	return TAILQ_FIRST(&late_notices);
}

void backlog_jump_queue(bool is_jumping)
{
	backlog.is_jumping = is_jumping;
	backlog.jumped = TAILQ_FIRST(&notices);
}

void backlog_overflow(void)
{
	if (backlog.is_dropping)
		return;
	backlog.is_dropping = true;

	/* The clock may have been stepped since, in either direction. */
	uint64_t passed_ns = clock_read_ns(CLOCK_MONOTONIC) - backlog.last_intake.monotonic_ns;
	uint64_t since_ns = MIN(backlog.last_intake.real_ns, clock_realtime_ns() - passed_ns);

	append(&(struct change){.kind = NOTICE_RECHECK, .since_ns = since_ns});
}

bool backlog_is_dropping(void)
{
	return backlog.is_dropping;
}

void backlog_begin_recheck(void)
{
	backlog.is_dropping = false;
}

void backlog_begin_intake(void)
{
	backlog.intake = (struct moment){clock_realtime_ns(), clock_read_ns(CLOCK_MONOTONIC)};
	backlog.is_in_intake = true;
	publish();
}

void backlog_end_intake(void)
{
	backlog.last_intake = backlog.intake;
	backlog.is_in_intake = false;
	publish();
}

uint64_t backlog_settled_ns(void)
{
	return backlog.settled_ns;
}

size_t backlog_length(void)
{
	return backlog.length;
}

struct notice *backlog_front(void)
{
	const struct backlog_waiter *first = TAILQ_FIRST(&waiters);

	return first && backlog.has_taken && first->serial <= backlog.taken ? NULL
									    : TAILQ_FIRST(&notices);
}

void backlog_take(struct notice *notice)
{
	if (notice->by_name.key)
		table_remove(&names, &notice->by_name);
	if (notice->change.flags & ALCOVE_NOTICE_LATE) {
		TAILQ_REMOVE(&late_notices, notice, link);
		backlog.late_length--;
		return;
	}
	TAILQ_REMOVE(&notices, notice, link);
	backlog.length--;
	backlog.taken = notice->serial;
	backlog.has_taken = true;
}

static void wake_waiters(void)
{
	for (struct backlog_waiter *first;
	     (first = TAILQ_FIRST(&waiters)) && first->serial <= backlog.confirmed;) {
		TAILQ_REMOVE(&waiters, first, link);
		first->wake(first);
	}
}

void backlog_confirm(void)
{
	backlog.confirmed = backlog.taken;
	backlog.has_taken = false;
	publish();
	wake_waiters();
}

void backlog_await(struct backlog_waiter *waiter)
{
	waiter->serial = backlog.added;
	TAILQ_INSERT_TAIL(&waiters, waiter, link);
	wake_waiters();
}

void backlog_wake_early(struct backlog_waiter *waiter)
{
	TAILQ_REMOVE(&waiters, waiter, link);
	waiter->wake(waiter);
}

void backlog_visit(change_visitor *visit, void *context)
{
	const struct notice *notice;

	TAILQ_FOREACH(notice, &notices, link)
		visit(&notice->change, context);
}

void backlog_recheck_since(uint64_t since_ns)
{
	append(&(struct change){.kind = NOTICE_RECHECK, .since_ns = since_ns});
}

bool backlog_is_awaited(void)
{
	return !TAILQ_EMPTY(&waiters);
}

void backlog_clear(void)
{
	for (struct notice *notice; (notice = TAILQ_FIRST(&notices)); free(notice))
		backlog_take(notice);
	for (struct notice *notice; (notice = backlog_front_late()); free(notice))
		backlog_take(notice);
	backlog_confirm();
	backlog = (struct backlog){0};
}
