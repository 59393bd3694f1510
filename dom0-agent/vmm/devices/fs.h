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
	struct byte_queue owner_bytes; /* passed on so far */
	int kick_fds[SHARE_QUEUES];
	int call_fd;
	int events_fd; /* see SHARE_WATCHING; -1 until then */
	bool is_settling;
	bool is_restored; /* and has not settled since */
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

/* For a zone whose init has sent that already. */
int fs_take_owner(struct fs trees[SHARE_MAX_SERVERS], const char *bytes, size_t length,
		  struct error *error);

/* Has the server stop, and passes on each piece of its state. fs_go_on() follows in any case. */
int fs_save(struct fs *fs, int (*put)(void *to, const void *piece, size_t length, struct error *),
	    void *to, struct error *error);
void fs_go_on(struct fs *fs);

/* Gives a new server one of those pieces; and after the last, the queues. */
int fs_restore(struct fs *fs, const void *piece, size_t length, struct error *error);
void fs_resume(struct fs *fs);

#endif
