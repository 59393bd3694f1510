#include "vmm/machine.h"

#include <alcove/driver.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/virtio_ids.h>
#include <sys/ioctl.h>

#include "protocol/vmm_start.h"
#include "vmm/devices/fs.h"

#define FILE_REQUEST_WORK_BYTES (128 << 10)

/* The zone chose both numbers. If the hypervisor refuses them, it loses only its own interrupt. */
static void deliver_interrupt(void *context, uint32_t apic_id, uint32_t vector)
{
	const struct machine *machine = context;
	struct alcove_vcpu_interrupt request = {.vcpu = apic_id, .vector = vector};

	(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_VCPU_INTERRUPT, &request);
}

static void route_interrupt(void *context, int eventfd, uint32_t apic_id, uint32_t vector)
{
	const struct machine *machine = context;

	if (ioctl(machine->zone_fd, ALCOVE_IOCTL_LINE,
		  &(struct alcove_line){.fd = eventfd, .vcpu = apic_id, .vector = vector}) < 0)
		(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_LINE,
			    &(struct alcove_line){.fd = eventfd});
}

void machine_plug(struct machine *machine, enum layout_slot slot, struct virtio_device *device,
		  pthread_mutex_t *lock)
{
	device->memory = &machine->memory;
	device->ioapic = &machine->ioapic;
	device->pin = slot;
	device->lock = lock;
	machine->slots[slot] = device;
}

void machine_init(struct machine *machine, int zone_fd)
{
	machine->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	machine->zone_fd = machine->shortage.zone_fd = zone_fd;
	machine->disks.shortage = &machine->shortage;
	ioapic_init(&machine->ioapic);
	machine->ioapic.deliver = deliver_interrupt;
	machine->ioapic.route = route_interrupt;
	machine->ioapic.context = machine;
	console_init(&machine->console);
	machine_plug(machine, SLOT_CONSOLE, &machine->console.device, &machine->lock);
	vsock_init(&machine->vsock);
	machine_plug(machine, SLOT_VSOCK, &machine->vsock.device, &machine->lock);
	net_init(&machine->net);
	machine_plug(machine, SLOT_NET, &machine->net.device, &machine->lock);
	balloon_init(&machine->balloon, zone_fd);
	machine_plug(machine, SLOT_BALLOON, &machine->balloon.device, &machine->balloon_lock);
}

void machine_set_rates(struct machine *machine, const struct vmm_rates *rates)
{
	machine->disks.operations.per_second = rates->disk_operations;
	machine->disks.bytes.per_second = rates->disk_bytes;
	machine->console.throttle.per_second = rates->console_bytes;
	machine->access_throttle.per_second = rates->device_accesses;
}

uint32_t machine_plugged_slots(const struct machine *machine)
{
	uint32_t plugged = 0;

	for (int slot = 0; slot < SLOT_COUNT; slot++)
		plugged |= (uint32_t)(machine->slots[slot] != NULL) << slot;
	return plugged;
}

int machine_add_disks(struct machine *machine, int image_fd, const int *layer_fds,
		      size_t layer_count, enum block_mode disk_mode, struct error *error)
{
	if (block_init(&machine->image, &machine->disks, &image_fd, 1, BLOCK_READ_ONLY, error) <
		    0 ||
	    block_init(&machine->disk, &machine->disks, layer_fds, layer_count, disk_mode, error) <
		    0)
		return -1;
	pthread_mutex_init(&machine->image_lock, NULL);
	pthread_mutex_init(&machine->disk_lock, NULL);
	machine_plug(machine, SLOT_IMAGE, &machine->image.device, &machine->image_lock);
	machine_plug(machine, SLOT_DISK, &machine->disk.device, &machine->disk_lock);
	return 0;
}

static struct block *disk_in(const struct machine *machine, int slot)
{
	struct virtio_device *device = machine->slots[slot];

	return device && device->kind->id == VIRTIO_ID_BLOCK ? (struct block *)device : NULL;
}

void machine_quiesce(struct machine *machine)
{
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (disk_in(machine, slot))
			block_quiesce(disk_in(machine, slot));
}

int machine_flush_disks(struct machine *machine, struct error *error)
{
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (disk_in(machine, slot) && block_flush(disk_in(machine, slot), error))
			return -1;
	return 0;
}

uint64_t machine_measure_work(struct machine *machine)
{
	struct alcove_zone_info zone = {0};
	uint64_t file_requests = 0;

	for (int tree = 0; tree < VMM_TREES; tree++)
		if (machine->slots[SLOT_HOST_FS + tree])
			file_requests +=
				fs_count_requests((struct fs *)machine->slots[SLOT_HOST_FS + tree]);
	(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone);
	return machine->disks.work_bytes + machine->net.sent_bytes +
	       file_requests * FILE_REQUEST_WORK_BYTES + zone.faults * ALCOVE_PAGE_BYTES;
}

/* If the driver refuses, the store keeps coming here. */
static void offer_doorbell(struct machine *machine, struct virtio_device *device,
			   const struct alcove_exit *exit, const struct decoded_move *move)
{
	if (!fetch_is_lasting(exit->rip) || move->has_immediate || move->size != sizeof(uint32_t))
		return;

	uint32_t value = (uint32_t)exit->gpr[move->gpr];
	int fd = virtio_take_doorbell(device, exit->address % LAYOUT_DEVICE_BYTES, value);

	if (fd >= 0)
		(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_DOORBELL,
			    &(struct alcove_doorbell){exit->address, exit->rip, value, fd,
						      move->gpr, .length = move->length});
}

static int access_device(struct machine *machine, const struct alcove_exit *exit,
			 const struct decoded_move *move, uint64_t *value, struct error *error)
{
	uint64_t address = exit->address;
	uint32_t offset = address % LAYOUT_DEVICE_BYTES;
	uint64_t slot = (address - LAYOUT_VIRTIO_BASE) / LAYOUT_DEVICE_BYTES;
	int result = 0;

	if (address - offset == LAYOUT_IOAPIC_BASE) {
		if (move->is_write)
			ioapic_write(&machine->ioapic, offset, (uint32_t)*value);
		else
			*value = ioapic_read(&machine->ioapic, offset);
		return 0;
	}
	struct virtio_device *device = slot < SLOT_COUNT ? machine->slots[slot] : NULL;

	if (!device)
		return error_set(error, EPROTO, "it touched %#" PRIx64 ", where it has no device",
				 address);
	pthread_mutex_lock(device->lock);
	if (move->is_write) {
		result = virtio_write(device, offset, (uint32_t)*value, error);
		offer_doorbell(machine, device, exit, move);
	} else {
		*value = virtio_read(device, offset, move->size);
	}
	pthread_mutex_unlock(device->lock);
	return result;
}

/* A narrow load keeps the rest of its register, so its answer differs each time. */
static bool is_always_the_same(const struct alcove_exit *exit, const struct decoded_move *move)
{
	uint32_t offset = exit->address % LAYOUT_DEVICE_BYTES;

	return exit->address - offset != LAYOUT_IOAPIC_BASE && virtio_is_stateless(offset) &&
	       fetch_is_lasting(exit->rip) && move->size == sizeof(uint32_t);
}

static int serve_mmio(struct machine *machine, const struct alcove_exit *exit,
		      struct alcove_finish *finish, struct error *error)
{
	struct decoded_move move;

	if (!fetch_move(&machine->fetch, &machine->memory, exit, &move)) {
		*finish = (struct alcove_finish){.flags = ALCOVE_FINISH_FAULT};
		return 0;
	}
	uint64_t value = move.is_write ? decode_stored_value(&move, exit->gpr) : 0;

	if (access_device(machine, exit, &move, &value, error) < 0)
		return -1;
	*finish = (struct alcove_finish){.flags = ALCOVE_FINISH_SKIP, .length = move.length};
	if (is_always_the_same(exit, &move))
		finish->flags |= ALCOVE_FINISH_STANDING;
	if (!move.is_write) {
		finish->flags |= ALCOVE_FINISH_SET_GPR;
		finish->gpr = move.gpr;
		finish->value = decode_loaded_register(&move, exit->gpr, value);
	}
	return 0;
}

static int serve_port(struct machine *machine, const struct alcove_exit *exit,
		      struct alcove_finish *finish, struct error *error)
{
	unsigned int offset = (unsigned int)exit->address - VMM_SERIAL_PORT;
	struct decoded_move in = {.size = exit->size, .gpr = ALCOVE_RAX, .gpr_size = exit->size};
	int result = 0;

	*finish = (struct alcove_finish){.flags = ALCOVE_FINISH_SKIP};
	pthread_mutex_lock(&machine->lock);
	if (exit->is_write) {
		result = console_serial_write(&machine->console, offset,
					      (uint8_t)exit->gpr[ALCOVE_RAX], error);
	} else {
		finish->flags |= ALCOVE_FINISH_SET_GPR;
		finish->value = decode_loaded_register(
			&in, exit->gpr, console_serial_read(&machine->console, offset));
	}
	pthread_mutex_unlock(&machine->lock);
	return result;
}

int machine_serve(struct machine *machine, const struct alcove_exit *exit,
		  struct alcove_finish *finish, struct error *error)
{
	throttle_charge(&machine->access_throttle, 1);
	throttle_wait(&machine->access_throttle);
	throttle_wait(&machine->console.throttle);
	return (exit->reason == ALCOVE_EXIT_MMIO ? serve_mmio : serve_port)(machine, exit, finish,
									    error);
}
