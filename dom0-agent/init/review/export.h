/* Tells the host what has changed in the review mounts (<alcove/review.h>). */
#ifndef ALCOVE_INIT_REVIEW_EXPORT_H
#define ALCOVE_INIT_REVIEW_EXPORT_H

#include "protocol/spec.h"

/* On the standard streams of a child of init's. */
int export_run(bool takes_verdicts, bool is_for_apply, struct error *error);

/* For init, once the workload has ended. Returns whether there are mounts, and none has a change.
 */
bool export_conclude(const struct spec *container);

#endif
