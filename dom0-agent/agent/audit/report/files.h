/* The host's files that a zone changed, and what became of each change. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_FILES_H
#define ALCOVE_AGENT_AUDIT_REPORT_FILES_H

#include "agent/audit/report/tally.h"
#include "base/json.h"

enum file_fate {
	FILE_APPLIED,
	FILE_PENDING,
	FILE_DISCARDED,
	FILE_FATES,
};

/* Starts zeroed. */
struct changed_files {
	/* To the status's letter. Each has its own room, so no claim crowds out a write. */
	struct tally paths[FILE_FATES];
	int64_t counts[FILE_FATES];
	bool lacks_settled_paths;
	int64_t open_apply_count; /* begun, with no word of what they wrote */
	cJSON *mounts;		  /* of the zone's config */
	char *checked;		  /* when the pending changes were last counted */
	bool is_running, has_run_since;
};

/* Takes any record of the zone, in the log's order. */
void changed_files_take(struct changed_files *files, const char *type, const cJSON *record);

void changed_files_describe(const struct changed_files *files, cJSON *section);
void changed_files_release(struct changed_files *files);

#endif
