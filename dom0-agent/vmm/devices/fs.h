/*
 * The virtio-fs device of a zone's host directories. The file server (lib/share.h) works on the
 * queues itself, so this only passes doorbells and interrupts on. Needs the machine's lock.
 */
#ifndef ALCOVE_VMM_FS_H
#define ALCOVE_VMM_FS_H

#include <linux/virtio_fs.h>

#include "vmm/devices/vsock.h"

#define FS_QUEUES 2 /* for urgent requests, and for the rest */
#define FS_LAST_WORDS_BYTES 200

struct fs {
	struct virtio_device device;
	struct virtio_fs_config config;
	/* Set by the caller of fs_init(). */
	int server_fd; /* vhost-user */
	int control_fd;
	int zone_fd;
	void (*fail)(const struct error *error); /* ends the zone */

	struct vsock_connection owner_channel;
	size_t owner_bytes; /* passed on so far */
	int kick_fds[FS_QUEUES];
	int call_fd;
	bool is_started;
	char last_words[FS_LAST_WORDS_BYTES];
};

int fs_init(struct fs *fs, struct vsock *vsock, struct error *error);

#endif
