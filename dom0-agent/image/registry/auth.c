#include "image/registry/auth.h"

#include <ctype.h>
#include <string.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/registry/http.h"

#define SPACES " \t"
#define MAX_SCOPE_BYTES 4096

static char *take_key(const char **text)
{
	size_t length = strcspn(*text, SPACES ",=");
	char *key = memory_zeroed(length + 1);

	for (size_t i = 0; i < length; i++)
		key[i] = (char)tolower((unsigned char)*(*text)++);
	return key;
}

static char *take_value(const char **text)
{
	const char *at = *text + strspn(*text, SPACES);
	char *value = memory_zeroed(strlen(at) + 1), *end = value;
	bool is_quoted = *at == '"';

	for (at += is_quoted; *at && !strchr(is_quoted ? "\"" : SPACES ",", *at); at++) {
		at += is_quoted && *at == '\\' && at[1];
		*end++ = *at;
	}
	*text = at + (is_quoted && *at);
	return value;
}

cJSON *auth_parse_challenge(const char *header)
{
	cJSON *schemes = cJSON_CreateObject(), *parameters = NULL;

	while (*(header += strspn(header, SPACES ","))) {
		scoped_memory char *key = take_key(&header);

		header += strspn(header, SPACES);
		if (*header != '=') {
			parameters = json_ensure_object(schemes, key);
			continue;
		}
		header++;

		scoped_memory char *value = take_value(&header);

		if (parameters)
			json_set_string(parameters, key, value);
	}
	return schemes;
}

/* Returns NULL if there is no password. */
static char *make_basic(const cJSON *credentials)
{
	const char *user = json_string(credentials, "username", NULL);

	if (!user)
		return NULL;

	scoped_memory char *pair =
		memory_printf("%s:%s", user, json_string(credentials, "password", ""));
	scoped_memory char *encoded = base64_encode_text(pair);

	return memory_printf("Basic %s", encoded);
}

static void add_parameter(char **query, const char *name, const char *value)
{
	if (!value)
		return;

	scoped_memory char *before = *query;
	scoped_memory char *escaped = http_escape(value);

	*query = memory_printf("%s&%s=%s", before, name, escaped);
}

static char *make_query(const struct policy *policy, const cJSON *bearer, const char *repository,
			const char *identity_token)
{
	scoped_memory char *scope = repository ? memory_printf("repository:%s:pull%s", repository,
							       policy->is_for_push ? ",push" : "")
					       : NULL;
	scoped_memory char *named =
		memory_printf("%.*s", MAX_SCOPE_BYTES, json_string(bearer, "scope", ""));
	scoped_memory char *scopes = scope ? memory_printf("%s", scope) : NULL;
	char *query = memory_printf("client_id=alcove");

	add_parameter(&query, "service", json_string(bearer, "service", NULL));
	/* A mirror may know the repository by another name. OAuth 2's form has one list. */
	for (char *rest = named, *each; scope && (each = strsep(&rest, " "));) {
		scoped_memory char *before = scopes;

		scopes = *each && strcmp(each, scope) != 0 ? memory_printf("%s %s", before, each)
							   : memory_printf("%s", before);
	}
	for (char *rest = scopes, *each; (each = strsep(&rest, identity_token ? "" : " "));)
		add_parameter(&query, "scope", each);
	add_parameter(&query, "grant_type", identity_token ? "refresh_token" : NULL);
	add_parameter(&query, "refresh_token", identity_token);
	return query;
}

static char *read_token(const struct transfer *transfer, struct error *error)
{
	scoped_json cJSON *answer = cJSON_Parse(transfer->body);
	const char *token = json_string(answer, "token", "");

	if (!*token)
		token = json_string(answer, "access_token", "");
	if (transfer->status != HTTP_OK)
		http_report_status(transfer, "its token service", error);
	else if (!pattern_matches("^[!-~]+$", token))
		error_set(error, EPROTO, "its token service gave no usable token");
	else
		return memory_printf("Bearer %s", token);
	return NULL;
}

/* An identity token is traded by OAuth 2's POST. Anything else takes a GET. */
static char *fetch_token(const struct policy *policy, const cJSON *bearer, const cJSON *credentials,
			 const char *repository, struct error *error)
{
	const char *identity_token = json_string(credentials, "identity_token", NULL);
	const char *realm = json_string(bearer, "realm", "");
	scoped_memory char *query = make_query(policy, bearer, repository, identity_token);
	scoped_memory char *url =
		memory_printf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query);
	scoped_memory char *basic = identity_token ? NULL : make_basic(credentials);
	scoped_transfer struct transfer transfer = {
		.url = identity_token ? realm : url,
		.form = identity_token ? query : NULL,
		.authorization = basic,
		.fd = -1,
		.max_length = MIB,
	};

	return http_perform(policy, &transfer, error) ? NULL : read_token(&transfer, error);
}

char *auth_answer(const struct policy *policy, const char *server, const char *challenge,
		  const cJSON *credentials, const char *repository, struct error *error)
{
	scoped_json cJSON *schemes = auth_parse_challenge(challenge);

	if (json_get(schemes, "bearer"))
		return fetch_token(policy, json_get(schemes, "bearer"), credentials, repository,
				   error);
	if (!json_get(schemes, "basic")) {
		error_set(error, ENOTSUP, "%s takes neither Basic nor Bearer authentication",
			  server);
		return NULL;
	}

	char *basic = make_basic(credentials);

	if (!basic)
		error_set(error, EACCES, "%s wants a password", server);
	return basic;
}
