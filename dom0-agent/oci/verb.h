/* The verbs of alcove-oci, which are runc's. */
#ifndef ALCOVE_OCI_VERB_H
#define ALCOVE_OCI_VERB_H

#include "cli/options.h"

#define ANY_NUMBER (-1)

/* A table ends with a verb that has no name. */
struct verb {
	const char *name, *operands, *summary;
	const struct cli_option *options;
	int min_operands, max_operands;
	/* Returns the exit code, or -1. The params also have the global "systemd_cgroup". */
	int (*run)(const struct invocation *invocation, struct error *error);
};

extern const struct verb create_verbs[], exec_verbs[], control_verbs[], query_verbs[];

/* clang-format off */
#define PROCESS_OPTIONS \
	{"console-socket", 0, "PATH", "console_socket", value_string, "Send the terminal's master to this socket", false}, \
	{"pid-file", 0, "PATH", "pid_file", value_string, "Write the stand-in's pid to this file", false}, \
	{"preserve-fds", 0, "N", "preserve_fds", verb_refuse_descriptors, "Only 0: descriptors do not reach into a zone", false}
#define DETACH_OPTION {"detach", 'd', NULL, "detach", NULL, "Do not wait for it", false}
/* clang-format on */

option_parser verb_refuse_descriptors;

#endif
