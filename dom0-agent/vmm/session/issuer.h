/* Carries init's questions over the identity link (protocol/vmm.h), and the answers back, unread.
 */
#ifndef ALCOVE_VMM_ISSUER_H
#define ALCOVE_VMM_ISSUER_H

#include "vmm/session/session.h"

/* Before the zone runs: waits for its first identity, which init is to get before all else. */
int issuer_open(struct session *session, int link, struct spec *first, struct error *error);

/* For a zone that was restored, with that link or without: it may have asked, and may ask. */
void issuer_resume(struct session *session);

/* Takes *link in place of the old one, unless it fails. */
int issuer_connect(struct session *session, int *link, uint32_t flags, struct error *error);

/* Orders a renewal that was put off, once the zone is awake. */
void issuer_tick(struct session *session);

/* Returns false if init may not ask now. */
bool issuer_ask(struct session *session, const struct alcove_question *question);

#endif
