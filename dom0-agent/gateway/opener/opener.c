#include "gateway/opener/opener.h"

#include <errno.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/opener/exchange.h"
#include "gateway/opener/leaves.h"
#include "gateway/opener/roots.h"
#include "gateway/opener/tls_end.h"

#define ROUNDS_PER_TURN 8

/* As ALPN lists them, each after its length. */
#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"

struct opened {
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

static bool greet_server(struct opened *opened)
{
	const char *name = opened->session.destination->name;
	const unsigned char *list;
	size_t length;
	SSL *ssl = opened->remote.ssl;
	bool has_http2 =
		SSL_client_hello_get0_ext(opened->zone.ssl,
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
	struct opened *opened = SSL_get_app_data(ssl);
	const struct destination *destination = opened->session.destination;

	(void)unused;
	*alert = SSL_AD_HANDSHAKE_FAILURE;
	if (!opened->has_hello && !(opened->has_hello = greet_server(opened)))
		return SSL_CLIENT_HELLO_ERROR;
	if (opened->remote.is_ready)
		return leaves_present(ssl, destination->name) ? SSL_CLIENT_HELLO_SUCCESS
							      : SSL_CLIENT_HELLO_ERROR;
	if (!opened->remote.has_failed)
		return SSL_CLIENT_HELLO_RETRY;
	if (SSL_get_verify_result(opened->remote.ssl) != X509_V_OK) {
		budget_deny(destination, DENIAL_CERTIFICATE);
		*alert = SSL_AD_BAD_CERTIFICATE;
	}
	return SSL_CLIENT_HELLO_ERROR;
}

static int choose_protocol(SSL *ssl, const unsigned char **name, unsigned char *name_length,
			   const unsigned char *list, unsigned int length, void *unused)
{
	const struct opened *opened = SSL_get_app_data(ssl);
	const char *chosen = has_chosen_http2(opened->remote.ssl) ? ALPN_HTTP2 : ALPN_HTTP1;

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
	roots_load(remote_context, roots_path);
	return leaves_setup(ca, error);
}

static struct opened *open_connection(const struct destination *destination, struct relay_end *zone,
				      struct relay_end *remote)
{
	struct opened *opened = memory_zeroed(sizeof(*opened));

	opened->session.destination = destination;
	tls_end_begin(&opened->zone, zone_context, zone, &opened->session.zone);
	tls_end_begin(&opened->remote, remote_context, remote, &opened->session.remote);
	SSL_set_app_data(opened->zone.ssl, opened);
	SSL_set_accept_state(opened->zone.ssl);
	SSL_set_connect_state(opened->remote.ssl);
	return opened;
}

/* The zone's limits are on what passes between the gateway and the server. */
static size_t allowance(struct opened *opened, size_t wanted)
{
	size_t allowed = wanted ? budget_allowance(wanted) : 0;

	if (wanted && !allowed && opened->halt == RELAY_IDLE)
		opened->halt = RELAY_THROTTLED;
	return allowed;
}

/* These return whether anything moved. */
static bool receive(struct opened *opened)
{
	size_t from_zone = 0, from_remote = 0, allowed;

	if (tls_end_wants_to_receive(&opened->zone))
		from_zone = tls_end_receive(&opened->zone, RELAY_READ_BYTES);
	if (tls_end_wants_to_receive(&opened->remote) &&
	    (allowed = allowance(opened, RELAY_READ_BYTES)))
		from_remote = tls_end_receive(&opened->remote, allowed);
	if (from_remote)
		budget_count_in(from_remote);
	if (!opened->has_hello)
		tls_end_decrypt(&opened->zone);
	if (opened->has_hello) {
		tls_end_decrypt(&opened->remote);
		tls_end_decrypt(&opened->zone);
	}
	return from_zone || from_remote;
}

/* Bytes are paid for before any of them leaves. */
static bool transmit_to_remote(struct opened *opened)
{
	struct tls_end *end = &opened->remote;
	bool has_moved = tls_end_encrypt(end);
	size_t fresh =
		opened->paid_bytes || end->is_shut ? 0 : allowance(opened, end->sealed.length);

	if (fresh && !budget_count_out(fresh)) {
		opened->halt = RELAY_OVER_LIMIT;
		return false;
	}
	opened->paid_bytes += fresh;

	size_t sent = tls_end_send(end, opened->paid_bytes);

	opened->paid_bytes -= sent;
	return has_moved || sent || (end->is_deaf && end->lane->out.length);
}

static bool transmit(struct opened *opened)
{
	bool has_moved = transmit_to_remote(opened);

	has_moved |= tls_end_encrypt(&opened->zone);
	return tls_end_send(&opened->zone, SIZE_MAX) || has_moved;
}

/* A handshake that failed is not, so that its alert reaches the zone. */
static bool is_zone_cut(const struct opened *opened)
{
	return (opened->zone.is_deaf || opened->session.zone.is_cut) &&
	       (opened->zone.is_ready || !opened->zone.has_failed);
}

/* After the end the zone is still read, since a reset could cost it the last answer. */
static void speak_http(struct opened *opened)
{
	struct session *session = &opened->session;

	if (!opened->version && opened->zone.is_ready) {
		opened->version =
			has_chosen_http2(opened->remote.ssl) ? &http2_version : &http1_version;
		opened->http = opened->version->begin(session);
	}
	if (opened->version && !session->zone.is_closing)
		opened->version->step(opened->http);
	session->zone.is_closing |= opened->zone.has_failed;
	if (session->zone.is_closing) {
		session->remote.is_closing = true;
		byte_queue_clear(&session->zone.in);
		byte_queue_clear(&session->remote.in);
	}
	/* The server must not take it for the end that the zone meant. */
	if (is_zone_cut(opened))
		session->remote.is_closing = opened->remote.has_said_goodbye;
}

/* Only if the silence is the server's own. A zone could hold it up in the middle of a secret. */
static bool awaits_a_pause(const struct opened *opened)
{
	const struct tls_end *remote = &opened->remote;
	const struct exchange *exchange;
	bool is_holding = false;

	if (opened->halt != RELAY_IDLE || remote->socket->is_readable || remote->lane->has_ended ||
	    remote->lane->is_closing || remote->lane->in.length || remote->lane->out.length ||
	    remote->sealed.length || SSL_has_pending(remote->ssl))
		return false;
	LIST_FOREACH(exchange, &opened->session.exchanges, link) {
		if (exchange->answer.has_head && exchange->answer.body.length)
			return false;
		is_holding |= answer_is_holding(&exchange->answer);
	}
	return is_holding;
}

static bool take_round(struct opened *opened)
{
	bool has_moved = receive(opened);
	struct exchange *exchange;

	if (!has_moved && opened->due_ms && opened->due_ms <= clock_monotonic_ms() &&
	    awaits_a_pause(opened))
		LIST_FOREACH(exchange, &opened->session.exchanges, link)
			answer_release(&exchange->answer);
	speak_http(opened);
	has_moved |= transmit(opened);
	if (has_moved)
		opened->due_ms = 0;
	return has_moved;
}

static enum relay_result pump(struct opened *opened, uint64_t *due_ms)
{
	int rounds = 0;

	opened->halt = RELAY_IDLE;
	/* The edge that ends the silence may be waiting behind this turn. */
	opened->remote.socket->is_readable |= opened->due_ms != 0;
	while (opened->halt < RELAY_BROKEN && take_round(opened))
		if (++rounds == ROUNDS_PER_TURN && opened->halt < RELAY_BROKEN) {
			opened->halt = RELAY_BUSY;
			break;
		}
	if (!awaits_a_pause(opened))
		opened->due_ms = 0;
	else if (!opened->due_ms)
		opened->due_ms = clock_monotonic_ms() + OPENER_PAUSE_MS;
	*due_ms = opened->due_ms;
	opened->zone.socket->is_shut = opened->remote.is_shut;
	opened->remote.socket->is_shut = opened->zone.is_shut && opened->session.zone.has_ended;
	if (opened->halt < RELAY_BROKEN && is_zone_cut(opened))
		return RELAY_BROKEN;
	return opened->halt;
}

static bool is_still_allowed(const struct opened *opened)
{
	const struct exchange *exchange;

	LIST_FOREACH(exchange, &opened->session.exchanges, link)
		if (!exchange_is_still_allowed(exchange))
			return false;
	return true;
}

static void close_connection(struct opened *opened)
{
	if (opened->version)
		opened->version->end(opened->http);
	tls_end_clear(&opened->zone);
	tls_end_clear(&opened->remote);
	free(opened);
}

const struct opener opener = {setup, open_connection, pump, is_still_allowed, close_connection};
