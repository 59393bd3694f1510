/* The input is the start of a TLS connection. OpenSSL stands for the server that would get it. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/param.h>

#include "base/scope.h"
#include "fuzz.h"
#include "gateway/broker/client_hello.h"

#define RECORD_HEADER_BYTES 5
#define SERVER_NAME_HEADER_BYTES 5
#define MAX_RECORDS 64

static int compare_names(SSL *server, int *alert, void *gateways_name)
{
	const uint8_t *extension;
	char name[HOST_NAME_BYTES] = "";
	size_t length;

	(void)alert;
	if (SSL_client_hello_get0_ext(server, TLSEXT_TYPE_server_name, &extension, &length))
		REQUIRE(length > SERVER_NAME_HEADER_BYTES &&
			host_name_normalise((const char *)extension + SERVER_NAME_HEADER_BYTES,
					    length - SERVER_NAME_HEADER_BYTES, name));
	REQUIRE(!strcmp(name, gateways_name));
	return SSL_CLIENT_HELLO_ERROR;
}

static void check_that_a_server_sees(char *name, const struct input *input)
{
	static SSL_CTX *context;

	context = context ?: SSL_CTX_new(TLS_server_method());
	SSL_CTX_set_client_hello_cb(context, compare_names, name);

	SSL *server = SSL_new(context);

	SSL_set_bio(server, BIO_new_mem_buf(input->bytes, input->length), BIO_new(BIO_s_null()));
	SSL_accept(server);
	SSL_free(server);
	ERR_clear_error();
}

/* The zone chooses where the stream pauses, and that must not change the answer. */
static void check_prefix(const struct input *input, size_t length, enum hello_result whole,
			 const char *wholes_name)
{
	scoped_memory uint8_t *prefix = memcpy(malloc(length), input->bytes, length);
	char name[HOST_NAME_BYTES];
	enum hello_result result = client_hello_read(prefix, length, name);

	REQUIRE(result == HELLO_INCOMPLETE || result == whole);
	REQUIRE(result != HELLO_READ || !strcmp(name, wholes_name));
}

/* Nor must where the records end. This cuts the first into many. */
static void check_smaller_records(struct input input, const char *wholes_name)
{
	scoped_memory uint8_t *cut = malloc(input.length + MAX_RECORDS * RECORD_HEADER_BYTES);
	const uint8_t *header = input_take(&input, RECORD_HEADER_BYTES).bytes;
	struct input record = input_take(&input, header[3] << 8 | header[4]);
	size_t step = howmany(record.length, MAX_RECORDS);
	char name[HOST_NAME_BYTES];
	uint8_t *end = cut;

	while (record.length) {
		struct input part = input_take(&record, step);

		end = mempcpy(end, header, RECORD_HEADER_BYTES - sizeof(uint16_t));
		*end++ = part.length >> 8;
		*end++ = part.length;
		end = mempcpy(end, part.bytes, part.length);
	}
	end = mempcpy(end, input.bytes, input.length);
	REQUIRE(client_hello_read(cut, end - cut, name) == HELLO_READ);
	REQUIRE(!strcmp(name, wholes_name));
}

FUZZ(input)
{
	char name[HOST_NAME_BYTES];
	enum hello_result result = client_hello_read(input->bytes, input->length, name);

	if (input->length > 1) {
		check_prefix(input, input->length / 2, result, name);
		check_prefix(input, input->length - 1, result, name);
	}
	if (result == HELLO_READ) {
		check_smaller_records(*input, name);
		check_that_a_server_sees(name, input);
	}
}
