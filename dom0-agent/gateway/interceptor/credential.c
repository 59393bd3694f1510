#include "gateway/interceptor/credential.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"

#define BASIC "Basic "
#define SMALL_LETTERS "abcdefghijklmnopqrstuvwxyz"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define ALPHANUMERICS SMALL_LETTERS CAPITALS DIGITS
#define LETTERS SMALL_LETTERS CAPITALS "-_"

/* "DeepL-Auth-Key" and "x-oauth-basic" fit, and no key worth the name does. */
#define MAX_WORD_LENGTH 15
#define MIN_KEY_LENGTH (MAX_WORD_LENGTH + 1)

/* Each only ever carries a key, so no service takes it for data to keep or to show. */
static const char *const usual_headers[] = {
	"authorization",  /* OpenAI, GitHub, npm, PyPI, git, and the clouds' OAuth tokens */
	"x-api-key",	  /* Anthropic, and Amazon's API Gateway */
	"x-goog-api-key", /* Google */
	"api-key",	  /* Azure's OpenAI and Search; then its other services */
	"ocp-apim-subscription-key",
	"subscription-key",
	"x-functions-key",
	"aeg-sas-key",
	"private-token", /* GitLab */
	"job-token",
	"deploy-token",
	"x-auth-token", /* OpenStack */
	"x-auth-key",	/* Cloudflare */
	"x-vault-token",
	"x-nuget-apikey",
	"x-jfrog-art-api",
	"xi-api-key",		/* ElevenLabs */
	"x-subscription-token", /* Brave Search */
	"dd-api-key",		/* Datadog */
	"dd-application-key",
	"circle-token",
	"x-access-token",
	"apikey",
};

/* NULL unless the scheme is Basic (RFC 7617). */
static char *decode_basic(const char *text)
{
	return strncasecmp(text, BASIC, strlen(BASIC)) ? NULL
						       : base64_decode_text(text + strlen(BASIC));
}

static const char *skip_word(const char *text, char end)
{
	size_t length = strspn(text, LETTERS);

	return length && length <= MAX_WORD_LENGTH && text[length] == end ? text + length + 1
									  : text;
}

static bool stands_alone(const char *text, const char *start, const char *end)
{
	text = skip_word(skip_word(text, ' '), '=');
	return *text == '"' ? start == text + 1 && !strcmp(end, "\"") : start == text && !*end;
}

static bool is_user_or_password(const char *pair, const char *start, const char *end)
{
	if (start == pair)
		return !*end || (*end == ':' && strlen(end + 1) <= MAX_WORD_LENGTH);
	return !*end && strchr(pair, ':') == start - 1;
}

enum credential_match credential_match(const char *text, const char *placeholder)
{
	scoped_memory char *pair = strstr(text, placeholder) ? NULL : decode_basic(text);
	const char *start = strstr(pair ?: text, placeholder);

	if (!start)
		return CREDENTIAL_OTHER;
	return (pair ? is_user_or_password : stands_alone)(pair ?: text, start,
							   start + strlen(placeholder))
		       ? CREDENTIAL_PLAIN
		       : CREDENTIAL_MIXED;
}

static char *replace(const char *text, const struct grant *grant)
{
	const char *start = strstr(text, grant->placeholder);

	return memory_printf("%.*s%s%s", (int)(start - text), text, grant->value,
			     start + strlen(grant->placeholder));
}

char *credential_fill(const char *text, const struct grant *grant, struct scrubber *scrubber)
{
	if (strstr(text, grant->placeholder))
		return replace(text, grant);

	scoped_memory char *pair = decode_basic(text);
	scoped_memory char *filled = replace(pair, grant);
	scoped_memory char *encoded = base64_encode_text(filled);

	scrubber_add_text(scrubber, encoded, text + strlen(BASIC));
	return memory_printf(BASIC "%s", encoded);
}

bool credential_is_usual_header(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(usual_headers); i++)
		if (!strcasecmp(name, usual_headers[i]))
			return true;
	return false;
}

/* Servers are lenient: "api_key", "apiKey", "api.key" and "$api-key[]" may all be one name. */
static bool is_spelling_of(const char *name, const char *known)
{
	for (;; name++, known++) {
		name += strcspn(name, ALPHANUMERICS "[");
		known += strcspn(known, ALPHANUMERICS);
		if (!*known)
			return !*name || *name == '[';
		if (tolower((unsigned char)*name) != tolower((unsigned char)*known))
			return false;
	}
}

static bool is_among(const char *name, const char *const *known, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_spelling_of(name, known[i]))
			return true;
	return false;
}

/* A long run of a key's characters, and not just of words in one case. */
static bool looks_like_key(const char *value)
{
	for (size_t length; *value; value += length ?: 1) {
		length = strspn(value, LETTERS DIGITS);
		if (length >= MIN_KEY_LENGTH &&
		    (strcspn(value, DIGITS) < length ||
		     (strcspn(value, SMALL_LETTERS) < length && strcspn(value, CAPITALS) < length)))
			return true;
	}
	return false;
}

bool credential_is_key_parameter(const char *name, const char *value, const char *header)
{
	static const char *const certain[] = {"access_token", "oauth_token",   "bearer_token",
					      "auth_token",   "api_token",     "auth_key",
					      "access_key",   "client_secret", "subscription-key"};
	/* These also name things to look up, and pages. */
	static const char *const doubtful[] = {"key", "token", "auth", "appid"};

	if (is_among(name, doubtful, ARRAY_LENGTH(doubtful)))
		return looks_like_key(value);
	return (*header && is_spelling_of(name, header)) ||
	       is_among(name, certain, ARRAY_LENGTH(certain)) ||
	       is_among(name, usual_headers, ARRAY_LENGTH(usual_headers));
}
