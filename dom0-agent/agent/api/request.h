/*
 * One request of the API, and the methods that serve them. Each request has a thread to itself. Its
 * params are checked against the method's table, and it goes to the audit log before it is carried
 * out. A method then only decodes, calls one operation, and encodes.
 *
 * For a client that cannot take a descriptor, its stream is carried over the connection.
 */
#ifndef ALCOVE_AGENT_API_REQUEST_H
#define ALCOVE_AGENT_API_REQUEST_H

#include "agent/features/images.h"
#include "agent/zone/zone.h"
#include "base/schema.h"
#include "protocol/api.h"

struct request {
	struct api_reader reader;
	struct caller caller;
	const struct method *method;
	const cJSON *params;
	void *lists;		/* of request_decode() */
	struct subject subject; /* the zone under which the command was recorded */
	uint64_t command_seq;	/* the number of that record, or 0 */

	/* The method fills these in. They are sent when it has returned, unless it has replied. */
	cJSON *result;
	int fds[API_MAX_FDS];
	size_t fd_count;
	int exit_code; /* with an error: that of the run that failed to start, or 0 */
	int inline_fd; /* a stream to carry over the connection after the reply, or -1 */
	bool has_replied;
	bool is_binding; /* the result's "id", "ids" or "snapshot" is bound: see bindings.h */
};

/* The default is that of a command, so that a new method is recorded unless someone decides not. */
enum recording {
	RECORD_FIRST,
	RECORD_ITSELF, /* it calls request_record(), at a better moment */
	RECORD_NO_PARAMS,
	RECORD_NEVER, /* it only looks */
};

/* A table ends with a method that has no name. Each has one of the two functions. */
struct method {
	const char *name;
	const struct field *params;
	int (*call)(struct request *request, struct error *error);
	/* Gets the zone that the param "zone" names, locked. */
	int (*call_on)(struct request *request, struct zone *zone, struct error *error);
	enum recording recording;
	/* It changes what holds the zone in. Whoever replaces a zone must not overlook one. */
	bool is_ruling;
};

extern const struct method zone_methods[], process_methods[], query_methods[], storage_methods[],
	authority_methods[], container_methods[], audit_methods[], copy_methods[], review_methods[];
extern const struct method export_methods[], fork_methods[], binding_methods[], network_methods[];

/* clang-format off */
#define ZONE_PARAM {"zone", FIELD_STRING, .is_required = true}
#define WINDOW_PARAMS {"rows", FIELD_INTEGER, .max = UINT16_MAX}, \
		      {"columns", FIELD_INTEGER, .max = UINT16_MAX}
#define PROCESS_PARAM {"process", FIELD_INTEGER, .min = ALCOVE_MAIN_PROCESS, .max = UINT32_MAX}
#define SIGNAL_PARAM(...) {"signal", FIELD_STRING, .parse = words_parse_signal, __VA_ARGS__}
#define INLINE_PARAM {"inline", .type = FIELD_BOOL}
#define BOUND_PARAM {"bound", .type = FIELD_BOOL}
/* clang-format on */

extern const struct field no_params[], zone_params[];

/* Reads a request from the socket, serves it, and closes the socket. */
void request_serve(int socket);

/* Sends only an error, and leaves the socket open. */
void request_refuse(int socket, const struct error *error);

/* Leaves out the values of secrets and variables. zone may be NULL. */
void request_record(struct request *request, const struct zone *zone);

/* For a caller who may not use the API. */
void request_record_stranger(int socket);

/* Fills a zeroed struct from the rows of the method's table that have INTO(). */
void request_decode(struct request *request, void *target);
struct alcove_window request_window(const struct request *request);

/* The params "process" and "signal". */
uint32_t request_process(const struct request *request);
int request_signal(const struct request *request);

/* Makes a zone, and records the request. config may be NULL, after a failure. As zones_acquire().
 */
struct zone *request_create_zone(struct request *request, const struct zone_config *config,
				 bool is_to_start, struct error *error);

/* Puts a value in the result, and takes it over. Fails for NULL, whose maker has set the error. */
int request_answer(struct request *request, const char *key, cJSON *value);

/* The same for a text that is to be freed. */
int request_answer_text(struct request *request, const char *key, char *text);

/* Hands a descriptor over to the client, with the reply. */
void request_give_fd(struct request *request, int fd);

/* Makes a stream, and gives the client its end as the params ask. Returns the VMM's end. */
int request_give_stream(struct request *request, struct error *error);

/*
 * After the reply, and with no lock: copies an inline stream's bytes both ways without looking at
 * them, until it ends or the client leaves. Any other stream needs nothing.
 */
void request_carry_stream(struct request *request);

/* Replies early, or again. A short reply never blocks. Fails if the client has left. */
int request_reply(struct request *request);

#endif
