/* Waits for a zone's gateway, and ends one that does not answer. */
#ifndef ALCOVE_AGENT_GATEWAY_PROCESS_H
#define ALCOVE_AGENT_GATEWAY_PROCESS_H

#include "agent/zone.h"

/*
 * Whether the connection to a gateway became readable. One that is waiting for dom0's CPU or disk
 * gets far longer than one that could have answered.
 */
bool gateway_process_await_answer(int connection);

/*
 * Kills any gateway in the zone's cgroup, and so needs no socket. Needs the zone's lock, and lets
 * go of it while it waits for the end.
 */
int gateway_process_end(struct zone *zone, struct error *error);

#endif
