#include "policy/request_path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

/* More layers of escapes than any chain of servers undoes. */
#define MAX_DECODINGS 4

/* -1 if no escape begins here. */
static int read_escape(const char *text)
{
	if (text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return -1;
	return (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
}

static bool normalise_escapes(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++) {
		int escaped = read_escape(in);

		if (!isgraph((unsigned char)*in) || *in == '?' || *in == '#' ||
		    (*in == '%' && escaped <= 0))
			return false;
		if (*in != '%') {
			*out++ = *in;
		} else if (isalnum(escaped) || strchr("-._~", escaped)) {
			*out++ = (char)escaped;
			in += 2;
		} else {
			*out++ = '%';
			*out++ = (char)toupper(*++in);
			*out++ = (char)toupper(*++in);
		}
	}
	*out = '\0';
	return true;
}

static void remove_dot_segments(char *path)
{
	char *out = path;

	for (const char *in = path, *end; *in; in = end) {
		end = strchrnul(in + 1, '/');

		size_t length = (size_t)(end - in);

		if (length == 1 || length > 3 || strspn(in + 1, ".") != length - 1) {
			out = (char *)memmove(out, in, length) + length;
			continue;
		}
		if (length == 3)
			out = memrchr(path, '/', (size_t)(out - path)) ?: path;
		if (!*end)
			*out++ = '/';
	}
	*out = '\0';
}

/* A NUL becomes a separator, since some servers would end the path there. */
static bool decode_once(char *text)
{
	char *out = text, *in = text;

	while (*in) {
		int escaped = read_escape(in);

		*out++ = (char)(escaped < 0 ? *in : escaped ?: '/');
		in += escaped < 0 ? 1 : 3;
	}
	*out = '\0';
	return out != in;
}

static bool hides_a_parent(const char *path)
{
	scoped_memory char *decoded = memory_printf("%s", path);

	for (int i = 0; decode_once(decoded); i++)
		if (i == MAX_DECODINGS)
			return true;
	for (const char *dots = decoded; (dots = strstr(dots, "..")); dots++)
		if (strchr("/\\", dots[-1]) && (dots[2] <= ' ' || strchr("/\\;?#", dots[2])))
			return true;
	return false;
}

bool request_path_normalise(char *path)
{
	if (*path != '/' || !normalise_escapes(path))
		return false;
	remove_dot_segments(path);
	return !hides_a_parent(path);
}

static bool is_separator(const char *path)
{
	return !*path || *path == '/' || *path == '\\' || !strncmp(path, "%2F", 3) ||
	       !strncmp(path, "%5C", 3);
}

/* Only the latest star is ever widened, so no path makes this take exponential time. */
bool request_path_matches(const char *pattern, const char *path)
{
	const char *after_star = NULL, *star_end = NULL;

	while (*pattern || *path) {
		if (*pattern == '*' && !pattern[1])
			return true;
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = path;
		} else if (*pattern == *path) {
			pattern++;
			path++;
		} else if (after_star && !is_separator(star_end)) {
			pattern = after_star;
			path = ++star_end;
		} else {
			return false;
		}
	}
	return true;
}

static void decode_fully(char *text)
{
	for (int i = 0; i < MAX_DECODINGS && decode_once(text); i++)
		continue;
}

bool request_path_next_parameter(char **query, char **name, char **value)
{
	char *rest = strsep(query, "&;");

	if (!rest)
		return false;
	*name = strsep(&rest, "=");
	*value = rest ?: *name + strlen(*name);
	decode_fully(*name);
	decode_fully(*value);
	return true;
}
