/*
 * The front end of QEMU's "Vhost-user Protocol", with no optional feature, so that the back end
 * never has anything to say. These return 0, or -1 with errno.
 */
#ifndef ALCOVE_VMM_VHOST_USER_H
#define ALCOVE_VMM_VHOST_USER_H

#include "protocol/virtqueue.h"

/* Gives the back end the zone's RAM, and the features that the driver took. */
int vhost_user_start(int socket, uint64_t features, const struct guest_memory *memory, int zone_fd);

/* Gives it a queue, and the eventfds for its doorbell and its interrupt. */
int vhost_user_start_queue(int socket, uint32_t index, const struct virtqueue *queue, int kick_fd,
			   int call_fd);

#endif
