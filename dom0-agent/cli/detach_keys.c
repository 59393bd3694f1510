#include "cli/detach_keys.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#define CONTROL_PREFIX "ctrl-"

/* Returns the key's byte, or -1. */
static int parse_key(const char *text, size_t length)
{
	if (length == 1)
		return (unsigned char)*text;
	if (length != strlen(CONTROL_PREFIX) + 1 ||
	    strncasecmp(text, CONTROL_PREFIX, length - 1) != 0)
		return -1;

	int letter = toupper((unsigned char)text[length - 1]);

	return letter >= '@' && letter <= '_' ? letter - '@' : -1;
}

int detach_keys_parse(const char *text, struct detach_keys *keys, struct error *error)
{
	*keys = (struct detach_keys){0};
	for (const char *rest = text; *rest;) {
		size_t length = strcspn(rest, ",");
		int key = parse_key(rest, length);

		if (key < 0 || keys->length == DETACH_KEYS_MAX)
			return error_set(
				error, EINVAL,
				"'%s' is not a list of up to %d keys like " DETACH_KEYS_DEFAULT,
				text, DETACH_KEYS_MAX);
		keys->sequence[keys->length++] = (char)key;
		rest += length + (rest[length] == ',');
	}
	return 0;
}

bool detach_keys_are_complete(const struct detach_keys *keys)
{
	return keys->length && keys->matched == keys->length;
}

size_t detach_keys_filter(struct detach_keys *keys, const char *input, size_t length, char *output)
{
	size_t count = 0;

	for (size_t i = 0; i < length && !detach_keys_are_complete(keys); i++) {
		if (keys->matched && input[i] != keys->sequence[keys->matched]) {
			memcpy(output + count, keys->sequence, keys->matched);
			count += keys->matched;
			keys->matched = 0;
		}
		if (keys->length && input[i] == keys->sequence[keys->matched])
			keys->matched++;
		else
			output[count++] = input[i];
	}
	return count;
}
