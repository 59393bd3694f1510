/*
 * alcove: the command line, a thin client of the agent. This finds the verb and prints --help. Bash
 * completion reads those texts too, so their layout is a contract.
 */
#include <alcove/init.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/guarded_stream.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/remote/address.h"
#include "cli/remote/ssh.h"
#include "cli/table.h"
#include "cli/verb.h"

#define OVERVIEW_EXAMPLES                                                                          \
	"alcove run --rm busybox uname -a\n"                                                       \
	"alcove run -d --name web -m 256m busybox httpd -f\n"                                      \
	"alcove exec -it web sh\n"

static void print_examples(FILE *stream, const char *lines)
{
	(void)fputs("\nExamples:\n", stream);
	for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
		(void)fprintf(stream, "  %.*s\n", (int)(end - lines), lines);
}

/* Lists the verbs of a group such as "image", or all of them for NULL. */
static void print_verbs(FILE *stream, const char *group)
{
	struct table table = {.columns = 2};

	(void)fputs(
		"Usage: alcove VERB [OPTIONS] [OPERANDS]\n\n"
		"Runs each container in a zone: a small virtual machine with its own kernel.\n\n"
		"Verbs:\n",
		stream);
	for (const struct verb *const *verbs = verb_tables; *verbs; verbs++) {
		for (const struct verb *verb = *verbs; verb->name; verb++) {
			if (group && strncmp(verb->name, group, strlen(group)) != 0)
				continue;
			table_add(&table, "  %s", verb->name);
			table_add(&table, "%s", verb->summary);
		}
	}
	table_finish(&table, stream);
	if (!group)
		print_examples(stream, OVERVIEW_EXAMPLES);
	(void)fputs("\n'alcove VERB --help' has the options of a verb.\n", stream);
}

static void print_options(const struct cli_option *option)
{
	struct table table = {.columns = 2};

	puts("\nOptions:");
	for (; option->name; option++) {
		char letter[] = {'-', option->letter, ',', '\0'};

		if (!option->key || !option->help)
			continue;
		table_add(&table, "  %3s --%s %s", option->letter ? letter : "", option->name,
			  option->value_name ? option->value_name : "");
		table_add(&table, "%s", option->help);
	}
	table_finish(&table, stdout);
}

static void print_verb(const struct verb *verb)
{
	printf("Usage: alcove %s%s%s%s\n\n%s.\n", verb->name, verb->options ? " [OPTIONS]" : "",
	       verb->operands ? " " : "", verb->operands ? verb->operands : "", verb->summary);
	if (verb->options)
		print_options(verb->options);
	print_examples(stdout, verb->examples);
}

static const struct cli_option no_options[] = {{0}};

/* Otherwise a socket could get the number of a closed stream, and be sent a workload's output. */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			exit(ALCOVE_CODE_FAILED);
}

static bool is_help(const char *word)
{
	return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static int check_operands(const struct verb *verb, const struct invocation *invocation,
			  struct error *error)
{
	if (invocation->operand_count < verb->min_operands)
		return error_set(error, EINVAL, "'alcove %s' needs %s", verb->name, verb->operands);
	if (invocation->operand_count > verb->max_operands)
		return error_set(error, EINVAL, "'alcove %s' did not expect '%s'", verb->name,
				 invocation->operands[verb->max_operands]);
	return 0;
}

/* Before the options are parsed, which uses the words up. */
static cJSON *copy_words(const struct verb *verb, char **words)
{
	scoped_memory char *name = memory_printf("%s", verb->name);
	cJSON *all = cJSON_CreateArray();

	for (char *rest = name; rest;)
		json_append_string(all, strsep(&rest, " "));
	while (*words)
		json_append_string(all, *words++);
	return all;
}

static int run_verb(const struct verb *verb, char **words)
{
	scoped_json cJSON *for_host =
		verb->runs_on_host && address_is_remote() ? copy_words(verb, words) : NULL;
	__attribute__((cleanup(invocation_release))) struct invocation invocation;
	struct error error;

	if (options_parse(words, verb->options ? verb->options : no_options, verb->takes_command,
			  &invocation, &error) ||
	    (!invocation.wants_help && check_operands(verb, &invocation, &error))) {
		verb_complain(&error);
		(void)fprintf(stderr, "See 'alcove %s --help'.\n", verb->name);
		return ALCOVE_CODE_FAILED;
	}
	if (invocation.wants_help) {
		print_verb(verb);
		return EXIT_SUCCESS;
	}

	int code = for_host ? ssh_delegate(for_host, &error) : verb->run(&invocation, &error);

	if (code >= 0)
		return code;
	verb_complain(&error);
	return verb->has_own_exit_code ? ALCOVE_CODE_FAILED : EXIT_FAILURE;
}

static int dispatch(char **words)
{
	bool wants_help = *words && is_help(*words);
	struct error error;

	words += wants_help;
	if (!*words || (verb_is_group(*words) && (!words[1] || is_help(words[1])))) {
		wants_help = wants_help || (*words && words[1]);
		/* Most verbs for zones need no such word before them. */
		print_verbs(wants_help ? stdout : stderr,
			    *words && strcmp(*words, "container") != 0 ? *words : NULL);
		return wants_help ? EXIT_SUCCESS : ALCOVE_CODE_FAILED;
	}

	const struct verb *verb = verb_find(&words, &error);

	if (!verb) {
		verb_complain(&error);
		return ALCOVE_CODE_FAILED;
	}
	return run_verb(verb, wants_help ? (char *[]){"--help", NULL} : words);
}

int main(int argc, char **argv)
{
	fill_standard_streams();
	guarded_stream_replace_standard();
	json_abort_without_memory();

	int code = dispatch(argv + (argc > 0));

	if (!fflush(stdout) && !ferror(stdout))
		return code;
	perror("alcove: cannot write the output");
	return code ? code : EXIT_FAILURE;
}
