/* Each check prints what it found, or exits with a message. */
#ifndef ALCOVE_TESTS_PROBE_H
#define ALCOVE_TESTS_PROBE_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "failed: %s", #condition))

void probe_instructions(const char *unused);
void probe_vectors(const char *pattern);
void probe_fuse(const char *folder);

#endif
