#include "vmm/mounts.h"

#include "vmm/devices/fs.h"

struct volume {
	struct block block;
	pthread_mutex_t lock;
};

/* Devices last as long as the process. */
int mounts_plug(struct machine *machine, const struct vmm_settings *settings,
		void (*fail)(const struct error *error), struct error *error)
{
	static struct volume volumes[ALCOVE_MAX_VOLUMES];
	static struct fs trees[VMM_TREES];

	for (uint32_t i = 0; i < settings->volume_count; i++) {
		bool is_read_only = settings->read_only_volumes & 1U << i;

		if (block_init(&volumes[i].block, &machine->disks, VMM_FD_VOLUMES + (int)i,
			       is_read_only ? BLOCK_READ_ONLY : BLOCK_DURABLE, error) < 0)
			return -1;
		machine_plug(machine, SLOT_FIRST_VOLUME + i, &volumes[i].block.device,
			     &volumes[i].lock);
	}
	/* With a server or without, so that any template serves any zone. */
	for (int tree = 0; tree < VMM_TREES; tree++) {
		struct fs *fs = &trees[tree];

		fs_init(fs, tree == VMM_TREE_HOST ? ALCOVE_SHARE_TAG : ALCOVE_ROOTS_TAG);
		fs->zone_fd = machine->zone_fd;
		fs->fail = fail;
		machine_plug(machine, SLOT_HOST_FS + tree, &fs->device, &machine->lock);
		if (settings->has_file_server[tree] &&
		    fs_connect(fs, VMM_FD_FILE_SERVERS + 2 * tree,
			       VMM_FD_FILE_SERVERS + 2 * tree + 1, error) < 0)
			return -1;
	}
	if (settings->has_file_server[VMM_TREE_HOST])
		fs_await_owner(&trees[VMM_TREE_HOST], &machine->vsock);
	return 0;
}
