/* Sends FUSE requests straight to the server, as a zone's kernel would, or as none would. */
#ifndef ALCOVE_TESTS_FAKE_KERNEL_H
#define ALCOVE_TESTS_FAKE_KERNEL_H

#include "share/fs/server.h"

#define FAKE_WORKLOAD 100 /* pids */
#define FAKE_REFRESHER 7
#define FAKE_ANSWER_BYTES 8192

struct fake_call {
	struct request request;
	struct iovec parts[2];
	unsigned int finishes;
	uint32_t written;
	struct fuse_out_header header;
	union {
		char bytes[FAKE_ANSWER_BYTES];
		struct fuse_entry_out entry;
		struct fuse_attr_out attributes;
		struct fuse_open_out open;
		struct {
			struct fuse_ioctl_out result;
			struct alcove_notices notices;
		} batch;
	} answer;
};

extern atomic_uint fake_is_unsettled;
extern size_t fake_charged_requests, fake_charged_bytes;

/* With no limits. Its events_fd is -1 where the machine has no fanotify for users. */
struct settings fake_settings(const char *tree);

/* Fills in the header's length. room is for the answer's body. Returns server_take()'s result. */
int fake_send(struct fake_call *call, struct fuse_in_header header, const void *body, size_t length,
	      size_t room);

#endif
