/*
 * The agent's requests (protocol/vmm.h): one on each connection, and one reply, so a new agent
 * needs nothing of the last one's. None blocks: one that needs init's word is kept until that
 * comes.
 */
#ifndef ALCOVE_VMM_CONTROL_H
#define ALCOVE_VMM_CONTROL_H

#include "vmm/session/session.h"

void control_open(struct session *session);

/* Answers all who wait for usage, with what is known. */
void control_answer_usage(struct session *session);

/* For an exec that is awaited. exit is NULL if it has started. */
void control_answer_start(struct session *session, uint32_t process, const struct vmm_exit *exit);

void control_answer_adjustment(struct session *session, uint64_t number,
			       const struct alcove_adjusted *outcome);

#endif
