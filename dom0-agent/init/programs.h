/* Reports each program that a process in the zone begins to run (ALCOVE_REPORT_PROGRAM). */
#ifndef ALCOVE_INIT_PROGRAMS_H
#define ALCOVE_INIT_PROGRAMS_H

#include "base/error.h"

/* Starts watchers that hear nothing yet, and so can be called in a template. */
int programs_prepare(struct error *error);

/* If the zone's kernel cannot tell of programs, this says so on the console. */
void programs_start(void);

/* Reports at once what has been seen so far. */
void programs_report(void);

#endif
