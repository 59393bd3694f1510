/* Calls to the agent. */
#ifndef ALCOVE_OCI_AGENT_H
#define ALCOVE_OCI_AGENT_H

#include "base/json.h"

#define scoped_answer __attribute__((cleanup(agent_release_answer)))

struct answer {
	cJSON *result;
	int stream; /* or -1 */
};

#define ANSWER_NONE ((struct answer){.stream = -1})

/* fd may be -1, and answer NULL. A command that cannot run is told of in words that engines know.
 */
int agent_call(const char *method, const cJSON *params, int fd, struct answer *answer,
	       struct error *error);
void agent_release_answer(struct answer *answer);

/* For a process that leaves dom0's root: returns the folder to be in for later calls. */
int agent_keep_in_reach(void);

#endif
