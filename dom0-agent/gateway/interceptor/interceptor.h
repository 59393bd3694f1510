/*
 * Opens the TLS of a connection whose requests need a secret or a rule: it is the server to the
 * zone, and the client to the real one. Both sides speak the version of HTTP that the server chose.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_INTERCEPTOR_H
#define ALCOVE_GATEWAY_INTERCEPTOR_INTERCEPTOR_H

#include "gateway/broker/policy.h"
#include "gateway/broker/relay.h"

/* How long a server must be silent before the last word of its stream is passed on unsearched. */
#define INTERCEPTOR_PAUSE_MS 500

struct interception;

struct interceptor {
	/* Before the jail. The file has the CAs that servers are verified against. */
	int (*setup)(const struct gateway_ca *ca, const char *roots_path, struct error *error);

	/* The zone's ClientHello is still pending. All three must outlive the result. */
	struct interception *(*open)(const struct destination *destination, struct relay_end *zone,
				     struct relay_end *remote);

	/*
	 * As relay_out() and relay_in() together. Unless it sets *due_ms to 0, it wants another
	 * turn at that monotonic time.
	 */
	enum relay_result (*pump)(struct interception *interception, uint64_t *due_ms);

	/* Whether every request that is under way would still be admitted. */
	bool (*is_still_allowed)(const struct interception *interception);

	void (*close)(struct interception *interception);
};

/* Only alcove-gateway-tls has it. In the other program its address is NULL. */
extern const struct interceptor interceptor __attribute__((weak));

#endif
