/* The VMM's jail. */
#ifndef ALCOVE_VMM_CONFINE_H
#define ALCOVE_VMM_CONFINE_H

#include <sys/types.h>

#include "base/error.h"

int confine_vmm(uid_t uid, struct error *error);

#endif
