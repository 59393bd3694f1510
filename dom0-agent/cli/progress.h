/* Shows a pull's progress: a bar for each layer on a terminal, and elsewhere a line for each step.
 */
#ifndef ALCOVE_CLI_PROGRESS_H
#define ALCOVE_CLI_PROGRESS_H

#include <stdio.h>

#include "cli/options.h"

#define scoped_progress __attribute__((cleanup(progress_release)))

/* Starts zeroed but for the output. */
struct progress {
	FILE *output;
	cJSON *active; /* the latest news of each unfinished layer, by digest */
	int bars_drawn;
};

void progress_show(struct progress *progress, const cJSON *news);
void progress_release(struct progress *progress);

/* For --quiet: a flag, after which none is shown. */
option_parser progress_parse_quiet;

#endif
