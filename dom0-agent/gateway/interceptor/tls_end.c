#include "gateway/interceptor/tls_end.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

static int read_queue(BIO *bio, char *bytes, size_t room, size_t *length)
{
	struct byte_queue *pending = &((struct tls_end *)BIO_get_data(bio))->socket->pending;

	*length = MIN(room, pending->length);
	if (!*length) {
		BIO_set_retry_read(bio);
		return 0;
	}
	BIO_clear_retry_flags(bio);
	memcpy(bytes, byte_queue_front(pending), *length);
	byte_queue_drop(pending, *length);
	return 1;
}

static int write_queue(BIO *bio, const char *bytes, size_t length, size_t *written)
{
	byte_queue_append(&((struct tls_end *)BIO_get_data(bio))->sealed, bytes, length);
	*written = length;
	return 1;
}

static long control_queue(BIO *bio, int command, long number, void *pointer)
{
	(void)bio;
	(void)number;
	(void)pointer;
	return command == BIO_CTRL_FLUSH;
}

static BIO *new_bio(void)
{
	static BIO_METHOD *method;

	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "queues"))) {
		BIO_meth_set_read_ex(method, read_queue);
		BIO_meth_set_write_ex(method, write_queue);
		BIO_meth_set_ctrl(method, control_queue);
	}
	return method ? BIO_new(method) : NULL;
}

void tls_end_begin(struct tls_end *end, SSL_CTX *context, struct relay_end *socket,
		   struct lane *lane)
{
	BIO *bio = new_bio();

	*end = (struct tls_end){.ssl = SSL_new(context), .socket = socket, .lane = lane};
	if (!bio || !end->ssl)
		abort();
	BIO_set_data(bio, end);
	SSL_set_bio(end->ssl, bio, bio);
}

bool tls_end_wants_to_receive(const struct tls_end *end)
{
	return end->socket->is_readable && !end->socket->has_ended &&
	       end->socket->pending.length + end->lane->in.length < LANE_BYTES &&
	       end->sealed.length < 16 * LANE_BYTES;
}

size_t tls_end_receive(struct tls_end *end, size_t allowance)
{
	ssize_t length = relay_fill(end->socket, allowance);

	if (length < 0)
		end->socket->has_ended = end->lane->is_cut = true;
	return (size_t)MAX(length, 0);
}

/* Many peers close without TLS's own goodbye, so that alone is no failure. */
static void note_stop(struct tls_end *end, int result)
{
	int reason = SSL_get_error(end->ssl, result);

	if ((reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_CLIENT_HELLO_CB) &&
	    !end->socket->has_ended)
		return;
	end->has_failed = !end->is_ready ||
			  (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_ZERO_RETURN);
	end->lane->is_cut |= end->has_failed;
	end->lane->has_ended = true;
	ERR_clear_error();
}

void tls_end_decrypt(struct tls_end *end)
{
	char plain[SSL3_RT_MAX_PLAIN_LENGTH];
	int result = 1;

	if (end->lane->has_ended) {
		byte_queue_clear(&end->socket->pending);
		return;
	}
	if (end->is_ready && !end->socket->pending.length && !end->socket->has_ended)
		return;
	ERR_clear_error();
	if (!end->is_ready)
		end->is_ready = (result = SSL_do_handshake(end->ssl)) == 1;
	while (end->is_ready && (result = SSL_read(end->ssl, plain, sizeof(plain))) > 0)
		byte_queue_append(&end->lane->in, plain, (size_t)result);
	note_stop(end, result);
}

bool tls_end_encrypt(struct tls_end *end)
{
	struct byte_queue *out = &end->lane->out;
	bool can_speak = end->is_ready && !end->has_failed && !end->is_shut;

	if (end->sealed.length || (!out->length && end->lane->is_closing == end->has_said_goodbye))
		return false;
	if (can_speak && out->length &&
	    SSL_write(end->ssl, byte_queue_front(out), (int)out->length) <= 0)
		end->has_failed = end->lane->has_ended = end->lane->is_cut = true;
	else if (can_speak && end->lane->is_closing)
		SSL_shutdown(end->ssl);
	end->has_said_goodbye = end->lane->is_closing;
	byte_queue_clear(out);
	return true;
}

size_t tls_end_send(struct tls_end *end, size_t allowance)
{
	size_t length = end->is_shut ? 0 : MIN(allowance, end->sealed.length);
	ssize_t sent =
		length ? send(end->socket->fd, byte_queue_front(&end->sealed), length, MSG_NOSIGNAL)
		       : 0;

	if (sent < 0 && errno != EAGAIN)
		end->is_shut = end->is_deaf = true;
	if (sent > 0 || end->is_shut)
		byte_queue_drop(&end->sealed, end->is_shut ? end->sealed.length : (size_t)sent);
	if (end->has_said_goodbye && !end->sealed.length && !end->is_shut) {
		end->is_shut = true;
		shutdown(end->socket->fd, SHUT_WR);
	}
	return (size_t)MAX(sent, 0);
}

void tls_end_clear(struct tls_end *end)
{
	SSL_free(end->ssl);
	byte_queue_clear(&end->sealed);
	byte_queue_clear(&end->lane->in);
	byte_queue_clear(&end->lane->out);
}
