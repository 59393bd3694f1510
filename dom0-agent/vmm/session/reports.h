/*
 * What init says over its channel, which may be lies or rubbish. Each report is checked here and
 * passed to the part of the session that it concerns. One that makes no sense ends the zone.
 */
#ifndef ALCOVE_VMM_SESSION_REPORTS_H
#define ALCOVE_VMM_SESSION_REPORTS_H

#include "vmm/session/session.h"

void reports_open(struct session *session);

#endif
