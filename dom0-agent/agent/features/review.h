/*
 * Whether a zone may have changes that nobody has applied or discarded. Only the zone can tell, so
 * a mark in its folder is set by each run, and cleared when one ends with no change, or when a
 * client has found none left in a stopped zone. Each needs the zone's lock.
 */
#ifndef ALCOVE_AGENT_FEATURES_REVIEW_H
#define ALCOVE_AGENT_FEATURES_REVIEW_H

#include "agent/zone/zone.h"

bool review_is_pending(const struct zone *zone);
void review_note_exit(const struct zone *zone, const struct vmm_exit *exit);
void review_note_none_left(const struct zone *zone);

/* The file in which alcove-review keeps what it has shown. */
int review_open_shown(const struct zone *zone, struct error *error);

/* A zone that ended unchanged may be removed at once, and its report should say so. */
void review_audit_exit(const struct zone *zone, const struct vmm_exit *exit);

#endif
