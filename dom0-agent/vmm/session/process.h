/* A process in the zone, and the way of its output to the log and to its clients. */
#ifndef ALCOVE_VMM_PROCESS_H
#define ALCOVE_VMM_PROCESS_H

#include "vmm/session/session.h"

#define PROCESS_STREAMS 3

struct process {
	LIST_ENTRY(process) link;
	struct session *session;
	uint32_t number;
	bool has_died;
	bool is_unrecorded;
	struct vsock_connection streams[PROCESS_STREAMS];
	/* Output held while a client lags. The vsock window bounds it, and so stops the writer. */
	struct byte_queue held[PROCESS_STREAMS];
	LIST_HEAD(, client) clients;
	unsigned int client_count;
};

/* Orders init to start the spec in the file. The first process is the main one. NULL on failure. */
struct process *process_start(struct session *session, enum alcove_order order, int spec_fd,
			      struct error *error);
/* For one that init has already. */
struct process *process_add(struct session *session, uint32_t number);
struct process *process_find(const struct session *session, uint32_t number);

/* Passes on as much held output as the clients can now take. */
void process_release_output(struct process *process);
void processes_pass_held_output(struct session *session);
void process_note_death(struct process *process);

struct vmm_exit process_make_exit(enum vmm_reason reason, uint32_t code, const char *text);

/* Tells its clients and frees it. Not for the main process, whose end is the session's. */
void process_end(struct process *process, const struct vmm_exit *exit);

/* The two halves of the session's end, between which the exit record is written. */
void processes_release_output(struct session *session);
void processes_announce_end(struct session *session, const struct vmm_exit *exit);

/* Gives the clients the output for which the log has no room. */
void processes_release_unlogged(struct session *session);

/* Stops or restarts the vCPUs. */
void processes_set_paused(struct session *session, bool is_paused);

#endif
