/*
 * The input is a byte of settings, the size of the pieces in which the stream arrives, and the
 * stream. What the gateway lets through is parsed again, whole, as a lenient server would.
 */
#include <ctype.h>
#include <http_parser.h>
#include <sys/param.h>

#include "base/scope.h"
#include "fuzz.h"
#include "gateway/broker/client_hello.h"
#include "gateway/broker/greeting.h"

#define ALLOWED "a.test"

enum setting {
	ON_ANOTHER_PORT = 1,
	AGREES_TO_UPGRADES = 2,
};

struct server {
	bool is_in_head, is_at_host;
	unsigned int hosts;
};

static bool is_allowed(void *owner, const char *name)
{
	(void)owner;
	return !strcmp(name, ALLOWED);
}

/* With a last dot or a port, or both. */
static bool names_allowed_host(const char *text, size_t length)
{
	size_t at = strlen(ALLOWED);

	if (length < at || strncasecmp(text, ALLOWED, at) != 0)
		return false;
	at += at < length && text[at] == '.';
	if (at < length && text[at] == ':')
		for (at++; at < length && isdigit((unsigned char)text[at]);)
			at++;
	return at == length;
}

static int see_request(http_parser *parser)
{
	*(struct server *)parser->data = (struct server){.is_in_head = true};
	return 0;
}

static int see_target(http_parser *parser, const char *text, size_t length)
{
	const char *scheme_end = memmem(text, length, "://", strlen("://"));

	REQUIRE(parser->method != HTTP_CONNECT);
	if (*text == '/' || *text == '*')
		return 0;
	REQUIRE(scheme_end);

	const char *host = scheme_end + strlen("://"), *end = host;

	while (end < text + length && !strchr("/?#", *end))
		end++;
	REQUIRE(names_allowed_host(host, end - host));
	return 0;
}

static int see_field(http_parser *parser, const char *text, size_t length)
{
	struct server *server = parser->data;

	while (length && text[length - 1] == ' ')
		length--;
	server->is_at_host = server->is_in_head && length == strlen("host") &&
			     !strncasecmp(text, "host", length);
	server->hosts += server->is_at_host;
	return 0;
}

static int see_value(http_parser *parser, const char *text, size_t length)
{
	const struct server *server = parser->data;

	REQUIRE(!server->is_at_host || names_allowed_host(text, length));
	return 0;
}

static int see_end_of_head(http_parser *parser)
{
	struct server *server = parser->data;

	REQUIRE(server->hosts == 1);
	*server = (struct server){0};
	return 0;
}

static void serve(const char *bytes, size_t length, bool agrees_to_upgrades)
{
	static const http_parser_settings callbacks = {
		.on_message_begin = see_request,
		.on_url = see_target,
		.on_header_field = see_field,
		.on_header_value = see_value,
		.on_headers_complete = see_end_of_head,
	};
	struct server server = {0};
	http_parser parser;

	for (size_t done = 0; done < length;) {
		http_parser_init(&parser, HTTP_REQUEST);
		parser.data = &server;
		done += http_parser_execute(&parser, &callbacks, bytes + done, length - done);
		/* llhttp knows more methods. */
		if (parser.http_errno == HPE_INVALID_METHOD)
			return;
		if (parser.http_errno || (parser.upgrade && agrees_to_upgrades))
			break;
	}
	REQUIRE(!server.is_in_head);
}

/* On another port a greeting's start passes unjudged, but never a request's line or host. */
static void check_unjudged(const char *bytes, size_t length)
{
	scoped_memory char *text = strndup(bytes, length);
	const char *line = text + strspn(text, "\r\n"), *end = strchrnul(line, '\n');
	const char *version = strstr(line, " HTTP/");

	if (*line && strchr(" \t", line[strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")]) && *line > ' ')
		REQUIRE(!version || version > end);
}

/* As the relay does. Returns how many bytes passed. */
static size_t filter(struct greeting *greeting, const struct input *stream, size_t piece_bytes,
		     const char *answer)
{
	size_t passed = 0, arrived = 0;

	while (passed < stream->length) {
		scoped_memory char *held =
			memcpy(malloc(arrived - passed), stream->bytes + passed, arrived - passed);
		ssize_t result = greeting_filter(greeting, held, arrived - passed);

		REQUIRE(result <= (ssize_t)(arrived - passed) && result != GREETING_TO_OPEN);
		if (result < 0 || (!result && arrived == stream->length))
			break;
		passed += result;
		if (result)
			greeting_hear(greeting, answer, strlen(answer));
		else
			arrived = MIN(arrived + piece_bytes, stream->length);
	}
	return passed;
}

FUZZ(input)
{
	uint8_t settings = input_u8(input);
	size_t piece_bytes = input_u8(input) ?: input->length;
	struct greeting greeting = {.port = settings & ON_ANOTHER_PORT ? 8080 : 80,
				    .accepts_name = is_allowed};
	size_t passed = filter(&greeting, input, piece_bytes,
			       settings & AGREES_TO_UPGRADES ? "HTTP/1.1 101" : "HTTP/1.1 200");
	char name[HOST_NAME_BYTES];
	bool is_unjudged =
		(settings & ON_ANOTHER_PORT) && (!greeting.requests || greeting.early.length);

	greeting_clear(&greeting);
	if (!passed)
		return;

	enum hello_result hello = client_hello_read(input->bytes, passed, name);

	if (hello == HELLO_READ && (input->bytes[1] == 3 || !(settings & ON_ANOTHER_PORT)))
		REQUIRE(is_allowed(NULL, name) || (!*name && (settings & ON_ANOTHER_PORT)));
	else if (is_unjudged)
		check_unjudged((const char *)input->bytes, passed);
	else if (greeting.phase != GREETING_HTTP2)
		serve((const char *)input->bytes, passed, settings & AGREES_TO_UPGRADES);
	REQUIRE(hello == HELLO_READ || *input->bytes != TLS_HANDSHAKE_RECORD || is_unjudged);
}
