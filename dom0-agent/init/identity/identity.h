/*
 * The zone's own identity: keeps its files in the run folder, and renews them in time. Renewals and
 * the Workload API's calls are questions to the agent, which go one at a time, in order.
 */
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

/* If nobody has read the token, leaves its renewal to whoever next opens it, and says so. */
bool identity_rest(void);

/* Lets every user read the key, as the containers of a pod must. */
int identity_share(struct error *error);

typedef void question_callback(void *owner, const struct spec *answer);

/* The words must fit a struct alcove_question. The callback is never called from in here. */
void identity_ask(enum alcove_question_kind kind, const char *words, size_t length,
		  question_callback *callback, void *owner);

/* The owner, which has one question at most, is gone. */
void identity_forget_question(const void *owner);

void identity_take_answer(const struct spec *answer);

/* For a zone that goes on from another's state. */
int identity_replace(const struct spec *fields, struct error *error);

#endif
