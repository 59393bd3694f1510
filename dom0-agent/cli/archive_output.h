/* Where an archive goes: to standard output, or to a file that appears only once it is whole. */
#ifndef ALCOVE_CLI_ARCHIVE_OUTPUT_H
#define ALCOVE_CLI_ARCHIVE_OUTPUT_H

#include "base/json.h"

typedef int archive_writer(int fd, const cJSON *params, struct error *error);

/*
 * The path "-" is standard output. The CLI opens it, so that nobody can have the agent write where
 * they themselves may not.
 */
int archive_output(const char *path, archive_writer *writer, const cJSON *params,
		   struct error *error);

#endif
