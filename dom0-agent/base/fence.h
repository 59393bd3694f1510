/* A second line of defence for a program that writes what a zone has sent. */
#ifndef ALCOVE_BASE_FENCE_H
#define ALCOVE_BASE_FENCE_H

#include <stdbool.h>
#include <stddef.h>

/*
 * For good, lets this process write only beneath those folders, and make no device or socket. Does
 * nothing on a kernel without Landlock. Returns -1 with errno.
 */
int fence_raise(const int *folders, size_t count, bool may_run_programs);

#endif
