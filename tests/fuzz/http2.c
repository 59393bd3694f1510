/*
 * The input is the size of the pieces in which a stream arrives, and the stream, which follows
 * HTTP/2's preface. nghttp2's server reads what the gateway lets through.
 */
#include <nghttp2/nghttp2.h>
#include <sys/param.h>

#include "base/scope.h"
#include "fuzz.h"
#include "gateway/broker/http2_filter.h"

#define ALLOWED "a.test"

static bool is_allowed(void *owner, const char *authority, size_t length)
{
	(void)owner;
	return length == strlen(ALLOWED) && !memcmp(authority, ALLOWED, length);
}

static int see_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		     void *has_host)
{
	(void)session, (void)frame, (void)name_length, (void)flags;
	REQUIRE(!memchr(value, '\n', value_length));
	if (!strcmp((const char *)name, ":authority") || !strcasecmp((const char *)name, "host")) {
		REQUIRE(is_allowed(NULL, (const char *)value, value_length));
		*(bool *)has_host = true;
	}
	return 0;
}

static int see_frame(nghttp2_session *session, const nghttp2_frame *frame, void *has_host)
{
	(void)session;
	if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
		REQUIRE(*(bool *)has_host);
	*(bool *)has_host = false;
	return 0;
}

/* It checks nothing of HTTP itself, as the most lenient server would. */
static void serve(const uint8_t *bytes, size_t length)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *options;
	nghttp2_session *session;
	bool has_host = false;

	REQUIRE(!nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&options));
	nghttp2_option_set_no_recv_client_magic(options, true);
	nghttp2_option_set_no_http_messaging(options, true);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, see_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, see_frame);
	REQUIRE(!nghttp2_session_server_new2(&session, callbacks, &has_host, options));
	nghttp2_session_mem_recv(session, bytes, length);
	nghttp2_session_del(session);
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);
}

FUZZ(input)
{
	size_t piece_bytes = input_u8(input) ?: input->length, passed = 0, arrived = 0;
	struct http2_filter *filter = http2_filter_new(is_allowed, NULL);

	while (passed < input->length) {
		scoped_memory char *held =
			memcpy(malloc(arrived - passed), input->bytes + passed, arrived - passed);
		ssize_t result = http2_filter_pass(filter, held, arrived - passed);

		REQUIRE(result <= (ssize_t)(arrived - passed));
		if (result < 0 || (!result && arrived == input->length))
			break;
		passed += result;
		if (!result)
			arrived = MIN(arrived + piece_bytes, input->length);
	}
	http2_filter_free(filter);
	serve(input->bytes, passed);
}
