#include "gateway/asking/questions.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/timestamp.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"

static unsigned int waiter_counts[LEDGER_QUESTIONS];

/* When all that was asked would have been asked at the allowed rate. */
static uint64_t paid_until_ms;

/* The oldest comes first. */
static struct unused_lookup {
	uint64_t due_ms;
	struct destination destination;
} lookups[QUESTIONS_MAX_LOOKUPS];

static size_t lookup_count;

void questions_forget_all(void)
{
	if (broker.ledger->asked)
		memset(broker.ledger->questions, 0, sizeof(broker.ledger->questions));
}

static bool pay_for_one(void)
{
	uint64_t now_ms = clock_monotonic_ms();
	uint64_t until_ms = MAX(paid_until_ms, now_ms) + QUESTIONS_REFILL_MS;

	if (until_ms - now_ms > (uint64_t)QUESTIONS_BURST * QUESTIONS_REFILL_MS)
		return false;
	paid_until_ms = until_ms;
	return true;
}

static bool is_same(const struct denial *one, const struct denial *other)
{
	return one->protocol == other->protocol && one->port == other->port &&
	       !strcmp(one->host, other->host);
}

/* The one that asks this already, else an empty place, else NULL. */
static struct question *find_place(const struct denial *wanted)
{
	struct question *questions = broker.ledger->questions, *empty = NULL;

	for (size_t i = 0; i < LEDGER_QUESTIONS; i++) {
		if (!waiter_counts[i])
			empty = &questions[i];
		else if (is_same(&questions[i].denial, wanted))
			return &questions[i];
	}
	return empty;
}

struct question *questions_join(const struct destination *destination)
{
	struct denial wanted = {.time_ms = timestamp_now(),
				.port = destination->port,
				.protocol = destination->protocol,
				.reason = DENIAL_NO_RULE};

	broker_name_host(destination, wanted.host);

	struct question *question = find_place(&wanted);

	if (!question || !wanted.port || !ledger_rule_for(&wanted).text[0] ||
	    policy_is_refused(&broker.settings, destination, wanted.time_ms))
		return NULL;

	unsigned int *waiter_count = &waiter_counts[question - broker.ledger->questions];

	if (!*waiter_count && !pay_for_one())
		return NULL;
	if (!*waiter_count)
		question->denial = wanted;
	question->denial.count++;
	question->expires_ms = wanted.time_ms + (int64_t)broker.settings.ask_ms;
	if (!(*waiter_count)++) {
		__atomic_store_n(&question->number, broker.ledger->asked + 1, __ATOMIC_RELEASE);
		__atomic_store_n(&broker.ledger->asked, question->number, __ATOMIC_RELEASE);
		budget_check_alarms();
	}
	return question;
}

void questions_leave(struct question *question, bool is_allowed)
{
	if (--waiter_counts[question - broker.ledger->questions])
		return;
	question->number = 0;
	if (is_allowed)
		paid_until_ms -= MIN(paid_until_ms, QUESTIONS_REFILL_MS);
}

static void forget_lookup(struct unused_lookup *lookup)
{
	memmove(lookup, lookup + 1, (size_t)(lookups + --lookup_count - lookup) * sizeof(*lookup));
}

static void deny_oldest_lookup(void)
{
	if (broker_decide(&lookups->destination) == VERDICT_NO_RULE)
		budget_deny(&lookups->destination, DENIAL_NO_RULE);
	forget_lookup(lookups);
}

static struct unused_lookup *find_lookup(const char *name)
{
	for (size_t i = 0; i < lookup_count; i++)
		if (!strcmp(lookups[i].destination.name, name))
			return &lookups[i];
	return NULL;
}

void questions_note_lookup(const struct destination *lookup)
{
	if (find_lookup(lookup->name))
		return;
	if (lookup_count == QUESTIONS_MAX_LOOKUPS)
		deny_oldest_lookup();
	lookups[lookup_count++] =
		(struct unused_lookup){clock_monotonic_ms() + broker.settings.ask_ms, *lookup};
}

void questions_note_use(const char *name)
{
	struct unused_lookup *lookup = find_lookup(name);

	if (lookup)
		forget_lookup(lookup);
}

uint64_t questions_deny_lookups(uint64_t now_ms)
{
	while (lookup_count && lookups->due_ms <= now_ms)
		deny_oldest_lookup();
	return lookup_count ? lookups->due_ms : UINT64_MAX;
}
