/*
 * A virtio-fs device, for one tree of dom0's files. The file server (protocol/share.h) works on the
 * queues itself, and the driver carries doorbells and interrupts, so this only connects them.
 * Needs the machine's lock.
 */
#ifndef ALCOVE_VMM_FS_H
#define ALCOVE_VMM_FS_H

#include <linux/virtio_fs.h>

#include "protocol/share.h"
#include "vmm/devices/vsock.h"

#define FS_LAST_WORDS_BYTES 200

struct fs_link {
	int server_fd, control_fd;
	int zone_fd, tally_fd;
	struct share_tally *tally; /* NULL if there is no server */
	uint32_t row;
	uint64_t operations_per_second, bytes_per_second;
};

struct fs {
	struct virtio_device device;
	struct virtio_fs_config config;
	struct fs_link link;

	/* Set by the caller, after fs_init(). */
	void (*fail)(const struct error *error); /* ends the zone */
	void (*settled)(void *owner);		 /* answers fs_settle() */
	void *owner;

	struct vsock_connection owner_channel;
	size_t owner_bytes; /* passed on so far */
	int kick_fds[SHARE_QUEUES];
	int call_fd;
	int events_fd; /* see SHARE_WATCHING; -1 until then */
	bool is_settling;
	char last_words[FS_LAST_WORDS_BYTES];
};

void fs_init(struct fs *fs, const char *tag);
int fs_connect(struct fs *fs, const struct fs_link *link, struct error *error);

/* How many the server has taken. */
uint64_t fs_count_requests(const struct fs *fs);

/* Whether the zone has every change that the host has made until now. */
bool fs_is_settled(const struct fs *fs);
/* Asks to be told when that has become so for the changes until now. */
void fs_settle(struct fs *fs);

/* Passes what init sends to ALCOVE_INIT_OWNER_PORT on to each server's launcher. */
void fs_await_owner(struct fs trees[SHARE_MAX_SERVERS], struct vsock *vsock);

#endif
