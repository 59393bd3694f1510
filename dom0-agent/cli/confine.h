/* A second line of defence for the CLI while it unpacks what a zone sends. */
#ifndef ALCOVE_CLI_CONFINE_H
#define ALCOVE_CLI_CONFINE_H

#include "base/error.h"

/*
 * For good, lets this process write only beneath the destination, or beside it if it is no folder,
 * and run no program. Does nothing on a kernel without Landlock.
 */
int confine_to_destination(const char *destination, struct error *error);

#endif
