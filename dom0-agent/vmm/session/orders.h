/* Orders to init. They are held until it is ready, and never block. */
#ifndef ALCOVE_VMM_ORDERS_H
#define ALCOVE_VMM_ORDERS_H

#include "vmm/session/session.h"

/* Fails with EAGAIN if init has long stopped reading. */
int orders_send(struct session *session, enum alcove_order order, uint32_t process,
		const void *payload, size_t length, struct error *error);

/* The same, with a spec that is in a file. */
int orders_send_spec(struct session *session, enum alcove_order order, uint32_t process,
		     int spec_fd, struct error *error);

/* Before init is ready: sends an order ahead of those that are held. */
void orders_send_first(struct session *session, enum alcove_order order, const void *payload,
		       size_t length);

/* Once init is ready: wakes it, and sends the orders that were held. */
void orders_begin(struct session *session);

/* Sends dom0's time and a fresh seed. */
void orders_wake(struct session *session);

/* For a zone that was restored. Its identity may have no fields. */
int orders_go_on(struct session *session, int spec_fd, const struct spec *identity,
		 struct error *error);

#endif
