/* Runs a program of the host to its end. */
#ifndef ALCOVE_OCI_PROGRAM_H
#define ALCOVE_OCI_PROGRAM_H

#include "base/json.h"

/*
 * command is shaped like a hook: "path", and maybe "args", "env" and "timeout". A failure's message
 * has what the program wrote.
 */
int program_run(const cJSON *command, const char *input, struct error *error);

#endif
