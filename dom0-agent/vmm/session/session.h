/*
 * One run of a zone, as the world outside sees it: its processes, their clients, and its end. This
 * is the state that the folder shares. Above it come the orders to init, then processes and the
 * ending, then the two sources of events (control.h and reports.h), and the loop. Everything in
 * this folder needs the machine's lock.
 */
#ifndef ALCOVE_VMM_SESSION_H
#define ALCOVE_VMM_SESSION_H

#include "protocol/spool.h"
#include "protocol/vmm.h"
#include "vmm/cpu/vcpus.h"
#include "vmm/session/patience.h"

#define LOG_RETRY_MS 250

struct wall_clock {
	int timer;
	uint64_t asked_ns; /* monotonic; 0 unless init owes an answer */
	bool has_stepped;  /* with that question */
	int64_t correction_ns;
	unsigned int looks_left;
};

struct rest {
	enum {
		REST_AWAKE,
		REST_ASKED,
		REST_SPOILT, /* asked, and then sent another order */
		REST_AGREED,
		REST_DOZING,
	} phase;
	/* Monotonic times; 0 is never. */
	uint64_t look_ms, alarm_ms;
	uint64_t asked_ms;
	uint64_t exits, arrivals; /* at the last look */
	unsigned int refusals, quiet_looks;
	bool has_shed;
};

struct capture {
	bool is_under_way;
	unsigned int unanswered; /* orders to hold, of which all but the last were called off */
	uint32_t flags;
	int agent, state_fd;
	int layer_fds[DISK_MAX_LAYERS];
	size_t layer_count;
};

struct session {
	struct machine *machine;
	struct vcpus *vcpus;
	struct zone_log_writer *log; /* or NULL */
	int exit_fd;		     /* or -1 */
	bool is_log_durable;
	bool is_log_full; /* dom0 has no room for it, so output is held */
	bool is_paused;
	/* Monotonic times; 0 is none. */
	uint64_t deadline_ms;
	uint64_t usage_deadline_ms;
	uint64_t log_retry_ms;
	uint64_t log_sync_ms;
	int nudge; /* an eventfd while is_nudged */
	bool is_nudged;
	atomic_bool is_log_syncing;

	/* ending.c */
	struct patience patience;
	bool is_unchanged; /* see ALCOVE_ENDING_UNCHANGED */
	enum vmm_reason asked_reason;
	bool is_urgent;
	struct vmm_exit verdict; /* init's report; its reason is 0 until then */
	int signals;

	/* state/capture.c */
	struct capture capture;
	bool is_restored; /* it goes on with a workload that was captured */

	/* rest.c */
	struct rest rest;

	/* wall_clock.c */
	struct wall_clock clock;

	/* orders.c and reports.c */
	struct vsock_connection channel;
	struct byte_queue reports;
	struct byte_queue held_orders; /* until init is ready */
	bool is_template;	       /* init is to get no orders at all */
	bool is_init_ready;
	uint32_t abilities; /* init's */
	bool has_started;
	struct alcove_usage usage;
	struct spool spool;
	uint64_t adjustments_sent, adjustments_answered;

	/* issuer.c */
	bool has_identity;
	bool owes_renewal;
	int issuer;		    /* the identity link, or -1 while no agent is there */
	struct byte_queue question; /* until it is answered */

	/* lookups.c */
	bool has_resolver;
	int resolver;

	/* process.c */
	LIST_HEAD(, process) processes;
	unsigned int process_count;
	uint32_t last_process;
	uint64_t client_count, visits; /* of all processes: now, and ever */

	/* control.c */
	int listener;
	int launch_answer; /* -1 once it is given */
	LIST_HEAD(, request) requests;
	unsigned int request_count;
};

/* Unless it is set already. Also for a vCPU's thread, which the loop's sleep knows nothing of. */
void session_set_deadline(struct session *session, uint64_t *deadline_ms, uint64_t delay_ms);

enum vmm_state session_state(const struct session *session);

/* Sends a struct vmm_reply. error may be NULL. */
void session_reply(const struct session *session, int fd, uint32_t process,
		   const struct error *error);

/* failure is NULL if the command has started. Only the first call counts. */
void session_answer_launch(struct session *session, const char *failure);

/* Returns false if dom0 has no room for it now. Held output is then offered again at a tick. */
bool session_log(struct session *session, enum stream_type stream, const char *bytes,
		 size_t length);

#endif
