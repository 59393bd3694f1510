/* The zone's hardware: its RAM and its devices, and the bus that leads to them. */
#ifndef ALCOVE_VMM_MACHINE_H
#define ALCOVE_VMM_MACHINE_H

#include <alcove/hypercall.h>

#include "protocol/vmm.h"
#include "vmm/cpu/fetch.h"
#include "vmm/devices/balloon.h"
#include "vmm/devices/barrier.h"
#include "vmm/devices/block.h"
#include "vmm/devices/console.h"
#include "vmm/devices/net.h"
#include "vmm/devices/vsock.h"

/*
 * Lock order: a disk's lock, the machine's, the IOAPIC's. Disks have their own so that slow I/O
 * holds up no request from the agent.
 */
struct machine {
	/*
	 * Guards the console, the network, vsock and the whole session. Recursive, because a
	 * SIGBUS ends the run from its handler, wherever the zone's memory was touched.
	 */
	pthread_mutex_t lock;
	pthread_mutex_t image_lock;
	pthread_mutex_t disk_lock;
	pthread_mutex_t balloon_lock;
	int zone_fd;
	struct guest_memory memory;
	struct fetch fetch;
	struct ioapic ioapic;
	struct virtio_device *slots[SLOT_COUNT]; /* NULL where nothing is plugged in */
	uint32_t vacant_slots; /* a bit for each disk that stands in for a volume */
	struct balloon balloon;
	struct block image;
	struct block disk;
	struct console console;
	struct net net;
	struct vsock vsock;
	struct block_group disks;
	struct shortage shortage;
	struct throttle access_throttle;
	struct barrier barrier;
};

/* On zeroed memory. The caller then sets memory, and adds the disks. */
void machine_init(struct machine *machine, int zone_fd);
int machine_add_disks(struct machine *machine, int image_fd, const int *layer_fds,
		      size_t layer_count, enum block_mode disk_mode, struct error *error);

void machine_set_rates(struct machine *machine, const struct vmm_rates *rates);

/* lock is the one that guards the device. */
void machine_plug(struct machine *machine, enum layout_slot slot, struct virtio_device *device,
		  pthread_mutex_t *lock);

/* A bit for each slot that has a device. */
uint32_t machine_plugged_slots(const struct machine *machine);

/* With every vCPU parked and no lock held: waits until the disks have answered all requests. */
void machine_quiesce(struct machine *machine);

/* After that. */
int machine_flush_disks(struct machine *machine, struct error *error);

/*
 * Grows with what the zone gets done: its disks' work, frames sent, requests to file servers and
 * pages touched, all as bytes. Needs the machine's lock.
 */
uint64_t machine_measure_work(struct machine *machine);

/* Performs the access behind a PORT or MMIO exit, with no lock held. A failure ends the zone. */
int machine_serve(struct machine *machine, const struct alcove_exit *exit,
		  struct alcove_finish *finish, struct error *error);

#endif
