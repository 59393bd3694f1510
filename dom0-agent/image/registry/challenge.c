#include "image/registry/challenge.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define SPACES " \t"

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

cJSON *challenge_parse(const char *header)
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
