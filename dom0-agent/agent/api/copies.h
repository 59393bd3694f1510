/* The method "copy", and its two halves for others that need the files of any zone. */
#ifndef ALCOVE_AGENT_API_COPIES_H
#define ALCOVE_AGENT_API_COPIES_H

#include "agent/api/request.h"
#include "agent/lifecycle/operations.h"

/* Gives the client a stream. */
int copies_begin(struct request *request, struct zone *zone, struct file_copy *copy,
		 struct error *error);

/* With a run of its own, a second reply says that the disk has been flushed. */
int copies_finish(struct request *request, struct zone *zone, const struct file_copy *copy,
		  struct error *error);

#endif
