/*
 * A virtio-fs device, for one tree of dom0's files. The file server (protocol/share.h) works on the
 * queues itself, and the driver carries doorbells and interrupts, so this only connects them.
 * Needs the machine's lock.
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
	int server_fd; /* vhost-user, or -1 */
	int control_fd;

	/* Set by the caller, after fs_init(). */
	int zone_fd;
	void (*fail)(const struct error *error); /* ends the zone */

	struct vsock_connection owner_channel;
	size_t owner_bytes; /* passed on so far */
	int kick_fds[FS_QUEUES];
	int call_fd;
	uint16_t answers_counted;
	char last_words[FS_LAST_WORDS_BYTES];
};

void fs_init(struct fs *fs, const char *tag);
int fs_connect(struct fs *fs, int server_fd, int control_fd, struct error *error);

/* How many requests the server has answered since the last call, on the zone's word. */
uint16_t fs_count_answers(struct fs *fs);

/* Passes what init sends to ALCOVE_INIT_OWNER_PORT on to the server's launcher. */
void fs_await_owner(struct fs *fs, struct vsock *vsock);

#endif
