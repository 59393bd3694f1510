/* Waits for a zone's VMM or gateway, and ends a gateway that does not answer. */
#ifndef ALCOVE_AGENT_HELPERS_H
#define ALCOVE_AGENT_HELPERS_H

#include "agent/zone.h"

/*
 * Whether the connection to a helper became readable. One that is waiting for dom0's CPU or disk
 * gets far longer than one that could have answered.
 */
bool helpers_await_answer(int connection);

/*
 * Kills any gateway in the zone's cgroup, and so needs no socket. Needs the zone's lock, and lets
 * go of it while it waits for the end.
 */
int helpers_end_gateway(struct zone *zone, struct error *error);

#endif
