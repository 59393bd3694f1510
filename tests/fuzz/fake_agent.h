/* The agent and the clients of a VMM's session, who check all that they are told. */
#ifndef ALCOVE_TESTS_FUZZ_FAKE_AGENT_H
#define ALCOVE_TESTS_FUZZ_FAKE_AGENT_H

#include "vmm/session/session.h"

/* Gives the session its listener, its exit record and its identity link. */
void fake_agent_open(struct session *session);

/* With a stream and a spec. A process's output must be bytes that are its stream's port. */
void fake_agent_request(struct session *session, struct vmm_request request);

/* Answers init's question, if it has asked one. */
void fake_agent_answer(struct session *session);

/* Once the session has ended. Returns the exit record. */
struct vmm_exit fake_agent_close(struct session *session);

#endif
