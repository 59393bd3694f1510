#include "gateway/interceptor/exchange.h"

#include <http_parser.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/interceptor/credential.h"
#include "policy/request_path.h"

#define GRANTS_FOREACH(grant)                                                                      \
	for (const struct grant *(grant) = broker.settings.grants.each;                            \
	     (grant) < broker.settings.grants.each + broker.settings.grants.count; (grant)++)

/* With these, many servers act on another method or path than the request's own. */
static const char *const overrides[] = {"x-http-method-override", "x-http-method",
					"x-method-override", "x-original-url", "x-rewrite-url"};

struct admission {
	struct exchange *exchange;
	const struct destination *destination;
	struct fields *head;
	int64_t now_ms;
	const char *summary; /* for the record */
	bool is_used[GATEWAY_MAX_GRANTS];
};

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

static void deny(const struct admission *admission, enum denial_reason reason,
		 const struct grant *grant)
{
	budget_deny_request(admission->destination, reason, admission->summary,
			    grant ? grant->name : NULL);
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
	answer_refuse(&admission->exchange->answer, HTTP_STATUS_MISDIRECTED_REQUEST,
		      "this connection is for %s:%u, and the request names another host",
		      admission->destination->name, admission->destination->port);
	return false;
}

static bool check_host(struct admission *admission)
{
	size_t hosts = fields_count(admission->head, "host");

	if (hosts > 1 || (!hosts && !fields_get(admission->head, ":authority"))) {
		exchange_reject(admission->exchange, "a request needs exactly one Host");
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
static bool check_rules(struct admission *admission, const char *target)
{
	struct exchange *exchange = admission->exchange;
	const char *query = strchrnul(target, '?');

	if (policy_allows_request(&broker.settings, admission->destination, exchange->method, NULL,
				  admission->now_ms))
		return true;
	if (!exchange->path ||
	    !policy_allows_request(&broker.settings, admission->destination, exchange->method,
				   exchange->path, admission->now_ms)) {
		deny(admission, DENIAL_REQUEST, NULL);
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

static bool belongs_in(const struct grant *grant, const struct destination *destination,
		       const char *header)
{
	return !strcasecmp(grant->header, header) && policy_is_host_of(grant, destination);
}

/* The secret that a key in this header would compete with, or NULL. */
static const struct grant *find_rival(const struct destination *destination, const char *header)
{
	const struct grant *rival = NULL;

	GRANTS_FOREACH(grant) {
		if (belongs_in(grant, destination, header))
			return grant;
		if (credential_is_usual_header(header) && policy_is_host_of(grant, destination))
			rival = grant;
	}
	return rival;
}

static bool is_own_key(const char *text)
{
	GRANTS_FOREACH(grant)
		if (credential_match(text, grant->placeholder) == CREDENTIAL_PLAIN)
			return false;
	return *text;
}

static bool refuse_own_key(struct admission *admission, const struct grant *rival,
			   const char *place)
{
	deny(admission, DENIAL_OWN_KEY, rival);
	answer_refuse(&admission->exchange->answer, HTTP_STATUS_FORBIDDEN,
		      "%s takes no key of the zone's own in %.64s; send the placeholder of "
		      "the secret %s in %s",
		      admission->destination->name, place, rival->name, rival->header);
	return false;
}

static bool check_query(struct admission *admission)
{
	const char *mark = strchr(fields_get(admission->head, ":path"), '?');
	scoped_memory char *query = mark ? memory_printf("%s", mark + 1) : NULL;

	for (char *rest = query, *name, *value; request_path_next_parameter(&rest, &name, &value);)
		GRANTS_FOREACH(grant)
			if (policy_is_host_of(grant, admission->destination) &&
			    credential_is_key_parameter(name, value, grant->header) &&
			    is_own_key(value))
				return refuse_own_key(admission, grant, "the query");
	return true;
}

static bool check_own_keys(struct admission *admission)
{
	if (broker.settings.allows_own_keys)
		return true;
	FIELDS_FOREACH(field, admission->head) {
		const struct grant *rival = find_rival(admission->destination, field->name);

		if (rival && is_own_key(field->value))
			return refuse_own_key(admission, rival, field->name);
	}
	return check_query(admission);
}

static bool check_grant(struct admission *admission, const struct grant *grant)
{
	const struct grant_uses *uses = budget_uses_of(grant);
	bool has_expired = policy_has_expired(grant->expires_ms, admission->now_ms);

	if (!has_expired && uses && (!grant->requests || uses->count < grant->requests))
		return true;
	deny(admission, DENIAL_GRANT_ENDED, grant);
	answer_refuse(&admission->exchange->answer, HTTP_STATUS_FORBIDDEN,
		      "this zone's grant of the secret %s %s", grant->name,
		      has_expired ? "has expired" : "has used up its requests");
	return false;
}

static bool fill_in_secrets(struct admission *admission)
{
	FIELDS_FOREACH(field, admission->head) {
		GRANTS_FOREACH(grant) {
			if (!belongs_in(grant, admission->destination, field->name) ||
			    credential_match(field->value, grant->placeholder) == CREDENTIAL_OTHER)
				continue;
			if (!check_grant(admission, grant))
				return false;
			field_replace(field,
				      credential_fill(field->value, grant,
						      &admission->exchange->answer.scrubber));
			field->is_secret = true;
			admission->is_used[grant - broker.settings.grants.each] = true;
		}
	}
	return true;
}

/* Also when the request has no secret in it, since a server can show what it was sent earlier. */
static void prepare_for_echoes(struct admission *admission)
{
	struct scrubber *scrubber = &admission->exchange->answer.scrubber;

	GRANTS_FOREACH(grant)
		if (policy_is_host_of(grant, admission->destination))
			scrubber_add_secret(scrubber, grant->value, grant->placeholder);
	if (!scrubber->count)
		return;
	fields_remove(admission->head, "sec-websocket-extensions");
	fields_remove(admission->head, "grpc-accept-encoding");
	fields_remove(admission->head, "accept-encoding");
	fields_set(admission->head, "accept-encoding", "identity");
}

static void count_request(struct admission *admission)
{
	struct grant_uses **next = admission->exchange->secrets;

	broker.ledger->requests++;
	broker_report_allowed(admission->destination, admission->summary);
	GRANTS_FOREACH(grant) {
		if (!admission->is_used[grant - broker.settings.grants.each])
			continue;
		*next = budget_uses_of(grant);
		(*next++)->count++;
		broker_report_secret(admission->destination, admission->summary, grant->name);
	}
}

bool exchange_admit(struct exchange *exchange, struct fields *head)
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
	struct admission admission = {.exchange = exchange,
				      .destination = exchange->session->destination,
				      .head = head,
				      .now_ms = timestamp_now(),
				      .summary = summary};

	if (!check_host(&admission) || !check_rules(&admission, target) ||
	    !check_own_keys(&admission) || !fill_in_secrets(&admission))
		return false;
	prepare_for_echoes(&admission);
	count_request(&admission);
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
		    find_rival(exchange->session->destination, name))
			fields_remove(trailers, name);
		else
			i++;
	}
}

static bool is_still_granted(const char *name, const struct destination *destination,
			     int64_t now_ms)
{
	GRANTS_FOREACH(grant)
		if (!strcmp(grant->name, name))
			return policy_is_host_of(grant, destination) &&
			       !policy_has_expired(grant->expires_ms, now_ms);
	return false;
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
	answer_clear(&exchange->answer);
}
