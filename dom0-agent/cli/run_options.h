/* The options of the verbs that start processes. */
#ifndef ALCOVE_CLI_RUN_OPTIONS_H
#define ALCOVE_CLI_RUN_OPTIONS_H

#include "cli/options.h"

/* For these two, the params are the zone's config. */
extern const struct cli_option run_options[];
extern const struct cli_option create_options[];

extern const struct cli_option start_options[];
extern const struct cli_option exec_options[];
extern const struct cli_option attach_options[];

/* The params are the changes to a config. */
extern const struct cli_option update_options[];

#endif
