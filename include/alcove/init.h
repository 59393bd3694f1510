/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a zone's VMM and its init, over vsock. Integers are little-endian.
 *
 * Init connects to ALCOVE_INIT_CONTROL_PORT and reports READY, having seen nothing of its workload.
 * The VMM then sends orders. Each order and report is a struct alcove_init_header and its payload.
 * Every standard stream of a process is a connection of its own, which init makes, so that each has
 * its own flow control and end of file. A payload may grow at its end: a longer one is read as far
 * as it is known, and a shorter one is padded with zeros. A snapshot holds a running init, so all
 * of this is a stored format, and only ever grows.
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
#define ALCOVE_ROOTS_TAG                                                                           \
	"roots" /* the file system of an engine's roots, or of what is reviewed                    \
		 */
#define ALCOVE_REHEARSAL_FOLDER "/dev/helpers" /* where a rehearsal may find alcove-init */
#define ALCOVE_MAX_VOLUMES 8
#define ALCOVE_MAX_REVIEWS 16

#define ALCOVE_MAX_SPEC_BYTES (2U << 20)
#define ALCOVE_MAX_PROCESSES 256 /* at once, in one zone */
#define ALCOVE_MAIN_PROCESS 1	 /* the VMM numbers processes from here, and reuses no number */
#define ALCOVE_FAILURE_TEXT_BYTES 252
#define ALCOVE_PROGRAM_TEXT_BYTES 168
#define ALCOVE_QUESTION_BYTES 8184
#define ALCOVE_LOOKUP_BYTES 512

#define ALCOVE_UNFLUSHED_TEXT "cannot flush" /* starts the text of such a failure */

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
	ALCOVE_ORDER_EXEC = 3,	 /* a spec: add a process to a container */
	ALCOVE_ORDER_SIGNAL = 4, /* uint32_t */
	ALCOVE_ORDER_RESIZE = 5, /* struct alcove_window */
	ALCOVE_ORDER_USAGE = 6,	 /* nothing; answered by ALCOVE_REPORT_USAGE */
	/* Identity fields: unasked before CREATE, if the zone has an identity; later, an answer. */
	ALCOVE_ORDER_IDENTITY = 7,
	ALCOVE_ORDER_RENEW = 8, /* nothing: the identity may be out of date, so ask for all of it */
	/* Adjustment fields, for the container whose main process it names. Each gets an answer. */
	ALCOVE_ORDER_ADJUST = 9,
	ALCOVE_ORDER_END = 10,	 /* uint32_t, ALCOVE_END_*: kill every process */
	ALCOVE_ORDER_TRIM = 11,	 /* nothing: free the file cache, for the balloon to report */
	ALCOVE_ORDER_CLOCK = 12, /* int64_t: step the clock by so many ns, and report it */
	ALCOVE_ORDER_HOLD = 13,	 /* nothing: freeze the workload; answered by ALCOVE_REPORT_HELD */
	/*
	 * Thaw it. For a zone that goes on from a saved state, there is a struct alcove_wake and
	 * then a spec, with its identity and any new HOSTNAME. Its connections are reset first.
	 */
	ALCOVE_ORDER_GO_ON = 14,
	ALCOVE_ORDER_ANSWER = 15, /* a look-up's asker, and then a DNS message */
	/*
	 * For a template, before any other order: mount the image, read the first pages of what a
	 * spec's ARG and ENV name, keep its HOST_ROOTS, and report READY again.
	 */
	ALCOVE_ORDER_PREPARE = 16,
	ALCOVE_ORDER_DROWSE = 17, /* nothing; answered by ALCOVE_REPORT_DROWSY */
};

enum alcove_report {
	ALCOVE_REPORT_READY = 1,   /* struct alcove_ready */
	ALCOVE_REPORT_STARTED = 2, /* nothing; with ALCOVE_SPEC_HOLD, it is ready to */
	ALCOVE_REPORT_FAILED = 3,  /* struct alcove_failure: instead of STARTED, and final */
	ALCOVE_REPORT_DIED = 4,	   /* nothing: only a bounded amount of output is still to come */
	/* struct alcove_ending. All output is sent; after the main process, disks are flushed. */
	ALCOVE_REPORT_ENDED = 5,
	ALCOVE_REPORT_USAGE = 6,    /* struct alcove_usage */
	ALCOVE_REPORT_QUESTION = 7, /* struct alcove_question; the next must wait for its answer */
	ALCOVE_REPORT_PROGRAM = 8,  /* struct alcove_program */
	ALCOVE_REPORT_ADJUSTED = 9, /* struct alcove_adjusted */
	ALCOVE_REPORT_CLOCK = 10,   /* uint64_t: ns since 1970 */
	ALCOVE_REPORT_HELD = 11,    /* struct alcove_failure, whose text is empty if it is */
	ALCOVE_REPORT_RESET = 12, /* nothing: its old connections are gone, and new ones may come */
	ALCOVE_REPORT_LOOKUP = 13, /* struct alcove_lookup; it may go unanswered */
	ALCOVE_REPORT_DROWSY = 14, /* struct alcove_drowsy */
};

#define ALCOVE_READY_DROWSES 0x1 /* it knows ALCOVE_ORDER_DROWSE */

struct alcove_ready {
	uint32_t version; /* ALCOVE_INIT_VERSION */
	uint32_t abilities;
};

#define ALCOVE_END_DISPOSABLE 0x1 /* the zone's own disk need not be flushed */

struct alcove_wake {
	uint64_t realtime_ns; /* dom0's clock; only the first order's is used */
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

#define ALCOVE_ENDING_SIGNAL 0x1     /* code is 128 plus the signal */
#define ALCOVE_ENDING_OOM 0x2	     /* the kernel killed for memory while the process ran */
#define ALCOVE_ENDING_DISK_FULL 0x4  /* the zone's disk had no room left */
#define ALCOVE_ENDING_UNFLUSHED 0x8  /* the zone's own disk could not be flushed */
#define ALCOVE_ENDING_UNCHANGED 0x10 /* its review mounts are the same as the host's trees */
#define ALCOVE_ENDING_TIMEOUT 0x20   /* see ALCOVE_SPEC_TIMEOUT */

struct alcove_ending {
	uint32_t code; /* 0 to 255 */
	uint32_t flags;
};

struct alcove_usage {
	uint64_t memory_bytes;
	uint64_t memory_limit_bytes;
	uint64_t pids;
	uint64_t cpu_us;
	uint64_t oom_kills;
};

/* Nothing shorter is worth a doze. */
#define ALCOVE_SHORTEST_DOZE_MS 20000

struct alcove_drowsy {
	/* For so long no timer matters, unless something comes from outside; or 0. */
	uint64_t free_ms;
	struct alcove_usage usage; /* which then stays as it is */
};

struct alcove_adjusted {
	struct alcove_usage usage;		     /* only if the order had no fields */
	char failure[ALCOVE_FAILURE_TEXT_BYTES + 4]; /* empty if all went well */
};

enum alcove_question_kind {
	ALCOVE_ASK_RENEW_TOKEN = 1, /* for SPIFFE_ID, TOKEN with its renewal, and both bundles */
	ALCOVE_ASK_RENEW_ALL = 2,   /* for those, and SVID with its key and renewal */
	ALCOVE_ASK_TOKEN = 3,	    /* audiences; for SPIFFE_ID and TOKEN */
	ALCOVE_ASK_VALIDATE = 4,    /* an audience and a token; for SPIFFE_ID and the claims */
};

/* It does not say who asks. The agent knows that from the channel. */
struct alcove_question {
	uint32_t kind;
	uint32_t length;
	char words[ALCOVE_QUESTION_BYTES]; /* strings of printable ASCII, each with its NUL */
};

/* A DNS query to ALCOVE_NET_RESOLVER. A longer one is cut, which leaves its question whole. */
struct alcove_lookup {
	uint64_t asker;	    /* means something to init alone */
	uint32_t is_stream; /* it came over TCP */
	uint32_t length;
	uint8_t query[ALCOVE_LOOKUP_BYTES];
};

/* Some process in the zone has begun to run this. */
struct alcove_program {
	uint32_t uid;
	char text[ALCOVE_PROGRAM_TEXT_BYTES];
};

/*
 * A spec is a run of fields, each one byte of tag and a string with its NUL. Numbers are decimal,
 * and a flag's string is empty. Fields marked * repeat; otherwise the last one counts. An unknown
 * tag fails the process. A number that is left out below had a meaning once, and is not reused.
 */
enum alcove_spec_tag {
	/* For any process. An exec inherits ENV, CWD and USER, and its own fields override them. */
	ALCOVE_SPEC_ARG = 1,	  /* * the command, then its arguments */
	ALCOVE_SPEC_ENV = 2,	  /* * NAME=VALUE; PATH, HOME, HOSTNAME and TERM have defaults */
	ALCOVE_SPEC_CWD = 3,	  /* made if it is missing, except by an exec; default / */
	ALCOVE_SPEC_USER = 4,	  /* USER[:GROUP], names or numbers; default root */
	ALCOVE_SPEC_TERMINAL = 5, /* "ROWS COLUMNS" */
	ALCOVE_SPEC_STDIN = 6,	  /* flag: without it, input is /dev/null */
	/* For an exec, in place of ARG: send or receive a file tree
	 * (dom0-agent/protocol/tree/tree.h). */
	ALCOVE_SPEC_COPY_OUT = 7, /* a path */
	ALCOVE_SPEC_COPY_IN = 8,  /* a path; needs STDIN */
	/* An exec inherits those that it lacks, but for EXACT_ENV. */
	ALCOVE_SPEC_CONTAINER =
		9, /* for an exec: its container's main process; default the first */
	ALCOVE_SPEC_EXACT_ENV =
		10,		 /* flag: no variable is inherited, and only HOME has a default */
	ALCOVE_SPEC_GROUPS = 11, /* all supplementary groups, with spaces between */
	/*
	 * "BOUNDING EFFECTIVE PERMITTED INHERITABLE AMBIENT", as masks. With BOUNDING alone, root
	 * has those and other users none. The default is ALCOVE_DEFAULT_CAPABILITIES.
	 */
	ALCOVE_SPEC_CAPABILITY_SETS = 12,
	ALCOVE_SPEC_NO_NEW_PRIVILEGES = 13, /* 0 or 1 */
	ALCOVE_SPEC_UMASK = 14,
	ALCOVE_SPEC_OOM_SCORE = 15,
	ALCOVE_SPEC_TREE_VERSION = 16, /* for a copy: what its client speaks; default 1 */
	ALCOVE_SPEC_REVIEW = 17, /* text, for an exec in place of ARG: see <alcove/review.h> */
	/*
	 * For an exec in place of ARG: send what the root has beyond its image, as an OCI layer
	 * with no trace of the exec's TRUST. With 1 and not 0, the workload is frozen meanwhile.
	 */
	ALCOVE_SPEC_COMMIT = 18,
	ALCOVE_SPEC_LEAVE_OUT = 19, /* * for COMMIT: the path of a mount */
	ALCOVE_SPEC_TIMEOUT = 20,   /* for an exec: after so many ms, its session is killed */
	/*
	 * For an exec in place of ARG. "processes" sends a line for each of the container's, with
	 * the columns of enum alcove_process_column between tabs. "changes" sends "A", "C" or "D",
	 * a space, a path and a NUL for each that a COMMIT would carry. "files" sends the whole
	 * root as a tar file. Those two take LEAVE_OUT and TRUST as a COMMIT does.
	 */
	ALCOVE_SPEC_SURVEY = 21,
	ALCOVE_SPEC_EXTRA_GROUP =
		22, /* * of a container, for all its processes: a name or a number */
	/* For an exec in place of ARG: join its streams to this TCP port of localhost. */
	ALCOVE_SPEC_DIAL = 23,

	/* For a container; they hold for its execs too, which may add RLIMIT and repeat TRUST. */
	ALCOVE_SPEC_HOSTNAME = 32,
	ALCOVE_SPEC_RLIMIT = 35,     /* * "RESOURCE SOFT HARD", numbers; -1 is unlimited */
	ALCOVE_SPEC_SYSCTL = 38,     /* * NAME=VALUE */
	ALCOVE_SPEC_READ_ONLY = 39,  /* flag */
	ALCOVE_SPEC_INIT = 40,	     /* flag: PID 1 reaps orphans and passes signals on */
	ALCOVE_SPEC_PRIVILEGED = 41, /* flag: it may open every device of the zone's kernel */
	ALCOVE_SPEC_IDLE = 43,	     /* flag, in place of ARG: run nothing, and end on SIGKILL */
	/* flag: the disk goes when the workload ends, unless a signal was ordered, as for a restart
	 */
	ALCOVE_SPEC_DISPOSABLE = 44,
	ALCOVE_SPEC_NO_NETWORK = 47, /* flag: loopback only */
	/*
	 * A PEM certificate to trust beside the image's own roots. It sets ALCOVE_TRUST_VARIABLES,
	 * overriding the ENV fields that come before it, and giving way to those after it.
	 * GIT_SSL_CAINFO is only ever overridden.
	 */
	ALCOVE_SPEC_TRUST = 48,
	ALCOVE_SPEC_REPORT_PROGRAMS = 49, /* flag: send ALCOVE_REPORT_PROGRAM */
	/*
	 * An entry of the file system ALCOVE_ROOTS_TAG, in place of the image under the zone's
	 * disk. A zone may hold several such containers.
	 */
	ALCOVE_SPEC_ROOT = 50,
	/*
	 * * "TYPE OPTIONS SOURCE PATH", mounted in order; a container has no others. Beside the
	 * kernel's own types there are "bind", whose source is an entry of ALCOVE_SHARE_TAG;
	 * "volume", whose source counts the disks after the zone's own, from 0; "shm", a tmpfs that
	 * all who name its source share; "review", an overlay on an entry of ALCOVE_ROOTS_TAG;
	 * "copy", a tmpfs that starts with what it covers; and "resolver", a file that names the
	 * gateway.
	 */
	ALCOVE_SPEC_MOUNT = 51,
	ALCOVE_SPEC_DEVICE = 52,	 /* * "MAJOR MINOR MODE UID GID PATH", a character device */
	ALCOVE_SPEC_MASKED_PATH = 53,	 /* * */
	ALCOVE_SPEC_READ_ONLY_PATH = 54, /* * */
	ALCOVE_SPEC_SECCOMP = 55,	 /* "FLAGS PROGRAM", the program in hexadecimal */
	ALCOVE_SPEC_JOIN = 56, /* * "CLONE_FLAG PROCESS": shares that container's namespace */
	ALCOVE_SPEC_HOLD = 57, /* flag: the command waits for ALCOVE_SPEC_RELEASE */
	ALCOVE_SPEC_DOMAINNAME = 58,
	ALCOVE_SPEC_CGROUP = 59, /* * FILE=VALUE, for its cgroup; also an adjustment */
	/* flag: no default seccomp filter. SECCOMP, PRIVILEGED and ROOT each imply it. */
	ALCOVE_SPEC_UNCONFINED = 60,
	ALCOVE_SPEC_FILE = 61, /* * "PATH TEXT": replaces a file of the root, before any mount */
	/* flag: map the first pages of the command, and then run init's own stand-in for it */
	ALCOVE_SPEC_REHEARSE = 62,
	ALCOVE_SPEC_NAME_OWNER = 63, /* flag: a file server waits at ALCOVE_INIT_OWNER_PORT */
	/* With the first TRUST, or a template: PEM certificates for any root that has no bundle. */
	ALCOVE_SPEC_HOST_ROOTS = 70,

	/* For ALCOVE_ORDER_ADJUST. */
	/*
	 * * "INTERFACE REQUEST", an rtnetlink request in hexadecimal, which init makes name that
	 * interface. Together they replace those of the last order that had any.
	 */
	ALCOVE_SPEC_NETLINK = 80,
	ALCOVE_SPEC_SIGNAL_ALL = 81, /* a signal for every process in the container */
	ALCOVE_SPEC_RELEASE = 82,    /* flag */
	ALCOVE_SPEC_RESOLVER = 83,   /* flag: send ALCOVE_REPORT_LOOKUP from now on */

	/* For ALCOVE_ORDER_IDENTITY, and for no process. */
	ALCOVE_SPEC_SPIFFE_ID = 96,
	ALCOVE_SPEC_TOKEN = 97,
	ALCOVE_SPEC_TOKEN_RENEWAL = 98, /* in how many ms to ask again */
	ALCOVE_SPEC_SVID = 99,		/* PEM: the leaf, then its chain */
	ALCOVE_SPEC_SVID_KEY = 100,	/* PEM, PKCS #8 */
	ALCOVE_SPEC_SVID_RENEWAL = 101,
	ALCOVE_SPEC_BUNDLE = 102,	  /* PEM */
	ALCOVE_SPEC_JWT_BUNDLE = 103,	  /* a JWK set */
	ALCOVE_SPEC_CLAIM_TEXT = 104,	  /* * NAME=VALUE */
	ALCOVE_SPEC_CLAIM_NUMBER = 105,	  /* * NAME=VALUE */
	ALCOVE_SPEC_CLAIM_AUDIENCE = 106, /* * */
	/* Either of these is the whole answer, and holds the reason. */
	ALCOVE_SPEC_REFUSAL = 107, /* the question is at fault */
	ALCOVE_SPEC_OUTAGE = 108,  /* it may be answered later */
};

enum alcove_process_column {
	ALCOVE_PROCESS_USER,
	ALCOVE_PROCESS_UID,
	ALCOVE_PROCESS_PID,
	ALCOVE_PROCESS_PARENT,
	ALCOVE_PROCESS_STATE,
	ALCOVE_PROCESS_TERMINAL,
	ALCOVE_PROCESS_AGE_MS,
	ALCOVE_PROCESS_CPU_MS,
	ALCOVE_PROCESS_VIRTUAL_KIB,
	ALCOVE_PROCESS_RESIDENT_KIB,
	ALCOVE_PROCESS_TOTAL_KIB, /* of the zone */
	ALCOVE_PROCESS_NAME,
	ALCOVE_PROCESS_ARGUMENTS,
	ALCOVE_PROCESS_COLUMNS,
};

/* Each names a file of certificates to some family of TLS clients. */
#define ALCOVE_TRUST_VARIABLES                                                                     \
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",     \
		"NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO",                       \
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE"

/* Docker's fourteen. */
#define ALCOVE_DEFAULT_CAPABILITIES 0xa80425fbULL

#endif
