/*
 * What nearly every start of an image reads: its command, its shell, and their linker and C
 * library. The image's template has these in its cache, and a rehearsal makes them part of its
 * working set.
 */
#ifndef ALCOVE_INIT_FIRST_PAGES_H
#define ALCOVE_INIT_FIRST_PAGES_H

#include "base/error.h"
#include "protocol/spec.h"

#define FIRST_PAGES_STAND_IN "alcove-rehearsal" /* the name under which init then runs */

/* For ALCOVE_ORDER_PREPARE. */
int first_pages_prepare(const struct spec *spec, struct error *error);

/* For a root that no template has seen. Starts to fetch them, and does not wait. */
void first_pages_read_ahead(const struct spec *spec);

/* Before the container of a rehearsal is made. */
void first_pages_open_stand_in(void);

/* For ALCOVE_SPEC_REHEARSE, in place of the command. Returns only on failure, with the exit code.
 */
int first_pages_rehearse(const struct spec *spec, struct error *error);

/* Does briefly what most programs do as they start. Returns the exit code. */
int first_pages_stand_in(void);

#endif
