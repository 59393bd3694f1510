/* Command lines, through the real table of "alcove run". */
#include "../agent/check.h"

#include "cli/run_options.h"
#include "cli/values.h"
#include "cli/verb.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define scoped_invocation __attribute__((cleanup(invocation_release)))

static struct error error;

static void assert_config(char **words, const char *expected)
{
	scoped_invocation struct invocation invocation;

	if (options_parse(words, run_options, true, &invocation, &error))
		fail_msg("%s", error.message);
	values_merge_env(&invocation);
	assert_json(invocation.params, expected);
}

static void assert_bad(char **words, const char *fragment)
{
	scoped_invocation struct invocation invocation;

	assert_refused(options_parse(words, run_options, true, &invocation, &error), &error,
		       fragment);
}

static void every_spelling_of_a_value_is_the_same(void **state)
{
	char **lines[] = {WORDS("-e", "A=1"), WORDS("-eA=1"), WORDS("-e=A=1"),
			  WORDS("--env", "A=1"), WORDS("--env=A=1")};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++)
		assert_config(lines[i], "{'env':['A=1']}");
}

static void flags_combine_and_take_booleans(void **state)
{
	(void)state;
	assert_config(WORDS("-itm512m"),
		      "{'interactive':true,'tty':true,'memory_bytes':536870912}");
	assert_config(WORDS("-iu", "app"), "{'interactive':true,'user':'app'}");
	assert_config(WORDS("--rm", "--rm=false", "-t=1"), "{'auto_remove':false,'tty':true}");
	assert_bad(WORDS("--rm=maybe"), "neither true nor false");
}

static void the_command_keeps_its_own_options(void **state)
{
	scoped_invocation struct invocation invocation;
	char **words = WORDS("-i", "busybox", "ls", "-t", "--", "", "--help");

	(void)state;
	assert_int_equal(options_parse(words, run_options, true, &invocation, &error), 0);
	assert_json(invocation.params, "{'interactive':true}");
	assert_int_equal(invocation.operand_count, 6);
	assert_string_equal(invocation.operands[3], "--");
	assert_string_equal(invocation.operands[4], "");
	assert_false(invocation.wants_help);
}

static void other_verbs_take_options_after_operands(void **state)
{
	scoped_invocation struct invocation invocation;
	char **words = WORDS("web", "-a", "--", "-i");

	(void)state;
	assert_int_equal(options_parse(words, start_options, false, &invocation, &error), 0);
	assert_json(invocation.params, "{'attach':true}");
	assert_string_equal(invocation.operands[1], "-i");
	assert_null(invocation.operands[2]);
}

static void values_get_their_types(void **state)
{
	(void)state;
	assert_config(
		WORDS("--cpus", ".5", "--timeout=1m30s", "--disk", "1.5GiB", "--pids-limit", "-1"),
		"{'cpus':0.5,'timeout_ms':90000,'disk_bytes':1610612736,'pids_limit':-1}");
	assert_config(
		WORDS("--ulimit", "nofile=100:200", "--ulimit=core=unlimited"),
		"{'ulimits':{'nofile':{'soft':100,'hard':200},'core':{'soft':-1,'hard':-1}}}");
	assert_config(WORDS("-l", "a=b=c", "--label", "d"), "{'labels':{'a':'b=c','d':''}}");
	assert_config(WORDS("--restart", "on-failure:3"),
		      "{'restart':'on-failure','max_restarts':3}");
	assert_config(WORDS("--entrypoint="), "{'entrypoint':[]}");
	assert_config(WORDS("--entrypoint", "a b"), "{'entrypoint':['a b']}");
}

static void mistakes_name_the_option(void **state)
{
	(void)state;
	assert_bad(WORDS("--memroy", "1g"), "did you mean --memory?");
	assert_bad(WORDS("--mem", "1g"), "unknown option --mem");
	assert_bad(WORDS("-iZ"), "unknown option -Z");
	assert_bad(WORDS("--name"), "--name needs a value");
	assert_bad(WORDS("-m", "lots"), "--memory: 'lots' is not a size");
	assert_bad(WORDS("--ulimit", "nofile"), "NAME=SOFT[:HARD]");
	assert_bad(WORDS("-e", "=1"), "names no variable");
	assert_bad(WORDS("--env-file", "/nonexistent"), "cannot open /nonexistent");
	assert_bad(WORDS("--kernel", "/nonexistent"), "--kernel: /nonexistent");
}

static void options_of_missing_features_are_refused(void **state)
{
	(void)state;
	assert_bad(WORDS("--pid", "host"), "--pid is not supported: a zone has its own kernel");
	assert_bad(WORDS("-c", "512"), "use --cpus");
	assert_bad(WORDS("--platform", "linux/arm64"), "the platform is linux/amd64");
}

static void long_mounts_become_what_the_short_ones_do(void **state)
{
	(void)state;
	assert_config(WORDS("--mount", "type=bind,src=/usr/.,\"dst=/a,\"\"b\",ro"),
		      "{'mounts':[{'source':'/usr','target':'/a,\\'b','read_only':true}]}");
	assert_config(
		WORDS("--mount", "source=db,target=/db,readonly=false", "--mount=target=/x"),
		"{'mounts':[{'volume':'db','target':'/db','read_only':false},{'target':'/x'}]}");
	assert_config(WORDS("--mount", "type=tmpfs,dst=/t,tmpfs-size=1k,tmpfs-mode=700"),
		      "{'tmpfs':['/t:mode=700,size=1024']}");
	assert_bad(WORDS("--mount", "type=bind,src=/absent,dst=/a"), "/absent: No such file");
	assert_bad(WORDS("--mount", "dst=/a,volume-nocopy"),
		   "column 8: volume-nocopy is not supported");
	assert_bad(WORDS("--mount", "dst=/a,\"ro"), "column 8: a field that starts with a quote");
	assert_bad(WORDS("--mount", "dst=/a,tmpfs-size=1k"), "only type=tmpfs");
	assert_bad(WORDS("--mount", "type=tmpfs,dst=/a,\"tmpfs-mode=7,exec\""), "not an octal");
	assert_bad(WORDS("--mount", "src=db"), "needs target=/PATH");
}

static void health_options_make_one_check(void **state)
{
	(void)state;
	assert_config(WORDS("--health-cmd", "a b", "--health-timeout=2s", "--health-retries=1"),
		      "{'healthcheck':{'test':['CMD-SHELL','a b'],'timeout_ms':2000,'retries':1}}");
	assert_config(WORDS("--no-healthcheck"), "{'healthcheck':{'test':['NONE']}}");
	assert_config(WORDS("--no-healthcheck=false"), "{}");
	assert_bad(WORDS("--no-healthcheck", "--health-cmd=a"), "give either");
	assert_bad(WORDS("--health-retries=1", "--no-healthcheck"), "give either");
}

static void a_bare_variable_is_the_callers_own(void **state)
{
	(void)state;
	setenv("PASSED_ON", "yes", 1);
	assert_config(WORDS("-e", "PASSED_ON", "-e", "NEVER_SET"), "{'env':['PASSED_ON=yes']}");
}

static void env_files_read_alike_however_saved_and_lose_to_e(void **state)
{
	static const char *const texts[] = {
		"A=1 \n# note\n\n  B=x=#y\n",
		"A=1 \r\n# note\r\n\r\n  B=x=#y\r\n",
		"A=1 \r# note\r\r  B=x=#y\r",
		"\357\273\277A=1 \nB=x=#y",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		scoped_memory char *path = file_with(texts[i], strlen(texts[i]));

		assert_config(WORDS("-e", "A=2", "--env-file", path),
			      "{'env':['A=1 ','B=x=#y','A=2']}");
	}
}

static void bad_env_files_name_the_cause(void **state)
{
	static const char blank[] = "A=1\r\nexport B=2\r\n", wide[] = "\377\376A\0=\0";
	scoped_memory char *blank_path = file_with(blank, sizeof(blank) - 1);
	scoped_memory char *wide_path = file_with(wide, sizeof(wide) - 1);

	(void)state;
	assert_bad(WORDS("--env-file", blank_path), "line 2: the name 'export B'");
	assert_bad(WORDS("--env-file", wide_path), "save it as UTF-8");
	assert_bad(WORDS("--env-file", "/dev/zero"), "longer than");
}

static void assert_no_verb(char **words, const char *fragment)
{
	assert_refused(verb_find(&words, &error) ? 0 : -1, &error, fragment);
}

static void verbs_are_found_or_suggested(void **state)
{
	char **words = WORDS("image", "list", "--json");

	(void)state;
	assert_string_equal(verb_find(&words, &error)->name, "image ls");
	assert_string_equal(*words, "--json");
	assert_no_verb(WORDS("rnu"), "did you mean 'run'?");
	assert_no_verb(WORDS("image", "laod"), "did you mean 'image load'?");
	assert_no_verb(WORDS("frobnicate"), "'alcove --help' lists them");
	words = WORDS("audit", "verify", "file");
	assert_string_equal(verb_find(&words, &error)->name, "audit verify");
	words = WORDS("audit", "--json");
	assert_string_equal(verb_find(&words, &error)->name, "audit");
	assert_string_equal(*words, "--json");
}

static void security_options_take_dockers_spellings(void **state)
{
	scoped_memory char *path = file_with("\xef\xbb\xbf{\"a\":1}\r\n", 12);
	scoped_memory char *profile = memory_printf("seccomp=%s", path);

	(void)state;
	assert_config(WORDS("--security-opt", profile, "--security-opt=seccomp:unconfined"),
		      "{'seccomp':'unconfined'}");
	assert_config(WORDS("--security-opt=seccomp=builtin", "--security-opt", profile),
		      "{'seccomp_profile':{'a':1}}");
	assert_config(WORDS("--security-opt", "no-new-privileges"), "{'no_new_privileges':true}");
	assert_config(WORDS("--security-opt=no-new-privileges:true"), "{'no_new_privileges':true}");
	assert_config(WORDS("--security-opt=no-new-privileges=0"), "{'no_new_privileges':false}");
	assert_bad(WORDS("--security-opt", "no-new-privileges=on"), "neither true nor false");
	assert_bad(WORDS("--security-opt", "seccomp=unconfind"), "takes unconfined, builtin or");
	assert_bad(WORDS("--security-opt", "seccomp"), "'seccomp' is not seccomp=unconfined");
	assert_config(WORDS("--security-opt", "apparmor=unconfined"), "{}");
	assert_bad(WORDS("--security-opt", "apparmor=strict"), "has no SELinux or AppArmor");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_a_value_is_the_same),
		cmocka_unit_test(flags_combine_and_take_booleans),
		cmocka_unit_test(the_command_keeps_its_own_options),
		cmocka_unit_test(other_verbs_take_options_after_operands),
		cmocka_unit_test(values_get_their_types),
		cmocka_unit_test(security_options_take_dockers_spellings),
		cmocka_unit_test(mistakes_name_the_option),
		cmocka_unit_test(options_of_missing_features_are_refused),
		cmocka_unit_test(long_mounts_become_what_the_short_ones_do),
		cmocka_unit_test(health_options_make_one_check),
		cmocka_unit_test(a_bare_variable_is_the_callers_own),
		cmocka_unit_test(env_files_read_alike_however_saved_and_lose_to_e),
		cmocka_unit_test(bad_env_files_name_the_cause),
		cmocka_unit_test(verbs_are_found_or_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
