/* The patterns of --hide, with git as the judge. */
#include <sys/stat.h>

#include "../agent/folder.h"
#include "../vmm/checks.h"
#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/hide.h"

#define ROUNDS 200

static const char *const names[] = {"a", "ab", ".b", "*"};
static const char *const parts[] = {"a",  "ab",	 ".b", "*",   "**",   "***",  "a*",
				    "?b", "*.b", "?",  "\\*", "[ab]", "[!a]", "[[:alpha:]]b"};
static unsigned int seed = 1;

static size_t pick(size_t count)
{
	return (size_t)rand_r(&seed) % count;
}

static char *make_pattern(void)
{
	const char *ends[] = {"", "", "", "/", " "};
	char middle[64] = "", *end = middle;

	for (size_t left = 1 + pick(3); left--;)
		end = stpcpy(stpcpy(end, parts[pick(ARRAY_LENGTH(parts))]), left ? "/" : "");
	return memory_printf("%s%s%s%s", pick(4) ? "" : "!", pick(4) ? "" : "/", middle,
			     ends[pick(ARRAY_LENGTH(ends))]);
}

static struct {
	char *each[256];
	size_t count;
} files;

/* NOLINTNEXTLINE(misc-no-recursion) */
static void make_tree(const char *prefix, int depth)
{
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		scoped_memory char *path = memory_printf("%s%s", prefix, names[i]);
		scoped_memory char *inner = memory_printf("%s/", path);

		if (depth && pick(3)) {
			assert_int_equal(mkdir(path, 0755), 0);
			make_tree(inner, depth - 1);
		} else {
			assert_int_equal(close(creat(path, 0644)), 0);
			files.each[files.count++] = memory_printf("%s", path);
		}
	}
}

/* A line for each, and a line end before the first. */
static void list_as_git_does(char *listing, size_t room)
{
	/* NOLINTNEXTLINE(cert-env33-c) */
	FILE *git = popen("git init -q && echo && git ls-files -oX patterns", "r");

	listing[fread(listing, 1, room - 1, git)] = '\0';
	assert_int_equal(pclose(git), 0);
}

TEST(random_patterns_hide_what_git_would_ignore)
{
	size_t hidden = 0;

	assert_false(chdir(folder));
	make_tree("", 3);
	for (int round = 0; round < ROUNDS; round++) {
		FILE *file = fopen("patterns", "w");
		struct hide_rules rules = {0};
		struct hide_place place;
		struct error error;
		char listing[8192];

		for (size_t left = 1 + pick(3); left--;) {
			scoped_memory char *pattern = make_pattern();

			assert_int_equal(hide_add(&rules, pattern, &error), 0);
			assert_true(fprintf(file, "%s\n", pattern) > 0);
		}
		assert_int_equal(fclose(file), 0);
		list_as_git_does(listing, sizeof(listing));
		for (char **path = files.each; path < files.each + files.count; path++) {
			scoped_memory char *line = memory_printf("\n%s\n", *path);

			if (hide_walk(&rules, &place, *path, 0) != !strstr(listing, line))
				fail_msg("git differs on %s in round %d", *path, round);
			hidden += place.is_hidden;
		}
		hide_free(&rules);
	}
	assert_in_range(hidden, files.count * ROUNDS / 10, files.count * ROUNDS * 9 / 10);
}

TEST(a_pattern_that_could_never_match_is_refused_with_its_position)
{
	static const struct {
		const char *pattern, *place;
	} cases[] = {{"", "position 1:"},	  {"!", "position 2:"},	    {"a//b", "position 3:"},
		     {"a/../b", "position 3:"},	  {"ab[c", "position 3:"},  {"a\\", "position 2:"},
		     {"[[:no:]]", "position 1:"}, {"#note", "position 1:"}, {"a\nb", "position 2:"},
		     {"  ", "position 1:"}};
	struct error error;

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(hide_check_pattern(cases[i].pattern, &error), -1);
		assert_contains(error.message, cases[i].place);
	}
}

TEST(a_pattern_as_people_type_it_hides_what_they_meant)
{
	static const char *const typed[] = {"./.env", ".env\r", ".env ", "/.env"};

	for (size_t i = 0; i < ARRAY_LENGTH(typed); i++) {
		struct hide_rules rules = {0};
		struct hide_place place;
		struct error error;

		assert_int_equal(hide_add(&rules, typed[i], &error), 0);
		assert_true(hide_walk(&rules, &place, ".env", 0));
		assert_false(hide_walk(&rules, &place, ".ENV", 0));
		assert_true(hide_walk(&rules, &place, ".ENV", HIDE_ANY_CASE));
		hide_free(&rules);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(random_patterns_hide_what_git_would_ignore),
		cmocka_unit_test(a_pattern_that_could_never_match_is_refused_with_its_position),
		cmocka_unit_test(a_pattern_as_people_type_it_hides_what_they_meant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
