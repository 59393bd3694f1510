#include "gateway/interceptor/interceptor.h"

#include <errno.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/interceptor/certificates.h"
#include "gateway/interceptor/exchange.h"
#include "gateway/interceptor/tls_end.h"

#define ROUNDS_PER_TURN 8

/* As ALPN lists them, each after its length. */
#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"

struct interception {
	struct session session;
	struct tls_end zone, remote;
	bool has_hello; /* and the server's handshake has begun */
	const struct http_version *version;
	void *http;
	size_t paid_bytes; /* of those that wait for the server's socket */
	uint64_t due_ms;
	enum relay_result halt; /* why it cannot go on for now */
};

static SSL_CTX *zone_context, *remote_context;

static bool offers(const unsigned char *list, size_t length, const char *protocol)
{
	for (size_t at = 0; at < length; at += 1U + list[at])
		if (length - at >= strlen(protocol) &&
		    !memcmp(list + at, protocol, strlen(protocol)))
			return true;
	return false;
}

static bool has_chosen_http2(const SSL *ssl)
{
	const unsigned char *name;
	unsigned int length;

	SSL_get0_alpn_selected(ssl, &name, &length);
	return length == 2 && !memcmp(name, "h2", length);
}

static bool greet_server(struct interception *interception)
{
	const char *name = interception->session.destination->name;
	const unsigned char *list;
	size_t length;
	SSL *ssl = interception->remote.ssl;
	bool has_http2 =
		SSL_client_hello_get0_ext(interception->zone.ssl,
					  TLSEXT_TYPE_application_layer_protocol_negotiation, &list,
					  &length) &&
		length > 2 && offers(list + 2, length - 2, ALPN_HTTP2);
	const char *offer = has_http2 ? ALPN_HTTP2 ALPN_HTTP1 : ALPN_HTTP1;

	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name) &&
	       !SSL_set_alpn_protos(ssl, (const unsigned char *)offer, (unsigned int)strlen(offer));
}

/* The zone's handshake waits for the server's, and fails with it. */
static int hear_hello(SSL *ssl, int *alert, void *unused)
{
	struct interception *interception = SSL_get_app_data(ssl);
	const struct destination *destination = interception->session.destination;

	(void)unused;
	*alert = SSL_AD_HANDSHAKE_FAILURE;
	if (!interception->has_hello && !(interception->has_hello = greet_server(interception)))
		return SSL_CLIENT_HELLO_ERROR;
	if (interception->remote.is_ready)
		return certificates_present(ssl, destination->name) ? SSL_CLIENT_HELLO_SUCCESS
								    : SSL_CLIENT_HELLO_ERROR;
	if (!interception->remote.has_failed)
		return SSL_CLIENT_HELLO_RETRY;
	if (SSL_get_verify_result(interception->remote.ssl) != X509_V_OK) {
		budget_deny(destination, DENIAL_CERTIFICATE);
		*alert = SSL_AD_BAD_CERTIFICATE;
	}
	return SSL_CLIENT_HELLO_ERROR;
}

static int choose_protocol(SSL *ssl, const unsigned char **name, unsigned char *name_length,
			   const unsigned char *list, unsigned int length, void *unused)
{
	const struct interception *interception = SSL_get_app_data(ssl);
	const char *chosen = has_chosen_http2(interception->remote.ssl) ? ALPN_HTTP2 : ALPN_HTTP1;

	(void)unused;
	*name = (const unsigned char *)chosen + 1;
	*name_length = (unsigned char)*chosen;
	return offers(list, length, chosen) ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* No session is resumed, so each connection's server proves its name afresh. */
static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	return context;
}

static int setup(const struct gateway_ca *ca, const char *roots_path, struct error *error)
{
	zone_context = new_context(TLS_server_method());
	remote_context = new_context(TLS_client_method());
	if (!zone_context || !remote_context)
		return error_set(error, ENOMEM, "cannot set up TLS");
	SSL_CTX_set_client_hello_cb(zone_context, hear_hello, NULL);
	SSL_CTX_set_alpn_select_cb(zone_context, choose_protocol, NULL);
	certificates_load_roots(remote_context, roots_path);
	return certificates_setup(ca, error);
}

static struct interception *open_connection(const struct destination *destination,
					    struct relay_end *zone, struct relay_end *remote)
{
	struct interception *interception = memory_zeroed(sizeof(*interception));

	interception->session.destination = destination;
	tls_end_begin(&interception->zone, zone_context, zone, &interception->session.zone);
	tls_end_begin(&interception->remote, remote_context, remote, &interception->session.remote);
	SSL_set_app_data(interception->zone.ssl, interception);
	SSL_set_accept_state(interception->zone.ssl);
	SSL_set_connect_state(interception->remote.ssl);
	return interception;
}

/* The zone's limits are on what passes between the gateway and the server. */
static size_t allowance(struct interception *interception, size_t wanted)
{
	size_t allowed = wanted ? budget_allowance(wanted) : 0;

	if (wanted && !allowed && interception->halt == RELAY_IDLE)
		interception->halt = RELAY_THROTTLED;
	return allowed;
}

/* These return whether anything moved. */
static bool receive(struct interception *interception)
{
	size_t from_zone = 0, from_remote = 0, allowed;

	if (tls_end_wants_to_receive(&interception->zone))
		from_zone = tls_end_receive(&interception->zone, RELAY_READ_BYTES);
	if (tls_end_wants_to_receive(&interception->remote) &&
	    (allowed = allowance(interception, RELAY_READ_BYTES)))
		from_remote = tls_end_receive(&interception->remote, allowed);
	if (from_remote)
		budget_count_in(from_remote);
	if (!interception->has_hello)
		tls_end_decrypt(&interception->zone);
	if (interception->has_hello) {
		tls_end_decrypt(&interception->remote);
		tls_end_decrypt(&interception->zone);
	}
	return from_zone || from_remote;
}

/* Bytes are paid for before any of them leaves. */
static bool transmit_to_remote(struct interception *interception)
{
	struct tls_end *end = &interception->remote;
	bool has_moved = tls_end_encrypt(end);
	size_t fresh = interception->paid_bytes || end->is_shut
			       ? 0
			       : allowance(interception, end->sealed.length);

	if (fresh && !budget_count_out(fresh)) {
		interception->halt = RELAY_OVER_LIMIT;
		return false;
	}
	interception->paid_bytes += fresh;

	size_t sent = tls_end_send(end, interception->paid_bytes);

	interception->paid_bytes -= sent;
	return has_moved || sent || (end->is_deaf && end->lane->out.length);
}

static bool transmit(struct interception *interception)
{
	bool has_moved = transmit_to_remote(interception);

	has_moved |= tls_end_encrypt(&interception->zone);
	return tls_end_send(&interception->zone, SIZE_MAX) || has_moved;
}

/* A handshake that failed is not, so that its alert reaches the zone. */
static bool is_zone_cut(const struct interception *interception)
{
	return (interception->zone.is_deaf || interception->session.zone.is_cut) &&
	       (interception->zone.is_ready || !interception->zone.has_failed);
}

/* After the end the zone is still read, since a reset could cost it the last answer. */
static void speak_http(struct interception *interception)
{
	struct session *session = &interception->session;

	if (!interception->version && interception->zone.is_ready) {
		interception->version = has_chosen_http2(interception->remote.ssl) ? &http2_version
										   : &http1_version;
		interception->http = interception->version->begin(session);
	}
	if (interception->version && !session->zone.is_closing)
		interception->version->step(interception->http);
	session->zone.is_closing |= interception->zone.has_failed;
	if (session->zone.is_closing) {
		session->remote.is_closing = true;
		byte_queue_clear(&session->zone.in);
		byte_queue_clear(&session->remote.in);
	}
	/* The server must not take it for the end that the zone meant. */
	if (is_zone_cut(interception))
		session->remote.is_closing = interception->remote.has_said_goodbye;
}

/* Only if the silence is the server's own. A zone could hold it up in the middle of a secret. */
static bool awaits_a_pause(const struct interception *interception)
{
	const struct tls_end *remote = &interception->remote;
	const struct exchange *exchange;
	bool is_holding = false;

	if (interception->halt != RELAY_IDLE || remote->socket->is_readable ||
	    remote->lane->has_ended || remote->lane->is_closing || remote->lane->in.length ||
	    remote->lane->out.length || remote->sealed.length || SSL_has_pending(remote->ssl))
		return false;
	LIST_FOREACH(exchange, &interception->session.exchanges, link) {
		if (exchange->answer.has_head && exchange->answer.body.length)
			return false;
		is_holding |= answer_is_holding(&exchange->answer);
	}
	return is_holding;
}

static bool take_round(struct interception *interception)
{
	bool has_moved = receive(interception);
	struct exchange *exchange;

	if (!has_moved && interception->due_ms && interception->due_ms <= clock_monotonic_ms() &&
	    awaits_a_pause(interception))
		LIST_FOREACH(exchange, &interception->session.exchanges, link)
			answer_release(&exchange->answer);
	speak_http(interception);
	has_moved |= transmit(interception);
	if (has_moved)
		interception->due_ms = 0;
	return has_moved;
}

static enum relay_result pump(struct interception *interception, uint64_t *due_ms)
{
	int rounds = 0;

	interception->halt = RELAY_IDLE;
	/* The edge that ends the silence may be waiting behind this turn. */
	interception->remote.socket->is_readable |= interception->due_ms != 0;
	while (interception->halt < RELAY_BROKEN && take_round(interception))
		if (++rounds == ROUNDS_PER_TURN && interception->halt < RELAY_BROKEN) {
			interception->halt = RELAY_BUSY;
			break;
		}
	if (!awaits_a_pause(interception))
		interception->due_ms = 0;
	else if (!interception->due_ms)
		interception->due_ms = clock_monotonic_ms() + INTERCEPTOR_PAUSE_MS;
	*due_ms = interception->due_ms;
	interception->zone.socket->is_shut = interception->remote.is_shut;
	interception->remote.socket->is_shut =
		interception->zone.is_shut && interception->session.zone.has_ended;
	if (interception->halt < RELAY_BROKEN && is_zone_cut(interception))
		return RELAY_BROKEN;
	return interception->halt;
}

static bool is_still_allowed(const struct interception *interception)
{
	const struct exchange *exchange;

	LIST_FOREACH(exchange, &interception->session.exchanges, link)
		if (!exchange_is_still_allowed(exchange))
			return false;
	return true;
}

static void close_connection(struct interception *interception)
{
	if (interception->version)
		interception->version->end(interception->http);
	tls_end_clear(&interception->zone);
	tls_end_clear(&interception->remote);
	free(interception);
}

const struct interceptor interceptor = {setup, open_connection, pump, is_still_allowed,
					close_connection};
