#include "gateway/asking/waiting.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "gateway/asking/questions.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/resolver.h"

struct waiter {
	TAILQ_ENTRY(waiter) link;
	struct question *question; /* NULL: it waits for its look-up */
	uint64_t due_ms;
	struct destination destination;
	waiting_judge *judge;
	struct wire_header header;
	size_t length;
	uint8_t payload[];
};

/* How far the message has come that is being judged. It never waits twice for the same thing. */
enum stage {
	FRESH,
	ANSWERED,
	DONE_WAITING,
};

typedef bool waiter_test(const struct waiter *waiter, const void *context);

/* The oldest comes first. */
static TAILQ_HEAD(waiters, waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static size_t waiter_count, waiting_bytes;
static enum stage stage;

static void judge_again(const struct waiter *waiter, enum stage reached)
{
	scoped_memory struct wire_message *message = memory_resize(NULL, sizeof(*message));
	enum stage outer = stage;

	message->header = waiter->header;
	message->length = waiter->length;
	message->fds[0] = message->fds[1] = -1;
	memcpy(message->payload, waiter->payload, waiter->length);
	stage = reached;
	waiter->judge(message);
	stage = outer;
}

/* All are taken out first, since judging one may end the wait of others. */
static void give_back(waiter_test *is_over, const void *context, enum stage reached)
{
	struct waiters over = TAILQ_HEAD_INITIALIZER(over);
	struct waiter *each, *next;

	for (each = TAILQ_FIRST(&waiters); each; each = next) {
		next = TAILQ_NEXT(each, link);
		if (!is_over(each, context))
			continue;
		TAILQ_REMOVE(&waiters, each, link);
		TAILQ_INSERT_TAIL(&over, each, link);
		waiter_count--;
		waiting_bytes -= each->length;
		if (each->question)
			questions_leave(each->question,
					verdict_allows(broker_decide(&each->destination)));
	}
	for (each = TAILQ_FIRST(&over); each; each = next) {
		next = TAILQ_NEXT(each, link);
		judge_again(each, reached);
		free(each);
	}
}

static bool awaits_lookup_of(const struct waiter *waiter, const void *name)
{
	return !waiter->question && !strcmp(waiter->destination.name, name);
}

static void hear_lookup(const char *name)
{
	give_back(awaits_lookup_of, name, DONE_WAITING);
}

static bool is_being_looked_up(const char *name)
{
	const struct waiter *waiter;

	TAILQ_FOREACH(waiter, &waiters, link)
		if (awaits_lookup_of(waiter, name))
			return true;
	return false;
}

static bool is_superfluous(const struct wire_header *header)
{
	const struct waiter *waiter;
	size_t count = 0;

	TAILQ_FOREACH(waiter, &waiters, link)
		count += !memcmp(&waiter->header, header, sizeof(*header));
	return count >= (header->kind == WIRE_DATAGRAM ? WAITING_MAX_DATAGRAMS : 1);
}

static void add(const struct wire_message *message, const struct destination *destination,
		struct question *question, waiting_judge *judge)
{
	struct waiter *waiter = memory_zeroed(sizeof(*waiter) + message->length);

	*waiter = (struct waiter){.question = question,
				  .due_ms = clock_monotonic_ms() + broker.settings.ask_ms,
				  .destination = *destination,
				  .judge = judge,
				  .header = message->header,
				  .length = message->length};
	memcpy(waiter->payload, message->payload, message->length);
	TAILQ_INSERT_TAIL(&waiters, waiter, link);
	waiter_count++;
	waiting_bytes += message->length;
}

bool waiting_keep(const struct wire_message *message, const struct destination *destination,
		  enum verdict verdict, waiting_judge *judge)
{
	bool may_ask = verdict == VERDICT_NO_RULE && stage == FRESH && broker.settings.ask_ms;
	bool needs_lookup = verdict == VERDICT_UNRESOLVED && stage != DONE_WAITING;

	questions_note_use(destination->name);
	if (!may_ask && !needs_lookup)
		return false;
	if (is_superfluous(&message->header))
		return true;
	if (waiter_count == WAITING_MAX_MESSAGES ||
	    waiting_bytes + message->length > WAITING_MAX_BYTES)
		return false;

	struct question *question = may_ask ? questions_join(destination) : NULL;
	bool is_first = needs_lookup && !is_being_looked_up(destination->name);

	if (may_ask && !question)
		return false;
	add(message, destination, question, judge);
	if (is_first)
		resolver_resolve(destination->name, hear_lookup);
	return true;
}

static bool is_answered(const struct waiter *waiter, const void *unused)
{
	(void)unused;
	return waiter->question &&
	       (broker_decide(&waiter->destination) != VERDICT_NO_RULE ||
		policy_is_refused(&broker.settings, &waiter->destination, timestamp_now()));
}

void waiting_review(void)
{
	give_back(is_answered, NULL, ANSWERED);
}

static bool is_any(const struct waiter *waiter, const void *unused)
{
	(void)waiter;
	(void)unused;
	return true;
}

void waiting_outlive_zone(void)
{
	give_back(is_any, NULL, DONE_WAITING);
	questions_deny_lookups(UINT64_MAX);
}

bool waiting_has_any(void)
{
	return waiter_count;
}

static bool is_due(const struct waiter *waiter, const void *now_ms)
{
	return waiter->question && waiter->due_ms <= *(const uint64_t *)now_ms;
}

static uint64_t first_due_ms(void)
{
	const struct waiter *waiter;

	TAILQ_FOREACH(waiter, &waiters, link)
		if (waiter->question)
			return waiter->due_ms;
	return UINT64_MAX;
}

int waiting_tick(void)
{
	if (!broker.settings.ask_ms)
		return INT_MAX;

	uint64_t now_ms = clock_monotonic_ms(), lookup_due_ms = questions_deny_lookups(now_ms);

	if (first_due_ms() <= now_ms)
		give_back(is_due, &now_ms, ANSWERED);
	return (int)MIN(MIN(first_due_ms(), lookup_due_ms) - now_ms, INT_MAX);
}
