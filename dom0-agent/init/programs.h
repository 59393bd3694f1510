/* Reports each program that a process in the zone begins to run (ALCOVE_REPORT_PROGRAM). */
#ifndef ALCOVE_INIT_PROGRAMS_H
#define ALCOVE_INIT_PROGRAMS_H

#include <stdbool.h>

#include "base/error.h"

/* Begins to listen, and can be called in a template. */
int programs_prepare(struct error *error);

/* Before the first program. If the zone's kernel cannot tell of them, the console says so. */
void programs_choose(bool are_wanted);

/* Reports at once what has been seen so far. */
void programs_report(void);

#endif
