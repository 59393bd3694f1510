/* The input is a line with a request's path, and a line with a rule's pattern. */
#include <ctype.h>

#include "base/scope.h"
#include "fuzz.h"
#include "policy/request_path.h"
#include "policy/rule.h"

static bool decode_escapes(char *text)
{
	char *out = text, *in = text;

	for (; *in; in++) {
		bool is_escape = *in == '%' && isxdigit((unsigned char)in[1]) &&
				 isxdigit((unsigned char)in[2]);

		*out++ = is_escape ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : *in;
		in += is_escape ? 2 : 0;
	}
	*out = '\0';
	return out != in;
}

/* As a server would that decodes as often as it can, and takes "\" for "/" and ";" for an end. */
static bool can_climb(const char *path)
{
	scoped_memory char *text = strdup(path);

	while (decode_escapes(text))
		continue;
	for (char *rest = text, *segment; (segment = strsep(&rest, "/\\"));)
		if (!strcmp(strsep(&segment, ";"), ".."))
			return true;
	return false;
}

static bool normalise(char *path)
{
	size_t length = strlen(path);

	if (!request_path_normalise(path))
		return false;
	REQUIRE(*path == '/' && strlen(path) <= length && !can_climb(path));
	for (const char *at = path; *at; at++)
		REQUIRE(isgraph((unsigned char)*at) && *at != '?' && *at != '#');

	scoped_memory char *again = strdup(path);

	REQUIRE(request_path_normalise(again) && !strcmp(again, path));
	return true;
}

static bool ends_segment(const char *path)
{
	return strchr("/\\", *path) || !strncmp(path, "%2F", 3) || !strncmp(path, "%5C", 3);
}

/* Tries every way at once: reached[i] says that the pattern so far can stand for i characters. */
static bool matches_slowly(const char *pattern, const char *path)
{
	size_t length = strlen(path);
	scoped_memory bool *reached = calloc(length + 1, sizeof(bool));

	reached[0] = true;
	for (; *pattern; pattern++) {
		if (*pattern == '*') {
			for (size_t i = 0; i < length; i++)
				reached[i + 1] |=
					reached[i] && (!pattern[1] || !ends_segment(path + i));
			continue;
		}
		for (size_t i = length; i > 0; i--)
			reached[i] = reached[i - 1] && path[i - 1] == *pattern;
		reached[0] = false;
	}
	return reached[length];
}

FUZZ(input)
{
	scoped_memory char *path = input_line(input);
	scoped_memory char *pattern = input_line(input);

	if (normalise(path) && strlen(pattern) < RULE_PATH_BYTES && normalise(pattern))
		REQUIRE(request_path_matches(pattern, path) == matches_slowly(pattern, path));
}
