/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a zone's VMM and its init, over vsock. Integers are little-endian.
 *
 * Init connects to ALCOVE_INIT_CONTROL_PORT and reports READY, having seen nothing of its workload.
 * The VMM then sends orders. Each order and report is a struct alcove_init_header and its payload.
 * Every standard stream of a process is a connection of its own, which init makes, so that each has
 * its own flow control and end of file.
 */
#ifndef ALCOVE_INIT_H
#define ALCOVE_INIT_H

#include <stdint.h>

#define ALCOVE_INIT_VERSION 1
#define ALCOVE_INIT_CONTROL_PORT 1
/* Streams are numbered like their descriptors. A terminal uses 0 and 1. */
#define ALCOVE_INIT_STREAM_PORT(process, stream) (4 * (process) + (stream))

/* Before it mounts host directories, init sends a struct alcove_owner to this port. */
#define ALCOVE_INIT_OWNER_PORT 2
#define ALCOVE_SHARE_TAG "host"
#define ALCOVE_MAX_VOLUMES 8

#define ALCOVE_MAX_SPEC_BYTES (2U << 20)
#define ALCOVE_MAX_PROCESSES 256 /* at once, in one zone */
#define ALCOVE_MAIN_PROCESS 1	 /* the VMM numbers processes from here, and reuses no number */
#define ALCOVE_FAILURE_TEXT_BYTES 252

#define ALCOVE_CODE_FAILED 125 /* Alcove itself */
#define ALCOVE_CODE_CANNOT_RUN 126
#define ALCOVE_CODE_NOT_FOUND 127
#define ALCOVE_CODE_KILLED 137

struct alcove_init_header {
	uint32_t type;	  /* enum alcove_order or enum alcove_report */
	uint32_t process; /* the process concerned, or 0 */
	uint32_t length;  /* of the payload */
};

enum alcove_order {
	ALCOVE_ORDER_WAKE = 1,	 /* struct alcove_wake: first of all, and after each pause */
	ALCOVE_ORDER_CREATE = 2, /* a spec: make a container and its main process */
	ALCOVE_ORDER_EXEC = 3,	 /* a spec: add a process to the container */
	ALCOVE_ORDER_SIGNAL = 4, /* uint32_t */
	ALCOVE_ORDER_RESIZE = 5, /* struct alcove_window */
	ALCOVE_ORDER_USAGE = 6,	 /* nothing; answered by ALCOVE_REPORT_USAGE */
};

enum alcove_report {
	ALCOVE_REPORT_READY = 1,   /* uint32_t: ALCOVE_INIT_VERSION */
	ALCOVE_REPORT_STARTED = 2, /* nothing */
	ALCOVE_REPORT_FAILED = 3,  /* struct alcove_failure: instead of STARTED, and final */
	ALCOVE_REPORT_DIED = 4,	   /* nothing: only a bounded amount of output is still to come */
	/* struct alcove_ending. All output is sent; after the main process, disks are flushed. */
	ALCOVE_REPORT_ENDED = 5,
	ALCOVE_REPORT_USAGE = 6, /* struct alcove_usage */
};

struct alcove_wake {
	uint64_t realtime_ns; /* dom0's clock */
	uint8_t seed[32];
};

/* The workload's user, whom ":idmap" makes a host directory's owner. */
struct alcove_owner {
	uint32_t uid;
	uint32_t gid;
};

struct alcove_window {
	uint16_t rows;
	uint16_t columns;
};

struct alcove_failure {
	uint32_t code; /* 125, 126 or 127 */
	char text[ALCOVE_FAILURE_TEXT_BYTES];
};

#define ALCOVE_ENDING_SIGNAL 0x1    /* code is 128 plus the signal */
#define ALCOVE_ENDING_OOM 0x2	    /* the kernel killed for memory while the process ran */
#define ALCOVE_ENDING_DISK_FULL 0x4 /* the zone's disk had no room left */

struct alcove_ending {
	uint32_t code; /* 0 to 255 */
	uint32_t flags;
};

struct alcove_usage {
	uint64_t memory_bytes;
	uint64_t memory_limit_bytes;
	uint64_t pids;
};

/*
 * A spec is a run of fields, each one byte of tag and a string with its NUL. Numbers are decimal,
 * and a flag's string is empty. Fields marked * repeat; otherwise the last one counts. An unknown
 * tag fails the process.
 */
enum alcove_spec_tag {
	/* For any process. An exec inherits ENV, CWD and USER, and its own fields override them. */
	ALCOVE_SPEC_ARG = 1,	  /* * the command, then its arguments */
	ALCOVE_SPEC_ENV = 2,	  /* * NAME=VALUE; PATH, HOME, HOSTNAME and TERM have defaults */
	ALCOVE_SPEC_CWD = 3,	  /* made if it is missing, except by an exec; default / */
	ALCOVE_SPEC_USER = 4,	  /* USER[:GROUP], names or numbers; default root */
	ALCOVE_SPEC_TERMINAL = 5, /* "ROWS COLUMNS" */
	ALCOVE_SPEC_STDIN = 6,	  /* flag: without it, input is /dev/null */
	/* For an exec, in place of ARG: send or receive a file tree (dom0-agent/lib/tree.h). */
	ALCOVE_SPEC_COPY_OUT = 7, /* a path */
	ALCOVE_SPEC_COPY_IN = 8,  /* a path; needs STDIN */

	/* For a container; they hold for its execs too. */
	ALCOVE_SPEC_HOSTNAME = 32,
	ALCOVE_SPEC_HOST = 33,	       /* * a line for /etc/hosts, "ADDRESS\tNAME" */
	ALCOVE_SPEC_CAPABILITIES = 34, /* a mask; default ALCOVE_DEFAULT_CAPABILITIES */
	ALCOVE_SPEC_RLIMIT = 35,       /* * "RESOURCE SOFT HARD", numbers; -1 is unlimited */
	ALCOVE_SPEC_TMPFS = 36,	       /* * PATH[:OPTIONS], as Docker's --tmpfs */
	ALCOVE_SPEC_SHM_BYTES = 37,    /* default 64 MiB */
	ALCOVE_SPEC_SYSCTL = 38,       /* * NAME=VALUE */
	ALCOVE_SPEC_READ_ONLY = 39,    /* flag */
	ALCOVE_SPEC_INIT = 40,	       /* flag: PID 1 reaps orphans and passes signals on */
	ALCOVE_SPEC_PRIVILEGED = 41,   /* flag: every capability and device of the zone's kernel */
	ALCOVE_SPEC_PIDS_LIMIT = 42,
	ALCOVE_SPEC_IDLE = 43, /* flag, in place of ARG: run nothing, and end on SIGKILL */
	/* flag: the disk goes when the workload ends, unless a signal was ordered, as for a restart
	 */
	ALCOVE_SPEC_DISPOSABLE = 44,
	/* * "NUMBER READ_ONLY PATH". These two and TMPFS are mounted in the order of the spec. */
	ALCOVE_SPEC_VOLUME = 45,     /* numbered among the disks that follow the zone's own */
	ALCOVE_SPEC_SHARE = 46,	     /* an entry of the virtio-fs root, named by its number */
	ALCOVE_SPEC_NO_NETWORK = 47, /* flag: loopback only */
};

/* Docker's fourteen. */
#define ALCOVE_DEFAULT_CAPABILITIES 0xa80425fbULL

#endif
