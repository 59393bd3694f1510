/* The texts of --help. Bash completion reads them too, so their layout is a contract. */
#ifndef ALCOVE_CLI_HELP_H
#define ALCOVE_CLI_HELP_H

#include <stdio.h>

#include "cli/verb.h"

/* Lists the verbs of a group such as "image", or all of them for NULL. */
void help_print_verbs(FILE *stream, const char *group);

void help_print_verb(const struct verb *verb);

#endif
