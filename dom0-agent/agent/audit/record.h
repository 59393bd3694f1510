/* One record of the audit log: a line of JSON in printable ASCII. docs/audit.md has the format. */
#ifndef ALCOVE_AGENT_AUDIT_RECORD_H
#define ALCOVE_AGENT_AUDIT_RECORD_H

#include "agent/model/types.h"
#include "agent/model/words.h"
#include "base/digest.h"
#include "base/timestamp.h"

#define RECORD_VERSION 1

/* What an agent writes when the log is not as the last one left it. Verifying reports it. */
#define RECORD_TYPE_DAMAGE "log-damaged"

/* The zone that a record is about; empty for the host. */
struct subject {
	char id[ZONE_ID_LENGTH + 1];
	char name[WORDS_MAX_NAME_LENGTH + 1];
};

/* A record's number, and the digest of its line, which covers all the lines before it. */
struct link {
	uint64_t seq;
	struct digest hash;
};

/* What the first record follows. */
struct link record_origin(void);

/*
 * The part that can be made before the record's place is known, to be freed. details may be NULL.
 * Their strings are escaped, and clipped if they are long.
 */
char *record_make_body(const struct subject *subject, const char *type, const cJSON *details);

/* Returns the line that follows last, with its newline and to be freed, and steps last on. */
char *record_chain(struct link *last, const char *body);

/* The members that every record starts with. */
struct record_head {
	uint64_t seq;
	struct digest prev;
	struct timestamp_text time;
	char type[32];
	struct subject subject;
};

bool record_parse(const char *line, struct record_head *head);

#endif
