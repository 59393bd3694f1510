#include "gateway/interceptor/tokens.h"

#include <cjson/cJSON.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/broker.h"
#include "gateway/interceptor/credential.h"
#include "policy/request_path.h"
#include "protocol/http_url.h"

#define REALMS_KEPT 32
#define MAX_FORM_BYTES 4096
#define MAX_PARSES 64 /* of one answer, as more of it comes */
#define BEARER "Bearer "

/* Where a registry has sent its clients for their tokens. */
struct realm {
	struct destination registry, issuer;
	char *path;
};

struct token {
	struct digest digest; /* of the host and the text */
	char secret[GRANT_NAME_BYTES];
};

/* Both are rings. */
static struct realm realms[REALMS_KEPT];
static struct token tokens[TOKENS_KEPT];
static size_t realm_count, token_count;

static struct digest digest_for(const struct destination *host, const char *text)
{
	scoped_memory char *both = memory_printf("%s:%u %s", host->name, host->port, text);

	return digest_of(both, strlen(both));
}

static struct token *find(const struct destination *host, const char *text)
{
	struct digest digest = digest_for(host, text);

	for (size_t i = 0; i < MIN(token_count, TOKENS_KEPT); i++)
		if (digest_equals(&tokens[i].digest, &digest))
			return &tokens[i];
	return NULL;
}

static bool begins_with(const char *text, const char *start)
{
	return !strncasecmp(text, start, strlen(start));
}

const char *tokens_find(const struct destination *destination, const char *text)
{
	if (!token_count)
		return NULL;

	const struct token *token = find(destination, text);

	if (!token && (begins_with(text, BEARER) || begins_with(text, "token ")))
		token = find(destination, strchr(text, ' ') + 1);
	return token ? token->secret : NULL;
}

static bool share_a_secret(const struct destination *one, const struct destination *other)
{
	const struct gateway_grants *grants = &broker.settings.grants;

	for (uint32_t i = 0; i < grants->count; i++)
		if (policy_is_host_of(&grants->each[i], one) &&
		    policy_is_host_of(&grants->each[i], other))
			return true;
	return false;
}

static void remember(const struct token_watch *watch, const struct destination *host,
		     const char *text)
{
	if (!text || !*text || !share_a_secret(watch->issuer, host))
		return;

	struct token *token = find(host, text) ?: &tokens[token_count++ % TOKENS_KEPT];

	token->digest = digest_for(host, text);
	memcpy(token->secret, watch->secret, sizeof(token->secret));
}

/* Returns the path and the query of an https URL, to be freed, or NULL. */
static char *read_url(const char *url, size_t length, struct destination *host)
{
	scoped_memory char *text = memory_printf("%.*s", (int)length, url);
	struct http_url parts;

	*host = (struct destination){.protocol = PROTOCOL_TCP};
	if (length > UINT16_MAX || strncmp(text, "https://", strlen("https://")) != 0 ||
	    !http_url_split(text, &parts) || *parts.rest != '/' ||
	    !host_name_normalise(parts.host, parts.host_length, host->name))
		return NULL;
	host->port = parts.port ?: HTTPS_PORT;
	return memory_printf("%s", parts.rest);
}

static bool is_same_host(const struct destination *one, const struct destination *other)
{
	return !strcmp(one->name, other->name) && one->port == other->port;
}

static bool is_at(const struct realm *realm, const struct destination *issuer, const char *path)
{
	return realm->path && is_same_host(&realm->issuer, issuer) && !strcmp(realm->path, path);
}

static void note_challenge(const struct destination *registry, const char *challenge)
{
	const char *url = strcasestr(challenge, "realm=\"");
	struct realm realm = {.registry = *registry};

	if (!begins_with(challenge, BEARER) || !url)
		return;
	url = strchr(url, '"') + 1;
	realm.path = read_url(url, strcspn(url, "\"?"), &realm.issuer);
	for (size_t i = 0; realm.path && i < REALMS_KEPT; i++)
		if (is_at(&realms[i], &realm.issuer, realm.path) &&
		    is_same_host(&realms[i].registry, registry)) {
			free(realm.path);
			return;
		}
	if (!realm.path)
		return;
	free(realms[realm_count % REALMS_KEPT].path);
	realms[realm_count++ % REALMS_KEPT] = realm;
}

static bool is_realm(const struct destination *issuer, const char *path)
{
	for (size_t i = 0; i < REALMS_KEPT; i++)
		if (is_at(&realms[i], issuer, path))
			return true;
	return false;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcasecmp(text + strlen(text) - strlen(end), end);
}

static bool has_body_of_at_most(const struct fields *head, size_t bytes)
{
	const char *length = fields_get(head, "content-length");

	return length && strtoull(length, NULL, 10) <= bytes;
}

void tokens_watch(struct token_watch *watch, const struct destination *issuer,
		  const struct fields *head, bool has_body, const char *secret)
{
	const char *method = fields_get(head, ":method"), *target = fields_get(head, ":path");
	bool is_plain_post = !strcmp(method, "POST") && !strchr(target, '?');

	watch->issuer = issuer;
	watch->path = memory_printf("%.*s", (int)strcspn(target, "?"), target);
	(void)snprintf(watch->secret, sizeof(watch->secret), "%s", secret ?: "");
	if (is_plain_post && ends_with(target, "/objects/batch") &&
	    has_body_of_at_most(head, TOKENS_MAX_ANSWER_BYTES))
		watch->kind = TOKENS_OF_LFS;
	else if (!strcmp(method, "GET") && !has_body && is_realm(issuer, watch->path))
		watch->kind = TOKENS_OF_REGISTRY;
	else if (is_plain_post && secret &&
		 (!has_body || has_body_of_at_most(head, MAX_FORM_BYTES)) &&
		 (ends_with(target, "token") || ends_with(target, "tokens")))
		watch->kind = TOKENS_OF_ENDPOINT;
}

bool tokens_need_request_body(const struct token_watch *watch)
{
	return watch->kind == TOKENS_OF_LFS || watch->kind == TOKENS_OF_ENDPOINT;
}

/* Any other parameter could be a login of the zone's own, for which the token would then be. */
static bool is_harmless(const char *name, const char *value)
{
	static const char *const names[] = {"scope", "audience", "resource"};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (!strcmp(name, names[i]))
			return true;
	return !strcmp(name, "grant_type") && !strcmp(value, "client_credentials");
}

static bool is_harmless_form(const struct byte_queue *body)
{
	if (!body->length)
		return true;

	scoped_memory char *form = memory_zeroed(body->length + 1);

	memcpy(form, byte_queue_front(body), body->length);
	/* With a quote or a line's end, it could also be read as JSON or as multipart. */
	if (strcspn(form, "\"\r\n") != body->length)
		return false;
	for (char *rest = form, *name, *value; request_path_next_parameter(&rest, &name, &value);)
		if (!is_harmless(name, value))
			return false;
	return true;
}

/* A host that is no LFS server might repeat an action that the request has. Printing unescapes. */
static bool is_harmless_batch(const struct byte_queue *body)
{
	cJSON *batch =
		body->length ? cJSON_ParseWithLength(byte_queue_front(body), body->length) : NULL;
	scoped_memory char *text = cJSON_IsObject(batch) ? cJSON_PrintUnformatted(batch) : NULL;

	cJSON_Delete(batch);
	return text && !strstr(text, "\"href\"");
}

void tokens_see_request_body(struct token_watch *watch, const struct byte_queue *body)
{
	if (tokens_need_request_body(watch) &&
	    !(watch->kind == TOKENS_OF_LFS ? is_harmless_batch : is_harmless_form)(body))
		watch->kind = TOKENS_NONE;
}

void tokens_see_answer_head(struct token_watch *watch, const struct fields *head)
{
	const char *status = fields_get(head, ":status") ?: "";
	const char *type = fields_get(head, "content-type") ?: "";

	FIELDS_FOREACH(field, head)
		if (watch->issuer && !strcmp(status, "401") &&
		    !strcasecmp(field->name, "www-authenticate"))
			note_challenge(watch->issuer, field->value);
	if (*status != '2' || (watch->kind != TOKENS_OF_REGISTRY && !strcasestr(type, "json")))
		watch->kind = TOKENS_NONE;
}

static cJSON *member(const cJSON *object, const char *name)
{
	return cJSON_GetObjectItemCaseSensitive(object, name);
}

static void learn_from_action(const struct token_watch *watch, const cJSON *action)
{
	const char *url = cJSON_GetStringValue(member(action, "href")) ?: "";
	struct destination host;
	scoped_memory char *target = read_url(url, strlen(url), &host);
	const cJSON *header;

	if (!target)
		return;
	cJSON_ArrayForEach(header, member(action, "header"))
		remember(watch, &host, cJSON_GetStringValue(header));

	char *query = strchr(target, '?');

	for (char *rest = query ? query + 1 : NULL, *name, *value;
	     request_path_next_parameter(&rest, &name, &value);)
		if (credential_is_key_parameter(name, value, "authorization"))
			remember(watch, &host, value);
}

static void learn_from_batch(const struct token_watch *watch, const cJSON *answer)
{
	const cJSON *object, *action;

	cJSON_ArrayForEach(object, member(answer, "objects"))
		cJSON_ArrayForEach(action, member(object, "actions"))
			learn_from_action(watch, action);
}

static void learn_token(const struct token_watch *watch, const cJSON *token)
{
	const char *text = cJSON_GetStringValue(token);

	if (watch->kind == TOKENS_OF_ENDPOINT && text && !strstr(watch->path, text))
		remember(watch, watch->issuer, text);
	for (size_t i = 0; watch->kind == TOKENS_OF_REGISTRY && i < REALMS_KEPT; i++)
		if (is_at(&realms[i], watch->issuer, watch->path))
			remember(watch, &realms[i].registry, text);
}

static bool may_be_whole(const struct byte_queue *body)
{
	const char *text = byte_queue_front(body);
	size_t length = body->length;

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return length && text[length - 1] == '}';
}

void tokens_see_answer_body(struct token_watch *watch, const char *bytes, size_t length)
{
	if (watch->kind == TOKENS_NONE || !length)
		return;
	byte_queue_append(&watch->body, bytes, length);

	bool is_too_much = watch->body.length > TOKENS_MAX_ANSWER_BYTES;

	if (!is_too_much && !may_be_whole(&watch->body))
		return;

	cJSON *answer = is_too_much ? NULL
				    : cJSON_ParseWithLength(byte_queue_front(&watch->body),
							    watch->body.length);

	if (watch->kind == TOKENS_OF_LFS)
		learn_from_batch(watch, answer);
	learn_token(watch, member(answer, "token"));
	learn_token(watch, member(answer, "access_token"));
	if (answer || is_too_much || ++watch->attempts == MAX_PARSES) {
		watch->kind = TOKENS_NONE;
		byte_queue_clear(&watch->body);
	}
	cJSON_Delete(answer);
}

void tokens_end_watch(struct token_watch *watch)
{
	free(watch->path);
	byte_queue_clear(&watch->body);
	*watch = (struct token_watch){0};
}

void tokens_forget_all(void)
{
	for (size_t i = 0; i < REALMS_KEPT; i++) {
		free(realms[i].path);
		realms[i].path = NULL;
	}
	realm_count = token_count = 0;
}
