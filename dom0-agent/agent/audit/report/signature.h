/*
 * A report's last line is a signature of all the bytes before it, made with the log's key. What is
 * signed begins with a purpose that no seal begins with, so neither can pass for the other.
 */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_SIGNATURE_H
#define ALCOVE_AGENT_AUDIT_REPORT_SIGNATURE_H

#include "agent/audit/seal.h"
#include "base/line_reader.h"

/* Returns the signed page or JSON, to be freed, or NULL. */
char *signature_sign_report(EVP_PKEY *key, const cJSON *report, bool is_json, struct error *error);

/* Starts zeroed. */
struct signature_check {
	const struct report_form *form;
	struct hasher hasher;
	struct byte_queue last_line;
	uint64_t bytes;
};

/* Returns false, and needs no end, unless this is how a report begins. */
bool signature_begin_check(struct signature_check *check, const char *first_line);

/* Takes each line, the first too. Fails for more than a report can hold. */
int signature_take_line(struct signature_check *check, const struct line_reader *reader,
			struct error *error);

/* Returns whether it was genuine. */
bool signature_end_check(struct signature_check *check, EVP_PKEY *key);

#endif
