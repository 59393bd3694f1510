/* Writes the command's manual page from its own verbs. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/verb.h"
#include "protocol/api.h"

static void put_roff(const char *text)
{
	for (const char *at = text; *at; at++) {
		if ((at == text || at[-1] == '\n') && *at == '.')
			printf("\\&");
		if (*at == '-' || *at == '\\')
			printf("\\%c", *at == '-' ? '-' : 'e');
		else if (*at == '\'')
			printf("\\(aq");
		else
			putchar(*at);
	}
}

static void put_option(const struct cli_option *option)
{
	printf(".TP\n\\fB");
	if (option->letter)
		printf("\\-%c, ", option->letter);
	put_roff("--");
	put_roff(option->name);
	printf("\\fR%s", option->value_name ? " " : "");
	put_roff(option->value_name ?: "");
	putchar('\n');
	put_roff(option->help);
	putchar('\n');
}

static void put_section(const struct verb *verb)
{
	printf(".SS alcove %s%s ", verb->name, verb->options ? " [OPTIONS]" : "");
	put_roff(verb->operands ?: "");
	putchar('\n');
	put_roff(verb->summary);
	puts(".");
	for (const struct cli_option *option = verb->options; option && option->name; option++)
		if (option->key && option->help)
			put_option(option);
	puts(".PP\n.EX");
	put_roff(verb->examples);
	puts(".EE");
}

int main(void)
{
	puts(".TH ALCOVE 1 \"\" \"Alcove " ALCOVE_VERSION "\"\n"
	     ".SH NAME\nalcove \\- run each container on a kernel of its own\n"
	     ".SH SYNOPSIS\n.B alcove\nVERB [OPTIONS] [OPERANDS]\n"
	     ".SH VERBS");
	for (const struct verb *const *table = verb_tables; *table; table++)
		for (const struct verb *verb = *table; verb->name; verb++)
			put_section(verb);
	puts(".SH SEE ALSO\n.BR alcove\\-agent (8),\n.BR alcove\\-boot (8)");
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
