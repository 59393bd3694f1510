/*
 * How the agent starts and drives alcove-vmm, which holds one run of one zone.
 *
 * The agent supplies a folder, a uid, a cgroup, the image's disk and a writable disk (see
 * blank_disk.h). The VMM outlives the agent, and exits when the run is over, having written the
 * exit record. It leaves nothing for a slow client to wait on: unread output stays in that client's
 * socket. Killing the VMM is always safe, and destroys the zone.
 *
 * To adopt a VMM again, call vmm_open_process(). To copy files from or to a stopped zone, launch it
 * with ALCOVE_SPEC_IDLE and VMM_UNRECORDED, exec the copy, send VMM_END, and wait for the VMM.
 *
 * A zone with an identity has a packet socket from its VMM to the agent, the identity link. The VMM
 * sends a struct alcove_question, and the agent answers with identity fields (<alcove/init.h>). The
 * link given to a launch starts with an answer to ALCOVE_ASK_RENEW_ALL, for which the zone waits.
 *
 * Every reply and record is validated here, because a VMM may be subverted. message.h says how they
 * may grow.
 */
#ifndef ALCOVE_PROTOCOL_VMM_H
#define ALCOVE_PROTOCOL_VMM_H

#include <alcove/init.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "protocol/disk_layers.h"
#include "protocol/message.h"
#include "protocol/spec.h"
#include "protocol/stream.h"

#define VMM_PROTOCOL_VERSION 1
#define VMM_TEXT_BYTES 256
#define VMM_DIGEST_BYTES 72

/* Files that vmm_launch() makes in the zone's folder, beside the logs of zone_log.h. */
#define VMM_SOCKET_NAME "vmm.sock"
#define VMM_EXIT_NAME "exit"

enum vmm_reason {
	VMM_REASON_EXITED = 1, /* also a command that could not start: 125, 126 or 127 */
	VMM_REASON_SIGNAL = 2,
	VMM_REASON_OOM = 3,
	VMM_REASON_TIMEOUT = 4, /* 137 */
	VMM_REASON_PANIC = 5,	/* 125, like the next */
	VMM_REASON_BOOT_FAILED = 6,
	VMM_REASON_DISK_FULL = 7,   /* the zone's own, with the workload's code */
	VMM_REASON_HOST_MEMORY = 8, /* 137, like the next */
	VMM_REASON_DESTROYED = 9,
	VMM_REASON_SUSPENDED = 10, /* 125 */
};

/* How a run or a process ended: the exit record, and the last frame of a stream. */
struct vmm_exit {
	uint32_t version; /* VMM_PROTOCOL_VERSION */
	uint32_t reason;  /* enum vmm_reason */
	uint32_t code;	  /* 0 to 255 */
	uint32_t flags;	  /* VMM_EXIT_*, in the record */
	uint64_t realtime_ns;
	char text[VMM_TEXT_BYTES]; /* printable ASCII for the user; empty after an ordinary exit */
};

#define VMM_EXIT_UNCHANGED 0x1 /* init said ALCOVE_ENDING_UNCHANGED */
#define VMM_EXIT_UNSTARTED 0x2 /* the workload never ran */

#define VMM_EXIT_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct vmm_exit, text)

/* The process reads input (its spec has ALCOVE_SPEC_STDIN), and this client may supply it. */
#define VMM_STDIN 0x1
/* Input ends when this client's input ends or it leaves. Clear it for terminals and "run -d -i". */
#define VMM_STDIN_ONCE 0x2
/*
 * For a launch: leave the logs and the exit record of the last run alone.
 * For an exec: keep its end out of the audit log.
 */
#define VMM_UNRECORDED 0x4
/*
 * For a launch: the disk need not survive a crash of the host, so it is never flushed there.
 * For an end: the disk is about to be removed.
 */
#define VMM_DISPOSABLE 0x8
/* The process is killed when this client leaves, and the main process takes the zone with it. */
#define VMM_BOUND 0x10
/* For a launch: the main process's output goes to its clients alone. */
#define VMM_UNLOGGED 0x20
/* For an exec: the spec is that of a further container. */
#define VMM_NEW_CONTAINER 0x40
/* For an exec: answer once it has started. Code 127 fails with ENOENT, and 126 with EACCES. */
#define VMM_AWAIT_START 0x80
/* For an end: waiting for the host to have room counts as making no progress. */
#define VMM_URGENT 0x200
/* For a capture: the state gets the zone's pages and vCPUs too. */
#define VMM_WITH_MEMORY 0x400
/*
 * For a capture or a launch: the state belongs with the disk as it is. The VMM empties it, durably,
 * before the zone goes on. So for as long as it has any bytes, the zone can be resumed from it.
 */
#define VMM_SUSPENSION 0x800
/* For a capture: refuse if any client is attached. */
#define VMM_IF_ALONE 0x1000
/* For a launch of a copy: see derived in struct vmm_launch. */
#define VMM_DERIVES 0x2000
/* For VMM_IDENTITY: a zone that dozes is not woken for it. */
#define VMM_WHEN_AWAKE 0x4000

/* In the text of an exit whose zone did not finish its flush. */
#define VMM_CUT_SHORT_TEXT "the zone was destroyed before it had flushed its files"

/* What a zone can go on from: a frozen or held zone, and a state, which only VMMs read. */
struct vmm_template {
	int zone_fd;
	int state_fd;
	/* The caller's own notes. */
	char kernel_digest[VMM_DIGEST_BYTES];
	bool has_host_roots;
};

#define VMM_NO_TEMPLATE ((struct vmm_template){.zone_fd = -1, .state_fd = -1})

enum vmm_origin {
	VMM_BOOT,
	VMM_COPY,	     /* of the template, whose size and kernel it has */
	VMM_COPY_TO_WARM_UP, /* see ALCOVE_COPY_TEACH */
	/*
	 * Boots, and fills in the template, for the caller to close. The VMM runs nothing: it
	 * answers when init waits for orders, and exits. The caller then freezes the zone.
	 */
	VMM_BOOT_TEMPLATE,
	/* These go on with the workload that was captured. The spec is for ALCOVE_ORDER_GO_ON. */
	VMM_FORK,	   /* a copy of a frozen clone */
	VMM_FORK_AS_CLONE, /* of a zone that is held */
	VMM_RESTORE,	   /* from a state with memory; it needs no zone */
};

enum vmm_tree {
	VMM_TREE_HOST,	/* ALCOVE_SHARE_TAG */
	VMM_TREE_ROOTS, /* ALCOVE_ROOTS_TAG */
	VMM_TREES,
};

/* See protocol/share.h. */
struct vmm_file_server {
	bool is_present;
	int server_fd; /* the other end of SHARE_FD_VMM */
	int control_fd;
};

/* Starts zeroed. */
struct vmm_mounts {
	uint32_t volume_count;
	uint32_t read_only_volumes; /* a bit for each */
	int volume_fds[ALCOVE_MAX_VOLUMES];
	struct vmm_file_server servers[VMM_TREES];
};

/* Each is a rate a second, or 0 for no limit. */
struct vmm_rates {
	uint64_t disk_operations; /* of all its disks together, like the next */
	uint64_t disk_bytes;
	uint64_t console_bytes;
	uint64_t device_accesses; /* the exits that reach the VMM */
};

struct vmm_launch {
	const char *helpers; /* the folder of alcove-vmm, alcove-init and zone-kernel */
	const char *label;   /* the zone's name in the hypervisor's list, at most 63 bytes */
	int device_fd;	     /* /dev/alcove */
	int folder_fd;	     /* never given to the VMM; with -1 it takes no requests */
	int cgroup_fd;	     /* the cgroup v2 folder to start in, or -1 */
	int kernel_fd;	     /* an ELF vmlinux, or -1 for zone-kernel */
	int image_fd;	     /* SquashFS, read-only */
	int disk_fd;	     /* ext4, read-write */
	int lower_fds[DISK_MAX_LAYERS - 1]; /* the layers beneath that */
	uint32_t lower_count;
	int stream_fd;	 /* a client attached from the start (vmm_stream_pair), or -1 */
	int identity_fd; /* the VMM's end of the identity link, or -1 */
	int spool_fd;	 /* for the programs that the zone reports (spool.h), or -1 */
	uid_t uid;	 /* also the gid; this zone's alone, and not 0 */
	uint32_t flags;	 /* of those above */
	uint32_t vcpus;
	uint64_t memory_bytes;
	uint64_t log_bytes;	  /* the most that the output log may take; at least 256 KiB */
	uint64_t timeout_ms;	  /* 0: none */
	uint64_t boot_timeout_ms; /* of no progress before the command starts; 0: one minute */
	const struct spec *spec;
	struct vmm_rates rates;
	struct vmm_mounts mounts;
	enum vmm_origin origin;
	struct vmm_template *template;
	/*
	 * With this, the spec is for ALCOVE_ORDER_PREPARE, and the copy becomes a template as with
	 * VMM_BOOT_TEMPLATE.
	 */
	struct vmm_template *derived;
};

struct vmm_process {
	pid_t pid;  /* a child of the caller, which must reap it */
	int pidfd;  /* readable when the run is over */
	int answer; /* for vmm_receive(): one reply, once the command has started or failed */
};

/* Creates the zone and starts its VMM, without waiting. The caller keeps its descriptors. */
int vmm_launch(const struct vmm_launch *launch, struct vmm_process *process, struct error *error);

/* Returns a descriptor of that VMM's zone. */
int vmm_open_zone(int pidfd, struct error *error);

/* Returns a frozen clone of a zone that is held, from which any number of forks can be copied. */
int vmm_freeze_clone(int device_fd, int zone_fd, struct error *error);

/* Returns a pidfd for the folder's VMM, and its pid. Fails with ESRCH if none runs. */
int vmm_open_process(int folder_fd, pid_t *pid, struct error *error);

enum vmm_verb {
	VMM_STATUS = 1,	 /* answered at once */
	VMM_USAGE = 2,	 /* STATUS with fresh usage: answered within half a second */
	VMM_SIGNAL = 3,	 /* process, signal; held back while the zone is paused */
	VMM_RESIZE = 4,	 /* process, window */
	VMM_PAUSE = 5,	 /* stops every vCPU */
	VMM_UNPAUSE = 6, /* and corrects the zone's clock */
	VMM_ATTACH = 7,	 /* flags and a stream: joins the main process; up to 32 clients */
	VMM_EXEC = 8, /* flags, a stream and a spec; answered at once, with the process's number */
	VMM_NETWORK = 10,  /* in place of a stream, a tap for the zone's frames */
	VMM_IDENTITY = 11, /* likewise a new identity link, over which the zone then renews */
	VMM_ADJUST = 12,   /* process and a spec; answered when init has, with its usage */
	VMM_END = 13,  /* reason, flags: kills the workload, flushes and ends; answered at once */
	VMM_TRIM = 14, /* has the zone give its file cache back to the pool */
	/*
	 * flags, an empty file for the state, and perhaps all the layers that the disk is to have
	 * from now on. It is answered once the state is written, and the zone is then held still.
	 * Closing the connection lets it go on, and a byte on it ends the run as suspended.
	 */
	VMM_CAPTURE = 15,
	VMM_WIRE = 17,	   /* in place of a stream, a link to a broker (wire.h) */
	VMM_RESOLVER = 18, /* likewise a link to a relay for DNS (resolver.h) */
};

struct vmm_request {
	uint32_t version; /* vmm_send() fills it in */
	uint32_t verb;
	uint32_t process; /* ALCOVE_MAIN_PROCESS, or what VMM_EXEC answered */
	uint32_t flags;
	union {
		uint32_t signal;
		uint32_t reason; /* enum vmm_reason, or 0 for the workload's own */
	};
	struct alcove_window window;
};

#define VMM_REQUEST_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct vmm_request, window)

enum vmm_state {
	VMM_STATE_BOOTING = 1,
	VMM_STATE_RUNNING = 2,
	VMM_STATE_PAUSED = 3,
};

#define VMM_WAITS_FOR_MEMORY 0x1
#define VMM_WAITS_FOR_DISK 0x2

struct vmm_reply {
	uint32_t version;
	uint32_t error; /* 0, or an errno value with text */
	uint32_t state; /* enum vmm_state */
	union {
		uint32_t process; /* for a launch and VMM_EXEC */
		uint32_t waits;	  /* otherwise: VMM_WAITS_* */
	};
	uint64_t resident_bytes;
	uint64_t disk_read_bytes;
	uint64_t disk_written_bytes;
	struct alcove_usage usage; /* the zone's own word, as of the last VMM_USAGE */
	char text[VMM_TEXT_BYTES];
	uint64_t activity; /* grows with each client, and with all that it sends to a network */
	uint64_t clients;
};

#define VMM_REPLY_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct vmm_reply, text)

/*
 * Connects and sends one request, never blocking. stream_fd may be -1 and spec NULL. Returns a
 * descriptor that becomes readable with the reply. Fails with ESRCH if no VMM runs.
 */
int vmm_send(int folder_fd, const struct vmm_request *request, int stream_fd,
	     const struct spec *spec, struct error *error);

/* The same with any descriptors. */
int vmm_send_fds(int folder_fd, const struct vmm_request *request, const int *fds, size_t count,
		 struct error *error);

/*
 * Waits for the reply (for ever if timeout_ms is -1). A refusal fails with the VMM's own code and
 * text, silence with ETIMEDOUT, and a VMM that has ended with ESRCH. If the answer to a launch is
 * a failure, the VMM is exiting, and the exit record holds the code and the cause.
 */
int vmm_receive(int answer, int timeout_ms, struct vmm_reply *reply, struct error *error);

/* Makes a stream (see stream.h), as root: pair[0] is for the VMM and pair[1] for the client. */
int vmm_stream_pair(int pair[2], struct error *error);

/* Makes an identity link, whose ends are alike. */
int vmm_identity_pair(int pair[2], struct error *error);

#define VMM_QUESTION_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct alcove_question, words)

/*
 * Reads from an identity link, never blocking. Fails with EINVAL if the words are malformed, and
 * otherwise because the link is of no further use.
 */
int vmm_receive_question(int link, struct alcove_question *question, struct error *error);

/* Returns false if there is no valid record: the VMM still runs, or it was killed. */
bool vmm_read_exit(int folder_fd, struct vmm_exit *exit);

/* Returns false unless the frame is a valid STREAM_EXIT. */
bool vmm_exit_from_frame(const struct stream_frame *frame, struct vmm_exit *exit);

/* Checks the ranges, and makes the text printable. */
bool vmm_exit_validate(struct vmm_exit *exit);

/* The reason's name in JSON, such as "boot-failed". */
const char *vmm_reason_name(enum vmm_reason reason);

#endif
