/*
 * For "host selftest": runs the guests of tests/guests straight on the driver, and then a zone
 * through the agent.
 */
#ifndef ALCOVE_CLI_SELFTEST_SELFTEST_H
#define ALCOVE_CLI_SELFTEST_SELFTEST_H

#include <stdio.h>

#include "base/json.h"

#define SELFTEST_TIMEOUT_MS 120000 /* the usual one, for each check */

/*
 * Returns findings like those of host_check.h, or NULL if it cannot begin. Unless progress is NULL,
 * each check gets a line there, which is begun before the check is, in case the host then stops.
 */
cJSON *selftest_run(uint64_t timeout_ms, FILE *progress, struct error *error);

#endif
