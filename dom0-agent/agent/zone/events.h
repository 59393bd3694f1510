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

/* Sends the greeting, then every event, and returns when the listener has left or was cut off. */
void events_serve(int socket, const cJSON *greeting);

#endif
