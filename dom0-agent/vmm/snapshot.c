#include "vmm/snapshot.h"

#include <errno.h>
#include <unistd.h>

#include "vmm/session/orders.h"

#define SNAPSHOT_VERSION 1

/* Only the program that wrote it reads it: the agent drops a template when that is replaced. */
struct snapshot {
	uint32_t version;
	uint32_t bytes;
	struct ioapic_state ioapic;
	struct virtio_state devices[SLOT_COUNT];
	struct vsock_flow channel;
	struct fetch_state moves;
};

int snapshot_save(const struct session *session, int fd, struct error *error)
{
	const struct machine *machine = session->machine;
	struct snapshot snapshot = {.version = SNAPSHOT_VERSION,
				    .bytes = sizeof(snapshot),
				    .ioapic = machine->ioapic.state,
				    .channel = session->channel.flow,
				    .moves = machine->fetch.state};

	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (machine->slots[slot])
			snapshot.devices[slot] = machine->slots[slot]->state;
	if (pwrite(fd, &snapshot, sizeof(snapshot), 0) != sizeof(snapshot))
		return error_from_errno(error, "cannot save the devices");
	return 0;
}

int snapshot_restore(struct session *session, int fd, struct error *error)
{
	struct machine *machine = session->machine;
	struct snapshot snapshot;

	if (pread(fd, &snapshot, sizeof(snapshot), 0) != sizeof(snapshot) ||
	    snapshot.version != SNAPSHOT_VERSION || snapshot.bytes != sizeof(snapshot))
		return error_set(error, EPROTO, "its template is from another version; try again");
	machine->ioapic.state = snapshot.ioapic;
	machine->fetch.state = snapshot.moves;
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (machine->slots[slot])
			machine->slots[slot]->state = snapshot.devices[slot];
	session->channel.flow = snapshot.channel;
	session->channel.phase = VSOCK_OPEN;
	session->is_init_ready = true;
	orders_begin(session);
	return vsock_flush(&machine->vsock, error);
}
