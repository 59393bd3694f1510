/* Parsers for the values of options. They judge spelling only; the agent judges meaning. */
#ifndef ALCOVE_CLI_VALUES_H
#define ALCOVE_CLI_VALUES_H

#include "cli/options.h"

option_parser value_string;
option_parser value_list; /* repeatable: appends to an array */
option_parser value_integer;
option_parser value_decimal;
option_parser value_size;	/* to bytes */
option_parser value_duration;	/* to milliseconds */
option_parser value_pair;	/* repeatable: KEY[=VALUE] into an object */
option_parser value_path;	/* of a file that exists; made absolute */
option_parser value_json_file;	/* to the value that it holds; only once */
option_parser value_entrypoint; /* to an array, which is empty for "" */
option_parser value_ulimit;	/* repeatable: NAME=SOFT[:HARD] into an object of objects */
option_parser value_restart;	/* POLICY[:COUNT]; the count goes under max_restarts */
option_parser value_tail;	/* a count, or "all" */
option_parser value_env;	/* repeatable: NAME=VALUE, or NAME to pass the caller's own on */
option_parser value_mount;	/* repeatable: SOURCE:TARGET[:FLAGS] into an array of objects */

/* Repeatable. Its variables go under the key, and lose to value_env's: see values_merge_env. */
option_parser value_env_file;

/* Puts the variables from --env-file before those from -e, whatever their order on the line. */
void values_merge_env(struct invocation *invocation);

/* Repeatable: a mode, under the key, or the name of a private network, under networks. */
option_parser value_network;

/* NAME=RATE: a size for a name that ends in "bytes", and otherwise a count. */
option_parser value_rate;

/* Repeatable: Docker's --security-opt, into seccomp, seccomp_profile and no_new_privileges. */
option_parser value_security;

option_parser value_moment;	/* a duration before now, or a time; to milliseconds since 1970 */
option_parser value_filter;	/* repeatable: KEY=VALUE into an array */
option_parser value_platform;	/* refuses all but the one that zones have */
option_parser value_opposite;	/* a flag, stored the other way round */
option_parser value_label_file; /* repeatable; its labels lose to those of value_pair */
option_parser value_storage;	/* Docker's --storage-opt size=SIZE */

/* Repeatable: Docker's --mount, into the mounts or the tmpfs. */
option_parser value_long_mount;

/* These fill in the health check. The key is that of a member of it. */
option_parser value_health_command, value_health_duration, value_health_count, value_no_health;

#endif
