/*
 * What the zone's processes do, from the kernel's records and in the order of their times. Making
 * a record wakes nobody, unless it is asked to or many have gathered.
 */
#ifndef ALCOVE_INIT_PROCESS_EVENTS_H
#define ALCOVE_INIT_PROCESS_EVENTS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_event {
	enum {
		PROCESS_FORKED,	      /* from parent */
		PROCESS_CHANGED_USER, /* to the effective uid */
		PROCESS_EXECUTES,     /* text is its new name */
		PROCESS_MAPPED_CODE,  /* text is a path, "//anon", or a name in brackets */
		PROCESS_ENDED,
		PROCESS_EVENTS_LOST,
	} kind;
	pid_t pid, parent;
	uint32_t uid;
	const char *text;
};

/* hear() is called when it is time to read. False if the kernel keeps no such records. */
bool process_events_open(void (*hear)(void));
void process_events_stop(void);

/* Whether each new program is a reason for hear(), as it is at first. */
void process_events_ring_for_programs(bool rings);

void process_events_read(void (*take)(const struct process_event *event));

#endif
