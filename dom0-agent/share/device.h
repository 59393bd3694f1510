/*
 * The server's transport: a zone's virtio-fs queues, which the VMM hands over (protocol/share.h).
 * The doorbells and the interrupt are eventfds, so no request passes through the VMM.
 */
#ifndef ALCOVE_SHARE_DEVICE_H
#define ALCOVE_SHARE_DEVICE_H

#include "base/error.h"
#include "share/fs/settings.h"

/* Waits for the VMM, maps the zone's memory, and starts the server. The rest of wanted is given. */
int device_open(int vmm, struct settings wanted, struct error *error);

/* Until the VMM is gone, which is no failure, or the zone breaks the rules. */
int device_serve(struct error *error);

#endif
