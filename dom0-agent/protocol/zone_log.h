/*
 * A zone's output log and console log. Each is a pair of files, NAME.0 and NAME.1, which the VMM
 * fills in turn, emptying the older when the newer is full. A file is a struct zone_log_header,
 * then records: a struct zone_log_record and its bytes. A new run appends.
 *
 * The bytes are the zone's, so the agent only opens the files, and its client reads them.
 */
#ifndef ALCOVE_PROTOCOL_ZONE_LOG_H
#define ALCOVE_PROTOCOL_ZONE_LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "protocol/stream.h"

#define ZONE_LOG_OUTPUT "output"
#define ZONE_LOG_CONSOLE "console"
#define ZONE_LOG_MAGIC 0x474c4c41 /* "ALLG" */
#define ZONE_LOG_VERSION 1

struct zone_log_header {
	uint32_t magic;
	uint32_t version;
	uint64_t generation; /* from 1; it lives in the file numbered generation % 2 */
};

struct zone_log_record {
	uint64_t realtime_ns;
	uint32_t stream; /* STREAM_STDOUT or STREAM_STDERR */
	uint32_t length; /* 1 to STREAM_MAX_PAYLOAD_BYTES; records are not lines */
};

/* Opens both files of the log called name, making them if they are missing. */
int zone_log_open(int folder_fd, const char *name, bool writable, int fds[2], struct error *error);

/* Starts zeroed, except for fds. */
struct zone_log_reader {
	int fds[2];
	uint64_t generation;
	uint64_t offset;
};

/*
 * Returns 1 with the next record and its bytes, 0 if there is none yet, or -1. To follow a log,
 * call again when either file changes (inotify on /proc/self/fd/N), until the run is over.
 */
int zone_log_read(struct zone_log_reader *reader, struct zone_log_record *record,
		  char bytes[STREAM_MAX_PAYLOAD_BYTES], struct error *error);

struct zone_log_writer {
	struct zone_log_reader end;
	uint64_t file_limit_bytes;
};

/* Finds the end of the log, and drops a record that a crash cut short. */
int zone_log_resume(struct zone_log_writer *writer, const int fds[2], uint64_t limit_bytes,
		    struct error *error);

/* Returns 0, or -1 with errno. */
int zone_log_append(struct zone_log_writer *writer, enum stream_type stream, const void *bytes,
		    size_t length);

/* Makes what was appended survive a power cut. It may run beside an append. */
void zone_log_sync(const struct zone_log_writer *writer);

#endif
