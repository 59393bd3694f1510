/* What was run in a zone, each joined to how it ended. All are counted, the latest kept. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_COMMANDS_H
#define ALCOVE_AGENT_AUDIT_REPORT_COMMANDS_H

#include "agent/audit/report/tally.h"
#include "base/json.h"

#define COMMANDS_KEPT 1000

/* Starts zeroed. */
struct commands {
	cJSON *kept[COMMANDS_KEPT]; /* a ring, of all but the main command's latest run */
	int64_t ring_count, failed_count;
	cJSON *main_words, *main_run;
	/* By process. Each waits for its other half, since either may come first. */
	struct tally started; /* the command's seq */
	struct tally ended;   /* the record's seq and the ending, as one number */
};

/* Takes any record of the zone, in the log's order. */
void commands_take(struct commands *commands, const char *type, const cJSON *record);

void commands_describe(const struct commands *commands, cJSON *section);
void commands_release(struct commands *commands);

#endif
