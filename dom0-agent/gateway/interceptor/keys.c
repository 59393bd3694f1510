#include "gateway/interceptor/keys.h"

#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/budget.h"
#include "gateway/interceptor/aws.h"
#include "gateway/interceptor/credential.h"
#include "policy/request_path.h"
#include "protocol/http_status.h"

#define SUBPROTOCOLS "sec-websocket-protocol"
#define OPENAI_SUBPROTOCOL "openai-insecure-api-key."

/*
 * Places where clients put a key, and where a secret must not go: hosts log URLs, take any
 * parameter for data (GitLab stores a webhook's token= and sends it to the hook), and repeat
 * subprotocols. Each of these services takes the same key from a header, so it is moved there.
 */
static const struct detour {
	const char *source, *prefix, *header, *scheme;
} detours[] = {
	{":path", "access_token=", "authorization", "Bearer "}, /* RFC 6750 */
	{":path", "key=", "x-goog-api-key", ""},		/* Google */
	{":path", "api-key=", "api-key", ""},			/* Azure */
	{":path", "subscription-key=", "ocp-apim-subscription-key", ""},
	{":path", "private_token=", "private-token", ""}, /* GitLab */
	{":path", "job_token=", "job-token", ""},
	{SUBPROTOCOLS, OPENAI_SUBPROTOCOL, "authorization", "Bearer "},
};

static void deny(const struct admission *admission, enum denial_reason reason,
		 const struct grant *grant)
{
	budget_deny_request(admission->destination, reason, admission->summary, grant->name);
}

const struct grant *keys_find_rival(const struct destination *destination, const char *header)
{
	const struct grant *rival = NULL;

	GRANTS_FOREACH(grant) {
		if (!policy_is_host_of(grant, destination))
			continue;
		if (!strcasecmp(grant->header, header))
			return grant;
		if (credential_is_usual_header(header))
			rival = grant;
	}
	return rival;
}

const struct grant *keys_find_grant(const struct destination *destination, const char *name)
{
	GRANTS_FOREACH(grant)
		if (!strcmp(grant->name, name) && policy_is_host_of(grant, destination))
			return grant;
	return NULL;
}

static bool use_grant(struct admission *admission, const struct grant *grant)
{
	const struct grant_uses *uses = budget_uses_of(grant);
	bool has_expired = policy_has_expired(grant->expires_ms, admission->now_ms);

	admission->is_used[grant - broker.settings.grants.each] = true;
	if (!has_expired && uses && (!grant->requests || uses->count < grant->requests))
		return true;
	deny(admission, DENIAL_GRANT_ENDED, grant);
	answer_refuse(admission->answer, HTTP_STATUS_FORBIDDEN,
		      "this zone's grant of the secret %s %s", grant->name,
		      has_expired ? "has expired" : "has used up its requests");
	return false;
}

static bool find_signer(struct admission *admission)
{
	GRANTS_FOREACH(grant) {
		if (grant->use != GRANT_SIGNS_FOR_AWS ||
		    !policy_is_host_of(grant, admission->destination) ||
		    !aws_is_signed_with(admission->head, grant->placeholder))
			continue;

		const char *obstacle = aws_find_obstacle(admission->head, grant->placeholder);

		if (obstacle) {
			answer_refuse(admission->answer, HTTP_STATUS_NOT_IMPLEMENTED,
				      "the secret %s cannot sign %s", grant->name, obstacle);
			return false;
		}
		admission->signer = grant;
		return use_grant(admission, grant);
	}
	return true;
}

static bool is_placeholder(const char *text)
{
	GRANTS_FOREACH(grant)
		if (credential_match(text, grant->placeholder) == CREDENTIAL_PLAIN)
			return true;
	return false;
}

/* A token that a secret earned is a use of that secret, and ends with it. */
static bool check_key(struct admission *admission, const char *text, const struct grant *rival,
		      const char *place)
{
	if (!*text || is_placeholder(text))
		return true;

	const char *earner = tokens_find(admission->destination, text);

	if (earner && !*earner)
		return true;
	GRANTS_FOREACH(grant)
		if (earner && !strcmp(grant->name, earner))
			return use_grant(admission, grant);
	deny(admission, DENIAL_OWN_KEY, rival);
	answer_refuse(admission->answer, HTTP_STATUS_FORBIDDEN,
		      "%s takes no key of the zone's own in %.64s; send the placeholder of "
		      "the secret %s %s%s",
		      admission->destination->name, place, rival->name,
		      rival->use == GRANT_SIGNS_FOR_AWS ? "as the access key's id" : "in ",
		      rival->use == GRANT_IN_ANY_KEY_HEADER ? "its place" : rival->header);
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
			    !check_key(admission, value, grant, "the query"))
				return false;
	return true;
}

static bool check_subprotocols(struct admission *admission, const char *list)
{
	const struct grant *rival = keys_find_rival(admission->destination, "authorization");
	scoped_memory char *copy = memory_printf("%s", list);

	for (char *rest = copy, *each; rival && (each = strsep(&rest, ", \t"));)
		if (!strncmp(each, OPENAI_SUBPROTOCOL, strlen(OPENAI_SUBPROTOCOL)) &&
		    !check_key(admission, each + strlen(OPENAI_SUBPROTOCOL), rival,
			       "a subprotocol"))
			return false;
	return true;
}

static bool check_own_keys(struct admission *admission)
{
	if (broker.settings.allows_own_keys)
		return true;
	FIELDS_FOREACH(field, admission->head) {
		const struct grant *rival = keys_find_rival(admission->destination, field->name);

		if (admission->signer && !strcasecmp(field->name, "authorization"))
			continue;
		if ((rival && !check_key(admission, field->value, rival, field->name)) ||
		    (!strcasecmp(field->name, SUBPROTOCOLS) &&
		     !check_subprotocols(admission, field->value)))
			return false;
	}
	return check_query(admission);
}

/* The list without the item, to be freed; or NULL if it lacks it. The first item begins at start.
 */
static char *remove_item(const char *list, size_t start, const char *item, const char *gaps)
{
	for (const char *at = list + start; (at = strstr(at, item)); at++) {
		const char *before = at, *after = at + strlen(item);

		if ((at > list + start && !strchr(gaps, at[-1])) || !strchr(gaps, *after))
			continue;
		after += strspn(after, gaps);
		while (!*after && before > list + start && strchr(gaps, before[-1]))
			before--;
		return memory_printf("%.*s%s", (int)(before - list), list, after);
	}
	return NULL;
}

static void take_detour(struct fields *head, const struct detour *detour, const char *placeholder)
{
	const char *list = fields_get(head, detour->source) ?: "";
	const char *present = fields_get(head, detour->header);
	bool is_query = *detour->source == ':';
	size_t start = is_query ? strcspn(list, "?") + 1 : 0;

	if (start > strlen(list) || !strstr(list, placeholder) ||
	    (present && credential_match(present, placeholder) != CREDENTIAL_PLAIN))
		return;

	scoped_memory char *item = memory_printf("%s%s", detour->prefix, placeholder);
	scoped_memory char *value = memory_printf("%s%s", detour->scheme, placeholder);
	scoped_memory char *rest = remove_item(list, start, item, is_query ? "&" : ", \t");

	if (!rest)
		return;
	if (is_query && !rest[start])
		rest[start - 1] = '\0';
	if (*rest)
		fields_set(head, detour->source, rest);
	else
		fields_remove(head, detour->source);
	if (!present)
		fields_set(head, detour->header, value);
}

/* In a header that the operator did not name, only where it stands alone, as a key does. */
static bool belongs_in(const struct grant *grant, const struct field *field)
{
	if (!strcasecmp(grant->header, field->name))
		return credential_match(field->value, grant->placeholder) != CREDENTIAL_OTHER;
	return grant->use == GRANT_IN_ANY_KEY_HEADER && credential_is_usual_header(field->name) &&
	       credential_match(field->value, grant->placeholder) == CREDENTIAL_PLAIN;
}

static bool fill_in(struct admission *admission, const struct grant *grant)
{
	for (size_t i = 0; grant->use == GRANT_IN_ANY_KEY_HEADER && i < ARRAY_LENGTH(detours); i++)
		take_detour(admission->head, &detours[i], grant->placeholder);
	FIELDS_FOREACH(field, admission->head) {
		/* What is signed anew must keep the form that was checked. */
		if (!belongs_in(grant, field) ||
		    (admission->signer && !strcasecmp(field->name, "authorization")))
			continue;
		if (!use_grant(admission, grant))
			return false;
		field_replace(field,
			      credential_fill(field->value, grant, &admission->answer->scrubber));
		field->is_secret = true;
	}
	return true;
}

/* Also when the request has no secret in it, since a server can show what it was sent earlier. */
static void prepare_for_echoes(struct admission *admission)
{
	struct answer *answer = admission->answer;

	answer->may_be_stored_compressed = true;
	GRANTS_FOREACH(grant) {
		if (!policy_is_host_of(grant, admission->destination))
			continue;
		if (grant->use == GRANT_SIGNS_FOR_AWS) {
			aws_hide_key(grant, &answer->scrubber);
			continue;
		}
		scrubber_add_secret(&answer->scrubber, grant->value, grant->placeholder);
		answer->may_be_stored_compressed = false;
	}
	if (!answer->scrubber.count)
		return;
	fields_remove(admission->head, "sec-websocket-extensions");
	fields_remove(admission->head, "grpc-accept-encoding");
	fields_set_only(admission->head, "accept-encoding", "identity");
}

bool keys_admit(struct admission *admission)
{
	if (!find_signer(admission) || !check_own_keys(admission))
		return false;
	GRANTS_FOREACH(grant)
		if (grant->use != GRANT_SIGNS_FOR_AWS &&
		    policy_is_host_of(grant, admission->destination) && !fill_in(admission, grant))
			return false;
	prepare_for_echoes(admission);
	return true;
}

bool keys_count_uses(struct admission *admission)
{
	GRANTS_FOREACH(grant) {
		if (!admission->is_used[grant - broker.settings.grants.each])
			continue;
		while (!budget_take(&budget_uses_of(grant)->count, 1, grant->requests))
			if (!use_grant(admission, grant))
				return false;
	}
	return true;
}
