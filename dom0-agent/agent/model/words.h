/*
 * Checks on the single strings that configs, settings and requests hold, in the form that a row of
 * a table takes (base/schema.h). Each message shows what was typed, and what was meant.
 */
#ifndef ALCOVE_AGENT_MODEL_WORDS_H
#define ALCOVE_AGENT_MODEL_WORDS_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define WORDS_MAX_NAME_LENGTH 128
#define WORDS_MAX_AUDIENCES 16
#define WORDS_MAX_AUDIENCE_BYTES 2048 /* in all */

int words_check_name(const char *name, struct error *error);
int words_check_dns_name(const char *name, struct error *error);
int words_check_hostname(const char *name, struct error *error);
int words_check_secret_name(const char *name, struct error *error);
int words_check_image(const char *name, struct error *error);
int words_check_variable(const char *variable, struct error *error);
int words_check_workdir(const char *path, struct error *error);
int words_check_absolute(const char *path, struct error *error);
int words_check_sysctl(const char *name, struct error *error);
int words_check_capability(const char *name, struct error *error);
int words_check_rlimit(const char *name, struct error *error);
int words_check_hosts_entry(const char *entry, struct error *error);
int words_check_audience(const char *text, struct error *error);
int words_parse_signal(const char *name, uint64_t *signal, struct error *error);

/* The text must match the pattern, which the advice puts into words. */
int words_check_pattern(const char *text, size_t max_length, const char *pattern,
			const char *advice, struct error *error);

/* Whether that many audiences, of that many bytes with their NULs, fit in a token. */
int words_check_audience_room(size_t count, size_t bytes, struct error *error);

/* Turns "NAME:ADDRESS" or "NAME=ADDRESS" into a line for /etc/hosts, to be freed, or NULL. */
char *words_hosts_line(const char *entry, struct error *error);

#endif
