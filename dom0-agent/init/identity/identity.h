/* The zone's own identity: keeps its files in the run folder, and renews them in time. */
#ifndef ALCOVE_INIT_IDENTITY_IDENTITY_H
#define ALCOVE_INIT_IDENTITY_IDENTITY_H

#include <sys/types.h>

#include "base/error.h"
#include "protocol/spec.h"

#define IDENTITY_FOLDER "identity" /* in the run folder */

/* Makes the empty folder, and so can be called in a template. renewed() follows each renewal. */
int identity_prepare(void (*renewed)(void), struct error *error);

/* Takes the first identity. */
int identity_install(const struct spec *fields, struct error *error);

bool identity_is_present(void);

/* The latest value of ALCOVE_SPEC_SPIFFE_ID, _SVID, _SVID_KEY, _BUNDLE or _JWT_BUNDLE. */
const char *identity_field(enum alcove_spec_tag tag);

/* These two do nothing in a zone that has no identity. This makes the key the workload's user's. */
int identity_hand_over(uid_t uid, gid_t gid, struct error *error);
void identity_renew(void);

/* Lets every user read the key, as the containers of a pod must. */
int identity_share(struct error *error);

#endif
