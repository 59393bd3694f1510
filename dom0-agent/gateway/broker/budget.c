#include "gateway/broker/budget.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/timestamp.h"
#include "base/watch.h"
#include "gateway/broker/broker.h"

#define BURSTS_PER_SECOND 10

static bool has_hit_bytes_out;

/* When all that has moved would have been moved at the allowed rate. */
static uint64_t paid_until_ns;

static struct alarm {
	int connection;
	const uint64_t *counter;
	uint64_t count;
} alarms[] = {{.connection = -1}, {.connection = -1}};

void budget_check_alarms(void)
{
	for (struct alarm *each = alarms; each < alarms + ARRAY_LENGTH(alarms); each++) {
		if (each->connection < 0 || *each->counter < each->count)
			continue;
		send(each->connection, "", 1, MSG_NOSIGNAL);
		watch_close(&each->connection);
	}
}

void budget_set_alarm(int connection, const struct gateway_request *request)
{
	bool is_for_questions = request->verb == GATEWAY_AWAIT_QUESTIONS;

	watch_close(&alarms[is_for_questions].connection);
	alarms[is_for_questions] = (struct alarm){
		connection, is_for_questions ? &broker.ledger->asked : &broker.ledger->denied,
		request->count};
	budget_check_alarms();
}

/* What a remedy needs to know. */
static void add_details(struct denial *denial, const struct destination *destination)
{
	if ((denial->reason == DENIAL_CLOSED_ADDRESS || denial->reason == DENIAL_NO_NAME) &&
	    IN6_IS_ADDR_V4MAPPED(&destination->address))
		memcpy(denial->address, &destination->address.s6_addr32[3],
		       sizeof(denial->address));
	denial->needs_rule_too = denial->reason == DENIAL_CLOSED_ADDRESS &&
				 broker_decide(destination) == VERDICT_NO_RULE;
	if (denial->reason != DENIAL_LIMIT)
		return;
	if (has_hit_bytes_out)
		denial->limit = LIMIT_BYTES_OUT;
	else
		denial->limit =
			denial->protocol == PROTOCOL_DNS ? LIMIT_LOOKUPS : LIMIT_CONNECTIONS;
}

void budget_deny_request(const struct destination *destination, enum denial_reason reason,
			 const char *request, const char *secret)
{
	struct denial denial = {
		.port = destination->port, .protocol = destination->protocol, .reason = reason};
	struct denial *place = broker.ledger->denials;

	broker_report_denied(destination, reason, request, secret);
	broker_name_host(destination, denial.host);
	add_details(&denial, destination);
	for (struct denial *each = place; each < broker.ledger->denials + LEDGER_DENIALS; each++) {
		if (!memcmp(&each->port, &denial.port,
			    sizeof(denial) - offsetof(struct denial, port))) {
			denial.count = each->count;
			place = each;
			break;
		}
		if (each->time_ms < place->time_ms)
			place = each;
	}
	denial.count++;
	denial.time_ms = timestamp_now();
	*place = denial;
	broker.ledger->denied++;
	budget_check_alarms();
}

void budget_deny(const struct destination *destination, enum denial_reason reason)
{
	budget_deny_request(destination, reason, NULL, NULL);
}

void budget_deny_verdict(const struct destination *destination, enum verdict verdict)
{
	if (verdict == VERDICT_CLOSED_ADDRESS)
		budget_deny(destination, DENIAL_CLOSED_ADDRESS);
	else if (verdict == VERDICT_NO_MEMBER)
		budget_deny(destination, DENIAL_NO_MEMBER);
	else if (verdict == VERDICT_GRANT_EXPIRED)
		budget_deny(destination, DENIAL_GRANT_ENDED);
	else if (verdict !=
		 VERDICT_UNRESOLVED) /* its look-up failed, or left a denial of its own */
		budget_deny(destination, DENIAL_NO_RULE);
}

struct grant_uses *budget_uses_of(const struct grant *grant)
{
	for (size_t i = 0; i < GATEWAY_MAX_GRANTS; i++) {
		struct grant_uses *uses =
			broker.budget ? &broker.budget->grants[i] : &broker.ledger->grants[i];

		if (!uses->name[0])
			memcpy(uses->name, grant->name, sizeof(uses->name));
		if (!strncmp(uses->name, grant->name, sizeof(uses->name)))
			return uses;
	}
	return NULL;
}

int budget_wait_ms(void)
{
	uint64_t now_ns = paid_until_ns ? clock_read_ns(CLOCK_MONOTONIC) : 0;

	return paid_until_ns > now_ns ? (int)((paid_until_ns - now_ns) / NS_PER_MS) : 0;
}

size_t budget_allowance(size_t wanted)
{
	uint64_t rate = broker.settings.limits.bytes_per_second;

	if (!rate)
		return wanted;
	return budget_wait_ms() ? 0 : MIN(wanted, rate / BURSTS_PER_SECOND + 1);
}

static void pay_for(size_t bytes)
{
	uint64_t rate = broker.settings.limits.bytes_per_second;

	if (rate)
		paid_until_ns = MAX(paid_until_ns, clock_read_ns(CLOCK_MONOTONIC)) +
				bytes * NS_PER_SECOND / rate;
}

void budget_count_in(size_t bytes)
{
	broker.ledger->bytes_in += bytes;
	pay_for(bytes);
}

bool budget_count_out(size_t bytes)
{
	uint64_t limit = broker.settings.limits.bytes_out;

	has_hit_bytes_out |= limit && !has_hit_bytes_out &&
			     !budget_take(&broker.budget->bytes_out, bytes, limit);
	if (has_hit_bytes_out)
		return false;
	broker.ledger->bytes_out += bytes;
	pay_for(bytes);
	return true;
}

bool budget_is_spent(void)
{
	return has_hit_bytes_out;
}
