/*
 * The files that say what a zone may do. A member that is damaged must never pass for one that is
 * absent, which could make a rule last for ever, or have the rest written over.
 */
#ifndef ALCOVE_AGENT_AUTHORITY_FILE_H
#define ALCOVE_AGENT_AUTHORITY_FILE_H

#include "agent/zone.h"
#include "base/schema.h"

/* As store_read(), and checked against the fields. */
cJSON *authority_file_read(const struct zone *zone, const char *name, int version,
			   const struct field *fields, struct error *error);

#endif
