/* The input is a line with a path, and then a pattern of --hide on each line. */
#include "policy/hide.h"

#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

/* The second matcher takes time by the power of the stars. */
#define MAX_STARS 4
#define MAX_PATH_BYTES 40

/* NOLINTBEGIN(misc-no-recursion): bounded by the path. It knows no sets. */
static bool matches(const char *pattern, const char *path, bool starts_name)
{
	if (starts_name && !strncmp(pattern, "***", 3))
		return matches(pattern + 1, path, true);
	if (starts_name && !strcmp(pattern, "**"))
		return true;
	if (starts_name && !strncmp(pattern, "**/", 3))
		return matches(pattern + 3, path, true) ||
		       (strchr(path, '/') && matches(pattern, strchr(path, '/') + 1, true));
	if (*pattern == '*')
		return matches(pattern + 1, path, false) ||
		       (*path && *path != '/' && matches(pattern, path + 1, false));
	if (!*pattern || !*path)
		return *pattern == *path;

	bool is_any = *pattern == '?' && *path != '/';

	pattern += *pattern == '\\';
	return (is_any || *pattern == *path) && matches(pattern + 1, path + 1, *path == '/');
}
/* NOLINTEND(misc-no-recursion) */

/* Returns what the pattern makes of the verdict so far. */
static bool judge(const char *given, const char *path, bool is_folder, bool is_hidden)
{
	scoped_memory char *pattern = memory_printf("%s", given + (*given == '!'));
	char *end = pattern + strlen(pattern);
	bool needs_folder = end[-1] == '/';

	end[-needs_folder] = '\0';

	const char *start = pattern + (*pattern == '/' ? 1 : strncmp(pattern, "./", 2) ? 0 : 2);
	const char *subject = strchr(pattern, '/') ? path : basename(path);

	return (is_folder || !needs_folder) && matches(start, subject, true) ? *given != '!'
									     : is_hidden;
}

static bool is_simple(const char *pattern)
{
	size_t stars = 0;

	for (const char *at = pattern; (at = strchr(at, '*')); at++)
		stars++;
	return stars <= MAX_STARS && !strchr(pattern, '[') &&
	       !strchr(" \r", pattern[strlen(pattern) - 1]);
}

static bool add(struct hide_rules *rules, const char *pattern)
{
	struct error error;

	if (!hide_add(rules, pattern, &error))
		return true;

	const char *place = strstr(error.message, "', at position ");

	/* Escapes can fill the message. */
	REQUIRE(place || rules->count == HIDE_MAX_PATTERNS || strlen(pattern) > MAX_PATH_BYTES);
	return false;
}

static void check_path(const struct hide_rules *rules, char *const *patterns, const char *path)
{
	bool is_judged = true, is_hidden = false;
	struct hide_place stepped, walked;

	for (size_t i = 0; i < rules->count; i++)
		is_judged &= patterns[i] && is_simple(patterns[i]);
	REQUIRE(!hide_walk(rules, &stepped, "", HIDE_FOLDER));
	for (const char *start = path, *end; *start && *start != '/'; start = end + !!*end) {
		end = strchrnul(start, '/');

		scoped_memory char *above = memory_printf("%.*s", (int)(end - path), path);
		unsigned int flags = *end ? HIDE_FOLDER : 0;
		bool was_hidden = stepped.is_hidden;

		REQUIRE(hide_step(rules, &stepped, basename(above), flags) >= was_hidden);
		hide_walk(rules, &walked, above, flags);
		REQUIRE(hide_is_same_place(rules, &stepped, &walked));
		for (size_t i = 0; is_judged && !was_hidden && i < rules->count; i++)
			is_hidden = judge(patterns[i], above, *end, is_hidden);
		REQUIRE(!is_judged || is_hidden == stepped.is_hidden);
	}
}

FUZZ(input)
{
	scoped_memory char *path = input_line(input);
	char *patterns[HIDE_MAX_PATTERNS] = {0};
	struct hide_rules rules = {0};

	while (input->length) {
		char *pattern = input_line(input);

		if (add(&rules, pattern))
			patterns[rules.count - 1] = pattern;
		else
			free(pattern);
	}
	path[strnlen(path, MAX_PATH_BYTES)] = '\0';
	check_path(&rules, patterns, path);
	for (size_t i = 0; i < rules.count; i++)
		free(patterns[i]);
	hide_free(&rules);
}
