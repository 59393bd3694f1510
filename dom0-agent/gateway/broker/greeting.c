#include "gateway/broker/greeting.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/broker/client_hello.h"
#include "protocol/http_url.h"

static void forget_request(struct greeting *greeting)
{
	http_scanner_clear(&greeting->scanner);
	byte_queue_clear(&greeting->target);
	byte_queue_clear(&greeting->host);
	greeting->hosts = 0;
	greeting->offers_http2 = false;
}

static void note_field(struct greeting *greeting, const char *name, const char *value)
{
	if (!strcasecmp(name, "host") && !greeting->hosts++)
		byte_queue_append(&greeting->host, value, strlen(value));
	/* "h2c", or a draft's name for it, anywhere among the offers. */
	greeting->offers_http2 |= !strcasecmp(name, "upgrade") && strcasestr(value, "h2");
}

static bool accepts_authority(void *owner, const char *text, size_t length)
{
	struct greeting *greeting = owner;
	char name[HOST_NAME_BYTES];
	size_t end = length;

	while (end && isdigit((unsigned char)text[end - 1]))
		end--;
	if (end && text[end - 1] == ':')
		length = end - 1;
	greeting->is_refused = !greeting->accepts_name(
		greeting->owner, host_name_normalise(text, length, name) ? name : "");
	return !greeting->is_refused;
}

/* A target that is a whole URL overrides the Host. */
static bool accepts_target(struct greeting *greeting)
{
	const char *target = byte_queue_front(&greeting->target);
	struct http_url url;

	return *target == '/' || *target == '*' ||
	       (http_url_split(target, &url) && !url.has_user &&
		accepts_authority(greeting, url.host, url.host_length));
}

static bool accepts_head(struct greeting *greeting)
{
	const struct http_scanner *scanner = &greeting->scanner;
	bool has_one_host = greeting->hosts == 1 && greeting->host.length;

	if (!strcmp(scanner->method, "CONNECT") ||
	    (scanner->is_upgrade && greeting->requests > 1 && !greeting->offers_http2))
		return false;
	return accepts_authority(greeting, has_one_host ? byte_queue_front(&greeting->host) : "",
				 has_one_host ? greeting->host.length : 0) &&
	       accepts_target(greeting);
}

static bool accepts_part(struct greeting *greeting, enum http_part part)
{
	const struct http_scanner *scanner = &greeting->scanner;

	if (part == HTTP_PART_FIRST_LINE) {
		greeting->requests++;
		byte_queue_append(&greeting->target, scanner->value, strlen(scanner->value) + 1);
	}
	if (part == HTTP_PART_FIELD && !scanner->has_head)
		note_field(greeting, scanner->name, scanner->value);
	return part == HTTP_PART_END_OF_HEAD ? accepts_head(greeting) : part != HTTP_PART_MALFORMED;
}

/* An offer of HTTP/2 needs no answer, since what follows is judged in either version. */
static void end_request(struct greeting *greeting)
{
	if (greeting->scanner.is_upgrade)
		greeting->phase = greeting->offers_http2 ? GREETING_ANY_HTTP : GREETING_UPGRADING;
	forget_request(greeting);
}

static ssize_t refusal(const struct greeting *greeting)
{
	return greeting->is_refused ? GREETING_WRONG_NAME : GREETING_MALFORMED;
}

/* Stopping after each request keeps the next one's head from passing along with it. */
static ssize_t filter_http(struct greeting *greeting, const char *held, size_t length)
{
	struct http_scanner *scanner = &greeting->scanner;

	while (greeting->parsed < length && !scanner->is_complete) {
		size_t taken;

		if (!accepts_part(greeting, http_scan(scanner, held + greeting->parsed,
						      length - greeting->parsed, &taken)))
			return refusal(greeting);
		greeting->parsed += taken;
	}
	if (scanner->has_begun && !scanner->has_head)
		return 0;
	if (scanner->is_complete)
		end_request(greeting);

	size_t passed = greeting->parsed;

	greeting->parsed = 0;
	return (ssize_t)passed;
}

static ssize_t filter_any_http(struct greeting *greeting, const char *held, size_t length)
{
	if (memcmp(held, HTTP2_PREFACE, MIN(length, strlen(HTTP2_PREFACE))) != 0) {
		greeting->phase = GREETING_HTTP;
		return filter_http(greeting, held, length);
	}
	if (length < strlen(HTTP2_PREFACE))
		return 0;
	greeting->http2 = http2_filter_new(accepts_authority, greeting);
	greeting->phase = GREETING_HTTP2;
	return (ssize_t)strlen(HTTP2_PREFACE);
}

static ssize_t filter_http2(struct greeting *greeting, const char *held, size_t length)
{
	ssize_t passed = http2_filter_pass(greeting->http2, held, length);

	return passed < 0 ? refusal(greeting) : passed;
}

static bool lets_other_protocols_pass(const struct greeting *greeting)
{
	return greeting->expects == GREETING_WEB_BY_PORT && greeting->port != 80 &&
	       greeting->port != HTTPS_PORT;
}

/* TLS that names nobody is one more unknown protocol, unless it could reach a host that is opened.
 */
static bool accepts_server_name(struct greeting *greeting, const char *name)
{
	return (!*name && lets_other_protocols_pass(greeting) && !greeting->may_be_opened) ||
	       greeting->accepts_name(greeting->owner, name);
}

static ssize_t filter_tls(struct greeting *greeting, const char *held, size_t length)
{
	char name[HOST_NAME_BYTES];
	enum hello_result result = client_hello_read((const uint8_t *)held, length, name);

	if (result == HELLO_INCOMPLETE)
		return 0;
	if (result == HELLO_READ && greeting->opens_name &&
	    greeting->opens_name(greeting->owner, name))
		return greeting->has_spoken ? GREETING_MALFORMED : GREETING_TO_OPEN;
	if (greeting->expects != GREETING_ANYTHING) {
		if (result != HELLO_READ)
			return GREETING_MALFORMED;
		if (!accepts_server_name(greeting, name))
			return GREETING_WRONG_NAME;
	}
	greeting->phase = GREETING_OPEN;
	return (ssize_t)length;
}

static ssize_t filter_known(struct greeting *greeting, const char *held, size_t length)
{
	switch (greeting->phase) {
	case GREETING_TLS:
		return filter_tls(greeting, held, length);
	case GREETING_ANY_HTTP:
		return filter_any_http(greeting, held, length);
	case GREETING_HTTP:
		return filter_http(greeting, held, length);
	case GREETING_HTTP2:
		return filter_http2(greeting, held, length);
	case GREETING_OPEN:
		return (ssize_t)length;
	default:
		return 0;
	}
}

/* Puts the bytes that passed early in front of those that are held, until all have been judged. */
static ssize_t filter_with_early(struct greeting *greeting, const char *held, size_t length)
{
	struct byte_queue *early = &greeting->early;
	size_t early_length = early->length;

	if (early_length > GREETING_MAX_HELD_BYTES)
		return GREETING_MALFORMED;
	byte_queue_append(early, held, length);

	ssize_t passed = filter_known(greeting, byte_queue_front(early), early->length);

	early->length = early_length;
	if (passed <= 0)
		return passed;
	byte_queue_clear(early);
	/* What decided the protocol is held, and is part of the first request. */
	return (size_t)passed > early_length ? passed - (ssize_t)early_length : GREETING_MALFORMED;
}

static ssize_t sniff(struct greeting *greeting, const char *held, size_t length)
{
	size_t count_before = greeting->sniffer.count;
	enum sniffed sniffed = sniffer_feed(&greeting->sniffer, held, length);
	size_t taken = greeting->sniffer.count - count_before;

	if (sniffed == SNIFFED_HTTP || sniffed == SNIFFED_TLS) {
		greeting->phase = sniffed == SNIFFED_TLS ? GREETING_TLS : GREETING_ANY_HTTP;
		return 0;
	}
	greeting->has_spoken = true;
	if (sniffed == SNIFFED_NOTHING_YET) {
		if (greeting->early.length <= GREETING_MAX_HELD_BYTES)
			byte_queue_append(&greeting->early, held, length);
		return (ssize_t)length;
	}
	byte_queue_clear(&greeting->early);
	greeting->sniffer = (struct sniffer){0};
	if (sniffed == SNIFFED_PREAMBLE)
		return (ssize_t)taken;
	greeting->phase = GREETING_OPEN;
	return (ssize_t)length;
}

/* Returns how many bytes pass while the protocol stays unknown. */
static ssize_t choose_protocol(struct greeting *greeting, const char *held, size_t length)
{
	bool begins_record = *held == TLS_HANDSHAKE_RECORD && !greeting->has_spoken;

	/* TLS can be opened only if none of it has passed. */
	if (lets_other_protocols_pass(greeting) && !(begins_record && greeting->may_be_opened))
		return sniff(greeting, held, length);
	if (begins_record)
		greeting->phase = GREETING_TLS;
	else if (greeting->expects == GREETING_ANYTHING)
		greeting->phase = GREETING_OPEN;
	else
		greeting->phase = GREETING_ANY_HTTP;
	return 0;
}

ssize_t greeting_filter(struct greeting *greeting, const char *held, size_t length)
{
	if (!length)
		return 0;

	ssize_t passed =
		greeting->phase == GREETING_NEW ? choose_protocol(greeting, held, length) : 0;

	if (!passed)
		passed = (greeting->early.length ? filter_with_early : filter_known)(greeting, held,
										     length);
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
		greeting->phase = GREETING_HTTP;
}

void greeting_clear(struct greeting *greeting)
{
	forget_request(greeting);
	byte_queue_clear(&greeting->early);
	http2_filter_free(greeting->http2);
	greeting->http2 = NULL;
}
