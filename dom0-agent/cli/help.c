#include "cli/help.h"

#include <string.h>

#include "cli/table.h"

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

void help_print_verbs(FILE *stream, const char *group)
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

void help_print_verb(const struct verb *verb)
{
	printf("Usage: alcove %s%s%s%s\n\n%s.\n", verb->name, verb->options ? " [OPTIONS]" : "",
	       verb->operands ? " " : "", verb->operands ? verb->operands : "", verb->summary);
	if (verb->options)
		print_options(verb->options);
	print_examples(stdout, verb->examples);
}
