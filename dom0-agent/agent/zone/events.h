/*
 * Lifecycle events, with libvirt's names and values. Each goes to the audit log, and to whoever
 * listens.
 */
#ifndef ALCOVE_AGENT_ZONE_EVENTS_H
#define ALCOVE_AGENT_ZONE_EVENTS_H

#include "agent/zone/zone.h"

/* Never waits: a listener that has fallen too far behind is cut off. Needs the zone's lock. */
void events_emit(const struct zone *zone, virDomainEventType type);

/* The same for an event that libvirt lacks. It goes only to the listeners. */
void events_tell(const cJSON *event);

/* A change of its health is no event of libvirt's, so it goes only to those who want details. */
void events_emit_health(const struct zone *zone);

/*
 * Answers, with the latest events from since_ms on unless that is -1. Then it sends every new one,
 * and returns when the listener has left or was cut off.
 */
void events_serve(int socket, bool wants_details, int64_t since_ms);

#endif
