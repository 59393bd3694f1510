/*
 * The file that holds a zone's state: a run of sections, each a header and its bytes. Each checksum
 * covers all that came before it too, and the last section says that it is the last. The first is
 * STATE_FORMAT. A section may grow at its end, as message.h has it; one of an unknown kind, or
 * anything else that an older reader would get wrong, needs a new version.
 */
#ifndef ALCOVE_VMM_STATE_FILE_H
#define ALCOVE_VMM_STATE_FILE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "vmm/shortage.h"

#define STATE_VERSION 1

/* The comments say what a section's number is. */
enum state_kind {
	STATE_FORMAT = 0x76636c41, /* STATE_VERSION */
	STATE_END = 1,
	STATE_MACHINE = 2,
	STATE_PAGES = 3, /* their address */
	STATE_VCPU = 4,	 /* its own */
	STATE_IOAPIC = 5,
	STATE_DEVICE = 6, /* its slot */
	STATE_MOVES = 7,  /* only in a template */
	STATE_OWNER = 8,
	STATE_SERVER = 9, /* its tree */
	STATE_SESSION = 10,
	STATE_PROCESS = 11,    /* its own */
	STATE_CONNECTION = 12, /* its port, like the next two */
	STATE_OUTGOING = 13,
	STATE_HELD = 14,
	STATE_RESETS = 15,
	STATE_REPORTS = 16,
	STATE_QUESTION = 17,
};

struct state_section {
	uint32_t kind;
	uint32_t bytes;
	uint64_t number;
	uint64_t checksum; /* XXH64 of its bytes, seeded with that of the above and the last one */
};

/* Starts zeroed but for the first members. After a failure, which error has, it does nothing. */
struct state_file {
	int fd;
	struct error *error;
	struct shortage *shortage; /* to spare dom0's disk; or NULL */
	bool has_failed;
	off_t offset;
	uint64_t checksum;
};

/* Each returns -1 if this or any earlier call has failed. */
int state_file_put(struct state_file *file, enum state_kind kind, uint64_t number,
		   const void *bytes, size_t length);

/* Reads a header. It passes over the first section, which it checks. */
int state_file_next(struct state_file *file, struct state_section *section);
/* Reads that section's bytes, and checks both. */
int state_file_get(struct state_file *file, const struct state_section *section, void *bytes);

int state_file_refuse(struct state_file *file, const char *what);

#endif
