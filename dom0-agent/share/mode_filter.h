/* virtiofsd passes a zone's file modes straight on to the host. This refuses the dangerous ones. */
#ifndef ALCOVE_SHARE_MODE_FILTER_H
#define ALCOVE_SHARE_MODE_FILTER_H

#include <stdbool.h>

#include "base/error.h"

/* From here on, asking for a set-id bit or a device node fails with EPERM, in children too. */
int mode_filter_install(bool allows_set_id, struct error *error);

#endif
