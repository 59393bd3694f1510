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
	static struct fs fs;

	for (uint32_t i = 0; i < settings->volume_count; i++) {
		bool is_read_only = settings->read_only_volumes & 1U << i;

		if (block_init(&volumes[i].block, VMM_FD_VOLUMES + (int)i,
			       is_read_only ? BLOCK_READ_ONLY : BLOCK_DURABLE, error) < 0)
			return -1;
		machine_plug(machine, SLOT_FIRST_VOLUME + i, &volumes[i].block.device,
			     &volumes[i].lock);
	}
	if (!settings->has_file_server)
		return 0;
	fs = (struct fs){.server_fd = VMM_FD_FILE_SERVER,
			 .control_fd = VMM_FD_FILE_SERVER_CONTROL,
			 .zone_fd = machine->zone_fd,
			 .fail = fail};
	if (fs_init(&fs, &machine->vsock, error) < 0)
		return -1;
	machine_plug(machine, SLOT_FS, &fs.device, &machine->lock);
	return 0;
}
