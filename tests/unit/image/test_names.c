/* The small parsers: references, paths, challenges, hosts and base64. */
#include "../agent/check.h"

#include "base/encoding.h"
#include "image/reference.h"
#include "image/registry/auth.h"
#include "image/registry/policy.h"
#include "image/unpacker.h"

#define EMPTY_DIGEST "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static void references_are_read_as_docker_reads_them(void **state)
{
	static const struct {
		const char *text, *registry, *repository, *shortest;
	} cases[] = {
		{"debian", "docker.io", "library/debian", "debian:latest"},
		{"index.docker.io/library/debian:12", "docker.io", "library/debian", "debian:12"},
		{"team/a__b.c--d:V_1.0", "docker.io", "team/a__b.c--d", "team/a__b.c--d:V_1.0"},
		{"library/a/b", "docker.io", "library/a/b", "library/a/b:latest"},
		{"docker.io/a.b/c", "docker.io", "a.b/c", "docker.io/a.b/c:latest"},
		{"localhost:5000", "docker.io", "library/localhost", "localhost:5000"},
		{"localhost/app", "localhost", "app", "localhost/app:latest"},
		{"local/app", "docker.io", "local/app", "local/app:latest"},
		{"Host.Test:5000/app", "host.test:5000", "app", "host.test:5000/app:latest"},
		{"[::1]:5000/a/b:1", "[::1]:5000", "a/b", "[::1]:5000/a/b:1"},
		{"app:1@" EMPTY_DIGEST, "docker.io", "library/app", "app@" EMPTY_DIGEST},
	};
	struct reference reference;
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(reference_parse(cases[i].text, &reference, &error), 0);
		assert_string_equal(reference.registry, cases[i].registry);
		assert_string_equal(reference.repository, cases[i].repository);
		assert_string_equal(reference_format(&reference).text, cases[i].shortest);
	}
}

static void bad_references_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{"", "lower-case"},	     {"App", "lower-case"},
		{"a//b", "lower-case"},	     {"host.test/../b", "lower-case"},
		{"a?b", "lower-case"},	     {"a\nb", "lower-case"},
		{"app:", "a tag"},	     {"app:-1", "a tag"},
		{"app@md5:00", "sha256"},    {"https://host.test/app", "scheme"},
		{"host.test:x/app", "HOST"}, {"-host.test/app", "HOST"},
	};
	scoped_memory char *long_name = memory_printf("%0256d", 0);
	scoped_memory char *long_tag = memory_printf("app:%0129d", 0);
	struct reference reference;
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(reference_parse(cases[i][0], &reference, &error), &error,
			       cases[i][1]);
	assert_refused(reference_parse(long_name, &reference, &error), &error, "longer than 255");
	assert_refused(reference_parse(long_tag, &reference, &error), &error, "1 to 128");
	assert_string_equal(digest_of("", 0).text, EMPTY_DIGEST);
}

static void paths_are_cleaned_or_found_to_climb(void **state)
{
	static const char *const cases[][2] = {
		{"", ""},
		{"./", ""},
		{"/a//b/", "a/b"},
		{"a/./b/../c", "a/c"},
		{"a/..", ""},
		{".../..a", ".../..a"},
		{"..", NULL},
		{"/../a", NULL},
		{"a/../../a", NULL},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_memory char *path = memory_printf("%s", cases[i][0]);

		assert_int_equal(unpacker_clean_path(path), cases[i][1] != NULL);
		if (cases[i][1])
			assert_string_equal(path, cases[i][1]);
	}
}

static void challenges(void **state)
{
	static const char *const cases[][2] = {
		{"Bearer realm=\"r?a=b\",scope=\"pull,push\"",
		 "{'bearer':{'realm':'r?a=b','scope':'pull,push'}}"},
		{"Negotiate, BASIC Realm = x , Bearer realm=\"a\\\\b\"",
		 "{'negotiate':{},'basic':{'realm':'x'},'bearer':{'realm':'a\\\\b'}}"},
		{"=x, a=b, Bearer realm=\"open\\", "{'bearer':{'realm':'open\\\\'}}"},
		{"", "{}"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_json cJSON *schemes = auth_parse_challenge(cases[i][0]);

		assert_json(schemes, cases[i][1]);
	}
}

static void only_loopback_passes_for_loopback(void **state)
{
	(void)state;
	for (const char *const *host = (const char *[]){"localhost", "127.0.0.1:5000",
							"127.255.1.2", "[::1]:80", NULL};
	     *host; host++)
		assert_true(policy_is_loopback(*host));
	for (const char *const *host = (const char *[]){"localhost.test", "127.0.0.1.test",
							"127.0.0.256", "1127.0.0.1", "[::2]", NULL};
	     *host; host++)
		assert_false(policy_is_loopback(*host));
}

static void settings_choose_the_host(void **state)
{
	static const char text[] =
		"{\"registries\": {\"*\": {\"blocked\": true}, \"docker.io\": {},"
		"\"a.test\": {\"mirror\": \"M.test\"}, \"m.test\": {\"proxy\": \"p\"}}}";
	static const char *const cases[][2] = {{"docker.io", "registry-1.docker.io"},
					       {"localhost", "localhost"},
					       {"a.test", "m.test"}};
	scoped_memory char *path = file_with(text, strlen(text));
	struct policy policy;
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(policy_load(&policy, path, cases[i][0], REGISTRY_PULL, &error), 0);
		assert_string_equal(policy.host, cases[i][1]);
		assert_int_equal(policy.proxy != NULL, !strcmp(policy.host, "m.test"));
		policy_release(&policy);
	}
	assert_refused(policy_load(&policy, path, "b.test", REGISTRY_PULL, &error), &error,
		       "b.test is blocked");
	policy_release(&policy);
}

static void base64_both_ways(void **state)
{
	static const char *const cases[][2] = {{"", ""},
					       {"f", "Zg=="},
					       {"fo", "Zm8="},
					       {"foobar", "Zm9vYmFy"},
					       {"\xff\xfe", "//4="}};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_memory char *encoded = base64_encode_text(cases[i][0]);
		scoped_memory char *decoded = base64_decode_text(cases[i][1]);

		assert_string_equal(encoded, cases[i][1]);
		assert_string_equal(decoded, cases[i][0]);
	}
	assert_null(base64_decode_text("Zg=x"));
	assert_null(base64_decode_text("Zm9vY"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(references_are_read_as_docker_reads_them),
		cmocka_unit_test(bad_references_are_refused),
		cmocka_unit_test(paths_are_cleaned_or_found_to_climb),
		cmocka_unit_test(challenges),
		cmocka_unit_test(only_loopback_passes_for_loopback),
		cmocka_unit_test(settings_choose_the_host),
		cmocka_unit_test(base64_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
