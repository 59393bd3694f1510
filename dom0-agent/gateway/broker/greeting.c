#include "gateway/broker/greeting.h"

#include <ctype.h>
#include <string.h>

#include "gateway/broker/client_hello.h"

static struct greeting *of(http_parser *parser)
{
	return parser->data;
}

static int begin_request(http_parser *parser)
{
	struct greeting *greeting = of(parser);

	greeting_clear(greeting);
	greeting->is_in_head = true;
	greeting->is_in_value = false;
	greeting->hosts = 0;
	greeting->requests++;
	return 0;
}

static int add_to_target(http_parser *parser, const char *text, size_t length)
{
	byte_queue_append(&of(parser)->target, text, length);
	return 0;
}

static int add_to_field(http_parser *parser, const char *text, size_t length)
{
	struct greeting *greeting = of(parser);

	if (greeting->is_in_value)
		byte_queue_clear(&greeting->field);
	greeting->is_in_value = false;
	byte_queue_append(&greeting->field, text, length);
	/* Some servers would take "Host :" for the host. */
	return memchr(text, ' ', length) ? -1 : 0;
}

static int add_to_value(http_parser *parser, const char *text, size_t length)
{
	struct greeting *greeting = of(parser);
	bool is_host =
		greeting->field.length == strlen("host") &&
		!strncasecmp(byte_queue_front(&greeting->field), "host", greeting->field.length);

	greeting->hosts += is_host && !greeting->is_in_value;
	greeting->is_in_value = true;
	if (is_host && length)
		byte_queue_append(&greeting->host, text, length);
	return 0;
}

static bool accepts_authority(struct greeting *greeting, const char *text, size_t length)
{
	char name[HOST_NAME_BYTES];
	size_t end = length;

	while (end && isdigit((unsigned char)text[end - 1]))
		end--;
	if (end && text[end - 1] == ':')
		length = end - 1;
	return greeting->accepts_name(greeting->owner,
				      host_name_normalise(text, length, name) ? name : "");
}

/* A target that is a whole URL overrides the Host. */
static bool accepts_target(struct greeting *greeting)
{
	const char *target = byte_queue_front(&greeting->target);
	struct http_parser_url url;

	if (*target == '/' || *target == '*')
		return true;
	http_parser_url_init(&url);
	return !http_parser_parse_url(target, greeting->target.length, false, &url) &&
	       !(url.field_set & 1 << UF_USERINFO) &&
	       accepts_authority(greeting, target + url.field_data[UF_HOST].off,
				 url.field_data[UF_HOST].len);
}

static int end_head(http_parser *parser)
{
	struct greeting *greeting = of(parser);
	bool has_one_host = greeting->hosts == 1 && greeting->host.length;

	if (parser->method == HTTP_CONNECT || (parser->upgrade && greeting->requests > 1))
		return -1;
	greeting->is_refused =
		!accepts_authority(greeting, has_one_host ? byte_queue_front(&greeting->host) : "",
				   has_one_host ? greeting->host.length : 0) ||
		!accepts_target(greeting);
	greeting->is_in_head = false;
	return greeting->is_refused ? -1 : 0;
}

/* Stopping after each request keeps the next one's head from passing along with it. */
static int end_request(http_parser *parser)
{
	if (parser->upgrade)
		of(parser)->phase = GREETING_UPGRADING;
	http_parser_pause(parser, true);
	return 0;
}

static void start_parser(struct greeting *greeting)
{
	http_parser_init(&greeting->parser, HTTP_REQUEST);
	greeting->parser.data = greeting;
	greeting->phase = GREETING_HTTP;
}

static ssize_t filter_http(struct greeting *greeting, const char *held, size_t length)
{
	static const http_parser_settings callbacks = {
		.on_message_begin = begin_request,
		.on_url = add_to_target,
		.on_header_field = add_to_field,
		.on_header_value = add_to_value,
		.on_headers_complete = end_head,
		.on_message_complete = end_request,
	};
	http_parser *parser = &greeting->parser;

	if (length == greeting->parsed)
		return 0;
	greeting->parsed += http_parser_execute(parser, &callbacks, held + greeting->parsed,
						length - greeting->parsed);
	if (parser->http_errno == HPE_PAUSED)
		http_parser_pause(parser, false);
	if (parser->http_errno != HPE_OK)
		return greeting->is_refused ? GREETING_WRONG_NAME : GREETING_MALFORMED;
	if (greeting->is_in_head)
		return 0;

	size_t passed = greeting->parsed;

	greeting->parsed = 0;
	return (ssize_t)passed;
}

static ssize_t filter_tls(struct greeting *greeting, const char *held, size_t length)
{
	char name[HOST_NAME_BYTES];
	enum hello_result result = client_hello_read((const uint8_t *)held, length, name);

	if (result == HELLO_INCOMPLETE)
		return 0;
	if (result == HELLO_READ && greeting->opens_name &&
	    greeting->opens_name(greeting->owner, name))
		return GREETING_TO_OPEN;
	if (greeting->expects != GREETING_ANYTHING) {
		if (result != HELLO_READ)
			return GREETING_MALFORMED;
		if (!greeting->accepts_name(greeting->owner, name))
			return GREETING_WRONG_NAME;
	}
	greeting->phase = GREETING_OPEN;
	return (ssize_t)length;
}

enum guess {
	GUESS_TOO_EARLY,
	GUESS_HTTP,
	GUESS_OTHER
};

/* By whether the first line that is not empty is text with " HTTP/" in it. */
static enum guess guess_protocol(const char *held, size_t length)
{
	size_t start = 0;

	while (start < length && (held[start] == '\r' || held[start] == '\n'))
		start++;
	if (start < length && !isalpha((unsigned char)held[start]))
		return GUESS_OTHER;
	for (size_t end = start; end < length; end++)
		if (iscntrl((unsigned char)held[end]) && held[end] != '\t')
			return memmem(held + start, end - start, "HTTP/", strlen("HTTP/"))
				       ? GUESS_HTTP
				       : GUESS_OTHER;
	return GUESS_TOO_EARLY;
}

static ssize_t filter_first_bytes(struct greeting *greeting, const char *held, size_t length)
{
	if (*held == TLS_HANDSHAKE_RECORD)
		return filter_tls(greeting, held, length);

	enum guess guess = GUESS_HTTP;

	if (greeting->expects == GREETING_ANYTHING)
		guess = GUESS_OTHER;
	else if (greeting->expects != GREETING_ONLY_WEB && greeting->port != 80 &&
		 greeting->port != 443)
		guess = guess_protocol(held, length);
	if (guess == GUESS_TOO_EARLY)
		return 0;
	if (guess == GUESS_OTHER) {
		greeting->phase = GREETING_OPEN;
		return (ssize_t)length;
	}
	start_parser(greeting);
	return filter_http(greeting, held, length);
}

ssize_t greeting_filter(struct greeting *greeting, const char *held, size_t length)
{
	ssize_t passed = 0;

	if (greeting->phase == GREETING_OPEN || !length)
		return (ssize_t)length;
	if (greeting->phase == GREETING_NEW)
		passed = filter_first_bytes(greeting, held, length);
	else if (greeting->phase == GREETING_HTTP)
		passed = filter_http(greeting, held, length);
	return !passed && length > GREETING_MAX_HELD_BYTES ? GREETING_MALFORMED : passed;
}

/* Only a connection's first request may upgrade it, so these bytes begin the answer to that. */
void greeting_hear(struct greeting *greeting, const char *bytes, size_t length)
{
	static const char agreed[] = "HTTP/1.1 101";

	if (greeting->phase != GREETING_UPGRADING)
		return;
	if (length >= strlen(agreed) && !memcmp(bytes, agreed, strlen(agreed)))
		greeting->phase = GREETING_OPEN;
	else
		start_parser(greeting);
}

void greeting_clear(struct greeting *greeting)
{
	byte_queue_clear(&greeting->target);
	byte_queue_clear(&greeting->field);
	byte_queue_clear(&greeting->host);
}
