/* What vmm_launch() hands to alcove-vmm, which takes no arguments. */
#ifndef ALCOVE_PROTOCOL_VMM_START_H
#define ALCOVE_PROTOCOL_VMM_START_H

#include <stdint.h>
#include <sys/un.h>

#include "base/error.h"
#include "protocol/spec.h"
#include "protocol/vmm.h"

/* The VMM's one serial port. */
#define VMM_SERIAL_PORT 0x3f8
#define VMM_SERIAL_PORT_COUNT 8

/* Those marked "optional" may be closed. */
enum vmm_fd {
	VMM_FD_SETTINGS = 3, /* a file: struct vmm_settings */
	VMM_FD_SPEC,	     /* a file */
	VMM_FD_ZONE,
	VMM_FD_KERNEL, /* not for a copy, like the next */
	VMM_FD_INIT,
	VMM_FD_SNAPSHOT, /* not for a plain boot */
	VMM_FD_IMAGE,
	VMM_FD_DISK,
	VMM_FD_LISTENER, /* optional */
	VMM_FD_ANSWER,
	VMM_FD_STREAM, /* optional */
	VMM_FD_EXIT,   /* optional, together with the logs */
	VMM_FD_OUTPUT_LOG,
	VMM_FD_CONSOLE_LOG = VMM_FD_OUTPUT_LOG + 2,
	/* Optional, like the rest. For each tree, its server and then that one's control socket. */
	VMM_FD_FILE_SERVERS = VMM_FD_CONSOLE_LOG + 2,
	VMM_FD_TALLY = VMM_FD_FILE_SERVERS + 2 * VMM_TREES, /* with any: struct share_tally */
	VMM_FD_IDENTITY,
	VMM_FD_SPOOL,
	VMM_FD_VOLUMES,
	VMM_FD_LOWER_LAYERS = VMM_FD_VOLUMES + ALCOVE_MAX_VOLUMES,
	VMM_FD_DERIVED_STATE = VMM_FD_LOWER_LAYERS + DISK_MAX_LAYERS - 1, /* with VMM_DERIVES */
	VMM_FD_COUNT,
};

struct vmm_settings {
	uint32_t version;
	uint32_t uid;
	uint32_t flags;
	uint32_t origin; /* enum vmm_origin */
	uint32_t has_listener;
	uint32_t has_stream;
	uint32_t has_file_server[VMM_TREES];
	uint32_t has_identity;
	uint32_t has_spool;
	uint32_t volume_count;
	uint32_t read_only_volumes;
	uint64_t log_bytes;
	uint64_t timeout_ms;
	uint64_t boot_timeout_ms;
	struct vmm_rates rates;
	uint64_t lower_count;
};

#define VMM_SETTINGS_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct vmm_settings, rates.device_accesses)

/* Returns a memory file that holds the spec, which is how specs reach a VMM. */
int vmm_spec_file(const struct spec *spec, struct error *error);

#endif
