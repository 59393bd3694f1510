/*
 * How the command starts alcove-review, which reads a zone's changes, shows them and applies them.
 * It is a program of its own so that it can be confined, and so that its libraries slow no other
 * verb. It exits with 0, or prints its error.
 *
 * The job is a JSON object: the agent's answer to the verb, with "action", "paths" and the flags
 * "patch", "json" and "force". The program writes the params for "changes.note" over it.
 */
#ifndef ALCOVE_PROTOCOL_REVIEW_H
#define ALCOVE_PROTOCOL_REVIEW_H

#define REVIEW_PROGRAM "alcove-review"
#define REVIEW_MAX_JOB_BYTES (16 << 20)

enum review_fd {
	REVIEW_FD_STREAM = 3,
	REVIEW_FD_SHOWN = 4,
	REVIEW_FD_JOB = 5,
	REVIEW_FDS,
};

enum review_action {
	REVIEW_FIND, /* for the audit log alone */
	REVIEW_SHOW,
	REVIEW_APPLY,
	REVIEW_DISCARD,
};

#endif
