#include "policy/hide.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <wctype.h>

#include "base/memory.h"
#include "base/scope.h"

/* One bit for each, and one for the end. */
#define MAX_PARTS 63

static const char any_folders[] = "**";

struct hide_pattern {
	bool is_negated, needs_folder;
	const char *parts[MAX_PARTS];
	size_t count;
	char text[];
};

static int refuse(const char *pattern, const char *at, const char *why, struct error *error)
{
	return error_set(error, EINVAL, "'%.200s', at position %td: %s", pattern, at - pattern + 1,
			 why);
}

/* Returns the last character of the set that starts there, or NULL. */
static const char *find_set_end(const char *start)
{
	const char *at = start + 1 + (start[1] == '!' || start[1] == '^');

	for (const char *first = at; *at && *at != '/'; at++) {
		const char *class_end = !strncmp(at, "[:", 2) ? strstr(at + 2, ":]") : NULL;
		scoped_memory char *class =
			class_end ? memory_printf("%.*s", (int)(class_end - at - 2), at + 2) : NULL;

		if (*at == ']' && at > first)
			return at;
		if (class && !wctype(class))
			return NULL;
		at = class ? class_end + 1 : at + (*at == '\\' && at[1]);
	}
	return NULL;
}

/* git would take each of these, and never match. Returns the length without trailing blanks. */
static int check_characters(const char *pattern, struct error *error)
{
	const char *end = pattern, *newline = strchr(pattern, '\n');

	if (newline)
		return refuse(pattern, newline, "give one --hide for each line", error);
	if (*pattern == '#')
		return refuse(pattern, pattern, "that starts a comment; write \\#", error);
	for (const char *at = pattern; *at; at++) {
		const char *start = at;

		if (*at == '\\' && (!*++at || *at == '/'))
			return refuse(pattern, start, "the backslash escapes nothing", error);
		if (*start == '[' && !(at = find_set_end(start)))
			return refuse(pattern, start,
				      "the [ has no ], or an unknown class; write \\[ for itself",
				      error);
		if (*start != ' ' && *start != '\r')
			end = at + 1;
	}
	return (int)(end - pattern);
}

static int split(struct hide_pattern *made, const char *given, struct error *error)
{
	char *rest = made->text + (made->is_negated = *made->text == '!');
	size_t length = strlen(rest);

	if ((made->needs_folder = length && rest[length - 1] == '/'))
		rest[length - 1] = '\0';
	if (!strchr(rest, '/'))
		made->parts[made->count++] = any_folders;
	rest += *rest == '/' ? 1 : !strncmp(rest, "./", 2) ? 2 : 0;
	for (const char *part; (part = strsep(&rest, "/"));) {
		const char *at = given + (part - made->text);

		if (!*part || !strcmp(part, ".") || !strcmp(part, ".."))
			return refuse(given, at, "a name is needed here", error);
		if (made->count >= MAX_PARTS - 1)
			return refuse(given, at, "it is too deep", error);
		/* git takes any longer run of stars for two. */
		made->parts[made->count++] =
			part[1] && !part[strspn(part, "*")] ? any_folders : part;
	}
	/* At the end it means all that is within, and not the folder itself. */
	if (made->parts[made->count - 1] == any_folders)
		made->parts[made->count++] = "*";
	return 0;
}

int hide_add(struct hide_rules *rules, const char *pattern, struct error *error)
{
	if (rules->count == HIDE_MAX_PATTERNS)
		return error_set(error, EINVAL, "there can be %d patterns", HIDE_MAX_PATTERNS);
	if (strnlen(pattern, PATH_MAX) == PATH_MAX)
		return refuse(pattern, pattern + PATH_MAX - 1, "it is too long", error);

	int length = check_characters(pattern, error);

	if (length < 0)
		return -1;

	struct hide_pattern *made = memory_zeroed(sizeof(*made) + (size_t)length + 1);

	memcpy(made->text, pattern, (size_t)length);
	if (split(made, pattern, error)) {
		free(made);
		return -1;
	}
	rules->each[rules->count++] = made;
	return 0;
}

int hide_check_pattern(const char *pattern, struct error *error)
{
	struct hide_rules rules = {0};
	int result = hide_add(&rules, pattern, error);

	hide_free(&rules);
	return result;
}

void hide_free(struct hide_rules *rules)
{
	while (rules->count)
		free(rules->each[--rules->count]);
}

/* Bit n says that the first n parts have matched. "**" may match nothing. */
static uint64_t skip_any_folders(const struct hide_pattern *pattern, uint64_t reached)
{
	for (size_t i = 0; i < pattern->count; i++)
		if ((reached >> i & 1) && pattern->parts[i] == any_folders)
			reached |= 2ULL << i;
	return reached;
}

static uint64_t advance(const struct hide_pattern *pattern, uint64_t reached, const char *name,
			int match_flags)
{
	uint64_t next = 0;

	for (size_t i = 0; i < pattern->count; i++) {
		if (!(reached >> i & 1))
			continue;
		if (pattern->parts[i] == any_folders)
			next |= 1ULL << i;
		else if (!fnmatch(pattern->parts[i], name, match_flags))
			next |= 2ULL << i;
	}
	return skip_any_folders(pattern, next);
}

bool hide_step(const struct hide_rules *rules, struct hide_place *place, const char *name,
	       unsigned int flags)
{
	if (place->is_hidden)
		return true;
	for (size_t i = 0; i < rules->count; i++) {
		const struct hide_pattern *pattern = rules->each[i];
		uint64_t whole = 1ULL << pattern->count;
		uint64_t next = advance(pattern, place->reached[i], name,
					flags & HIDE_ANY_CASE ? FNM_CASEFOLD : 0);

		if ((next & whole) && (!pattern->needs_folder || (flags & HIDE_FOLDER)))
			place->is_hidden = !pattern->is_negated;
		place->reached[i] = next & ~whole;
	}
	return place->is_hidden;
}

bool hide_walk(const struct hide_rules *rules, struct hide_place *place, const char *path,
	       unsigned int flags)
{
	scoped_memory char *copy = memory_printf("%s", path);

	place->is_hidden = false;
	for (size_t i = 0; i < rules->count; i++)
		place->reached[i] = skip_any_folders(rules->each[i], 1);
	for (char *rest = *copy ? copy : NULL, *name; (name = strsep(&rest, "/"));)
		hide_step(rules, place, name, flags | (rest ? HIDE_FOLDER : 0));
	return place->is_hidden;
}

bool hide_is_same_place(const struct hide_rules *rules, const struct hide_place *one,
			const struct hide_place *other)
{
	return one->is_hidden == other->is_hidden &&
	       !memcmp(one->reached, other->reached, rules->count * sizeof(*one->reached));
}
