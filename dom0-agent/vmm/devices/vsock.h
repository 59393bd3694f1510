/*
 * A virtio socket device whose connections all end in the VMM. The zone can connect only to a port
 * that awaits it, and only once. Every call needs the device's lock.
 */
#ifndef ALCOVE_VMM_VSOCK_H
#define ALCOVE_VMM_VSOCK_H

#include <linux/virtio_vsock.h>
#include <sys/queue.h>

#include "base/byte_queue.h"
#include "vmm/devices/virtio.h"

#define VSOCK_GUEST_CID 3
#define VSOCK_MAX_PAYLOAD_BYTES 65536
/* The most that a connection's owner can be given and not yet have consumed. */
#define VSOCK_WINDOW_BYTES (256U << 10)

struct vsock_connection;

/* Neither may close the connection that it is called for. */
struct vsock_handler {
	/* A failure ends the zone. NULL if the zone has nothing to send here. */
	int (*received)(struct vsock_connection *, const char *bytes, size_t length,
			struct error *);
	/* All outgoing bytes are gone: sent, or dropped because the zone closed its end. Optional.
	 */
	void (*emptied)(struct vsock_connection *);
};

enum vsock_phase {
	VSOCK_CLOSED,
	VSOCK_AWAITED,
	VSOCK_REQUESTED,
	VSOCK_OPEN,
};

/* Plain data, so that it can be saved. The byte counts wrap. */
struct vsock_flow {
	uint32_t peer_port;
	uint32_t peer_window;
	uint32_t peer_consumed;
	uint32_t sent;
	uint32_t received;
	uint32_t consumed;
	uint32_t consumed_as_told;
};

struct vsock_connection {
	LIST_ENTRY(vsock_connection) link;
	const struct vsock_handler *handler;
	void *owner;
	struct byte_queue outgoing;
	enum vsock_phase phase;
	uint32_t port;
	struct vsock_flow flow;
	bool owes_credit;
	bool is_finishing;
	bool has_finished;
};

struct vsock {
	struct virtio_device device;
	struct virtio_vsock_config config;
	LIST_HEAD(, vsock_connection) connections;
	struct byte_queue resets; /* headers to send for connections that are gone */
	char payload[VSOCK_MAX_PAYLOAD_BYTES];
};

/* On zeroed memory. */
void vsock_init(struct vsock *vsock);

void vsock_await(struct vsock *vsock, struct vsock_connection *connection, uint32_t port,
		 const struct vsock_handler *handler, void *owner);
void vsock_close(struct vsock *vsock, struct vsock_connection *connection);

/* These only queue, even before the zone connects. vsock_flush() sends what the zone will take. */
void vsock_send(struct vsock_connection *connection, const void *bytes, size_t length);
void vsock_finish(struct vsock_connection *connection);
void vsock_consume(struct vsock_connection *connection, size_t length);
int vsock_flush(struct vsock *vsock, struct error *error);

#endif
