/* Confinement for processes that handle what a zone or an image supplies. */
#ifndef ALCOVE_BASE_JAIL_H
#define ALCOVE_BASE_JAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Allows a system call. With a mask, only if (the argument & mask) == value. */
struct jail_rule {
	int call; /* SYS_* */
	unsigned int argument;
	uint64_t mask;
	uint64_t value;
	uint32_t next_value; /* if not 0, what the argument after that one must be */
	int refusal;	     /* if not 0, the call fails with this errno instead */
};

struct jail {
	uid_t uid; /* also the gid; not 0 */
	const struct jail_rule *rules;
	size_t rule_count;
	bool keeps_network;	/* stays in the network namespace that it is in */
	const char *etc_folder; /* a folder that it can still read, as /etc, or NULL */
};

/*
 * Gives the calling process, which must be root and have one thread, its own uid, empty mount and
 * network namespaces, no capabilities and no way to gain any. Open descriptors stay.
 *
 * Any system call outside the rules then kills the process. Those that malloc, abort and exit need
 * are always allowed; mappings are never executable. After a failure, the caller must exit.
 */
int jail_enter(const struct jail *jail, struct error *error);

/*
 * Call it just before either filter. A call outside the rules still does nothing and ends the
 * process, but say first gets a line that names it. That runs in a signal handler, on any thread,
 * and within the rules. A subverted process could outlive such a call, though never make it.
 */
void jail_name_refusals(void (*say)(const char *text));

/* Only a filter, for all threads, that allows nothing but what the rules do. */
int jail_filter_calls(const struct jail_rule *rules, size_t rule_count, struct error *error);

#endif
