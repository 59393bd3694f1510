/* Messages, as engines read them from runc: on stderr, and in the file that --log names. */
#ifndef ALCOVE_OCI_LOG_H
#define ALCOVE_OCI_LOG_H

#include <stdbool.h>

/* path may be NULL. */
void log_open(const char *path, bool is_json);

/* level is "error" or "warning". */
void log_message(const char *level, const char *text);

#endif
