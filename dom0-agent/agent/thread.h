/* Detached threads with small stacks. */
#ifndef ALCOVE_AGENT_THREAD_H
#define ALCOVE_AGENT_THREAD_H

#include "base/error.h"

int thread_start(void *(*work)(void *argument), void *argument, struct error *error);

#endif
