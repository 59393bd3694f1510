#include "gateway/interceptor/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/interceptor/aws.h"
#include "gateway/interceptor/keys.h"
#include "policy/request_path.h"
#include "protocol/http_status.h"

/* With these, many servers act on another method or path than the request's own. */
static const char *const overrides[] = {"x-http-method-override", "x-http-method",
					"x-method-override", "x-original-url", "x-rewrite-url"};

static size_t all_held_bytes;

void exchange_begin(struct exchange *exchange, struct session *session)
{
	*exchange = (struct exchange){.session = session};
	LIST_INSERT_HEAD(&session->exchanges, exchange, link);
}

void exchange_reject(struct exchange *exchange, const char *problem)
{
	broker.ledger->malformed++;
	answer_refuse(&exchange->answer, HTTP_STATUS_BAD_REQUEST, "%s", problem);
}

/* Leaves the name in its one spelling, so that the server cannot read another into it. */
static bool check_authority(struct admission *admission, struct field *field)
{
	struct destination claimed = *admission->destination;
	const char *colon = strchrnul(field->value, ':');
	struct error ignored;

	if (!host_name_normalise(field->value, (size_t)(colon - field->value), claimed.name) ||
	    (*colon && port_parse(colon + 1, &claimed.port, &ignored)))
		claimed.name[0] = '\0';
	if (!strcmp(claimed.name, admission->destination->name) &&
	    claimed.port == admission->destination->port) {
		field_replace(field, memory_printf("%s%s", claimed.name, colon));
		return true;
	}
	budget_deny_request(&claimed, DENIAL_WRONG_NAME, admission->summary, NULL);
	answer_refuse(admission->answer, HTTP_STATUS_MISDIRECTED_REQUEST,
		      "this connection is for %s:%u, and the request names another host",
		      admission->destination->name, admission->destination->port);
	return false;
}

static bool check_host(struct exchange *exchange, struct admission *admission)
{
	size_t hosts = fields_count(admission->head, "host");

	if (hosts > 1 || (!hosts && !fields_get(admission->head, ":authority"))) {
		exchange_reject(exchange, "a request needs exactly one Host");
		return false;
	}
	FIELDS_FOREACH(field, admission->head)
		if ((!strcasecmp(field->name, "host") || !strcmp(field->name, ":authority")) &&
		    !check_authority(admission, field))
			return false;
	return true;
}

/* Without its query. NULL if a server might read it otherwise than a rule would. */
static char *path_for_rules(const struct fields *head, const char *target)
{
	for (size_t i = 0; i < ARRAY_LENGTH(overrides); i++)
		if (fields_get(head, overrides[i]))
			return NULL;

	char *path = memory_printf("%.*s", (int)strcspn(target, "?"), target);

	if (request_path_normalise(path))
		return path;
	free(path);
	return NULL;
}

/* If a rule had to look at the path, the server gets the path that the rule saw. */
static bool check_rules(struct exchange *exchange, struct admission *admission, const char *target)
{
	const char *query = strchrnul(target, '?');

	if (policy_allows_request(&broker.settings, admission->destination, exchange->method, NULL,
				  admission->now_ms))
		return true;
	if (!exchange->path ||
	    !policy_allows_request(&broker.settings, admission->destination, exchange->method,
				   exchange->path, admission->now_ms)) {
		budget_deny_request(admission->destination, DENIAL_REQUEST, admission->summary,
				    NULL);
		answer_refuse(
			&exchange->answer, HTTP_STATUS_FORBIDDEN, "no rule allows %.300s at %s%s",
			admission->summary, admission->destination->name,
			exchange->path ? "" : ": its path is ambiguous, or a header overrides it");
		return false;
	}
	/* At the same length, only the case of escapes can differ. */
	if (strlen(exchange->path) != (size_t)(query - target)) {
		scoped_memory char *normal = memory_printf("%s%s", exchange->path, query);

		fields_set(admission->head, ":path", normal);
	}
	return true;
}

static void count_request(struct exchange *exchange, const struct admission *admission)
{
	struct grant_uses **next = exchange->secrets;

	broker.ledger->requests++;
	broker_report_allowed(admission->destination, admission->summary);
	GRANTS_FOREACH(grant) {
		if (!admission->is_used[grant - broker.settings.grants.each])
			continue;
		*next++ = budget_uses_of(grant);
		broker_report_secret(admission->destination, admission->summary, grant->name);
	}
}

bool exchange_admit(struct exchange *exchange, struct fields *head, bool has_body)
{
	const char *method = fields_get(head, ":method") ?: "";
	const char *target = fields_get(head, ":path") ?: "";

	exchange->answer.is_to_head_request = !strcmp(method, "HEAD");
	if (!strcmp(method, "CONNECT") || *target != '/' || strpbrk(target, " \t#")) {
		exchange_reject(exchange, "a request's target must be a path");
		return false;
	}
	exchange->method = memory_printf("%s", method);
	exchange->path = path_for_rules(head, target);

	const char *shown = exchange->path ?: target;
	scoped_memory char *summary =
		memory_printf("%s %.*s", method, (int)strcspn(shown, "?"), shown);
	struct admission admission = {.answer = &exchange->answer,
				      .destination = exchange->session->destination,
				      .head = head,
				      .now_ms = timestamp_now(),
				      .summary = summary};

	if (!check_host(exchange, &admission) || !check_rules(exchange, &admission, target) ||
	    !keys_admit(&admission) || !keys_count_uses(&admission))
		return false;
	count_request(exchange, &admission);
	if (admission.signer)
		exchange->signer = memory_printf("%s", admission.signer->name);
	if (exchange->answer.scrubber.count)
		tokens_watch(&exchange->answer.tokens, admission.destination, head, has_body,
			     exchange->secrets[0] ? exchange->secrets[0]->name : NULL);
	exchange->awaits_body = has_body && ((exchange->signer && aws_needs_body(head)) ||
					     tokens_need_request_body(&exchange->answer.tokens));
	return true;
}

static void set_held_bytes(struct exchange *exchange, size_t bytes)
{
	all_held_bytes = all_held_bytes - exchange->held_bytes + bytes;
	exchange->held_bytes = bytes;
}

bool exchange_hold(struct exchange *exchange, size_t bytes)
{
	set_held_bytes(exchange, bytes);
	if (bytes > EXCHANGE_MAX_HELD_BYTES)
		answer_refuse(&exchange->answer, HTTP_STATUS_PAYLOAD_TOO_LARGE,
			      "a body of over %d MiB can be signed only if the client gives its "
			      "hash in x-amz-content-sha256",
			      EXCHANGE_MAX_HELD_BYTES >> 20);
	else if (all_held_bytes > EXCHANGE_MAX_ALL_HELD_BYTES)
		answer_refuse(&exchange->answer, HTTP_STATUS_SERVICE_UNAVAILABLE,
			      "this zone has %d MiB of signed requests under way; try again",
			      EXCHANGE_MAX_ALL_HELD_BYTES >> 20);
	else
		return true;
	set_held_bytes(exchange, 0);
	exchange->awaits_body = false;
	return false;
}

bool exchange_seal(struct exchange *exchange, struct fields *head, const struct byte_queue *body)
{
	exchange->awaits_body = false;
	tokens_see_request_body(&exchange->answer.tokens, body);
	if (!exchange->signer)
		return true;

	const struct grant *grant =
		keys_find_grant(exchange->session->destination, exchange->signer);

	if (!grant || grant->use != GRANT_SIGNS_FOR_AWS) {
		answer_refuse(&exchange->answer, HTTP_STATUS_FORBIDDEN,
			      "the secret %s is no longer an AWS key", exchange->signer);
		return false;
	}
	aws_sign(head, grant, body, &exchange->answer, timestamp_now());
	return true;
}

void exchange_vet_trailers(const struct exchange *exchange, struct fields *trailers)
{
	for (size_t i = 0; i < ARRAY_LENGTH(overrides); i++)
		fields_remove(trailers, overrides[i]);
	for (size_t i = 0; i < trailers->count;) {
		scoped_memory char *name = memory_printf("%s", trailers->each[i].name);
		struct error ignored;

		if (grant_check_header(name, &ignored) ||
		    keys_find_rival(exchange->session->destination, name))
			fields_remove(trailers, name);
		else
			i++;
	}
}

static bool is_still_granted(const char *name, const struct destination *destination,
			     int64_t now_ms)
{
	const struct grant *grant = keys_find_grant(destination, name);

	return grant && !policy_has_expired(grant->expires_ms, now_ms);
}

bool exchange_is_still_allowed(const struct exchange *exchange)
{
	const struct destination *destination = exchange->session->destination;
	int64_t now_ms = timestamp_now();

	if (!exchange->method || exchange->answer.kind == ANSWER_REFUSAL)
		return true;
	for (size_t i = 0; i < GATEWAY_MAX_GRANTS && exchange->secrets[i]; i++)
		if (!is_still_granted(exchange->secrets[i]->name, destination, now_ms))
			return false;
	return policy_allows_request(&broker.settings, destination, exchange->method,
				     exchange->path, now_ms);
}

void exchange_end(struct exchange *exchange)
{
	LIST_REMOVE(exchange, link);
	free(exchange->method);
	free(exchange->path);
	free(exchange->signer);
	set_held_bytes(exchange, 0);
	answer_clear(&exchange->answer);
}
