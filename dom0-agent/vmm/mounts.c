#include "vmm/mounts.h"

#include <sys/mman.h>

#include "vmm/devices/fs.h"

struct volume {
	struct block block;
	pthread_mutex_t lock;
};

_Static_assert(VMM_TREES == SHARE_MAX_SERVERS, "each has a row in the tally");

static struct share_tally *map_tally(struct machine *machine, struct error *error)
{
	struct share_tally *tally =
		mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED, VMM_FD_TALLY, 0);

	if (tally == MAP_FAILED) {
		error_from_errno(error, "cannot share memory with the file server");
		return NULL;
	}
	machine->disks.operations.shared = &tally->operations_paid_ns;
	machine->disks.bytes.shared = &tally->bytes_paid_ns;
	return tally;
}

static int connect_server(struct machine *machine, struct fs *fs, int tree, struct error *error)
{
	static struct share_tally *tally;

	if (!tally && !(tally = map_tally(machine, error)))
		return -1;

	struct fs_link link = {
		.server_fd = VMM_FD_FILE_SERVERS + 2 * tree,
		.control_fd = VMM_FD_FILE_SERVERS + 2 * tree + 1,
		.zone_fd = machine->zone_fd,
		.tally_fd = VMM_FD_TALLY,
		.tally = tally,
		.row = (uint32_t)tree,
		.operations_per_second = machine->disks.operations.per_second,
		.bytes_per_second = machine->disks.bytes.per_second,
	};

	barrier_raise(&machine->barrier, fs, &machine->vsock.device, &machine->net.device);
	return fs_connect(fs, &link, error);
}

/*
 * A template has a disk for every volume that a copy may turn out to have. Linux looks for
 * partitions on each as it boots, and finds none in the image. Afterwards a vacant one has no
 * sectors.
 */
static int plug_vacancy(struct machine *machine, struct volume *volume, enum layout_slot slot,
			bool will_boot, struct error *error)
{
	if (block_init(&volume->block, &machine->disks, &(int){VMM_FD_IMAGE}, 1, BLOCK_DISPOSABLE,
		       error) < 0)
		return -1;
	volume->block.mode = BLOCK_READ_ONLY;
	if (!will_boot)
		volume->block.sectors = 0;
	machine_plug(machine, slot, &volume->block.device, &volume->lock);
	machine->vacant_slots |= 1U << slot;
	return 0;
}

/* Devices last as long as the process. */
int mounts_plug(struct machine *machine, const struct vmm_settings *settings,
		void (*fail)(const struct error *error), struct error *error)
{
	static struct volume volumes[ALCOVE_MAX_VOLUMES];
	static struct fs trees[VMM_TREES];

	for (uint32_t i = 0; i < settings->volume_count; i++) {
		bool is_read_only = settings->read_only_volumes & 1U << i;

		if (block_init(&volumes[i].block, &machine->disks, &(int){VMM_FD_VOLUMES + (int)i},
			       1, is_read_only ? BLOCK_READ_ONLY : BLOCK_DURABLE, error) < 0)
			return -1;
		machine_plug(machine, SLOT_FIRST_VOLUME + i, &volumes[i].block.device,
			     &volumes[i].lock);
	}
	for (uint32_t i = settings->volume_count;
	     settings->origin != VMM_BOOT && i < ALCOVE_MAX_VOLUMES; i++)
		if (plug_vacancy(machine, &volumes[i], SLOT_FIRST_VOLUME + i,
				 settings->origin == VMM_BOOT_TEMPLATE, error) < 0)
			return -1;
	/* With a server or without, so that any template serves any zone. */
	for (int tree = 0; tree < VMM_TREES; tree++) {
		struct fs *fs = &trees[tree];

		fs_init(fs, tree == VMM_TREE_HOST ? ALCOVE_SHARE_TAG : ALCOVE_ROOTS_TAG);
		fs->fail = fail;
		machine_plug(machine, SLOT_HOST_FS + tree, &fs->device, &machine->lock);
		if (settings->has_file_server[tree] && connect_server(machine, fs, tree, error) < 0)
			return -1;
	}
	if (settings->has_file_server[VMM_TREE_HOST] || settings->has_file_server[VMM_TREE_ROOTS])
		fs_await_owner(trees, &machine->vsock);
	return 0;
}
