#include "gateway/broker/sniffer.h"

#include <ctype.h>
#include <string.h>

#include "gateway/broker/client_hello.h"

#define TLS_ALERT_RECORD 21
#define TLS_ALERT_BYTES 2
#define TLS_RECORD_HEADER_BYTES 5
#define TLS_CLIENT_HELLO 1
#define TLS_MAJOR 3
/* Go's crypto/tls (conn.go) takes any first record whose version is below this. */
#define TLS_LENIENT_MAJOR_LIMIT 0x10

/* "Message Formats" in PostgreSQL's manual: a length of 8, and a code. */
#define POSTGRES_SSL_REQUEST 0x0000000804d2162fULL
#define POSTGRES_GSSENC_REQUEST 0x0000000804d21630ULL

static uint8_t byte_back(const struct sniffer *sniffer, size_t distance)
{
	return (uint8_t)(sniffer->last >> 8 * distance);
}

/* In either case. */
static bool ends_with(const struct sniffer *sniffer, const char *text)
{
	for (size_t length = strlen(text), i = 0; i < length; i++)
		if (tolower(byte_back(sniffer, i)) != text[length - 1 - i])
			return false;
	return true;
}

/* Servers skip an empty record or a warning ahead of the ClientHello, so those count too. */
static enum sniffed judge_record(const struct sniffer *sniffer)
{
	if (sniffer->count <= TLS_RECORD_HEADER_BYTES)
		return SNIFFED_NOTHING_YET;

	uint8_t type = byte_back(sniffer, 5), major = byte_back(sniffer, 4);
	unsigned int length = byte_back(sniffer, 2) << 8 | byte_back(sniffer, 1);
	bool is_tls = type == TLS_ALERT_RECORD
			      ? length == TLS_ALERT_BYTES
			      : major == TLS_MAJOR ||
					(length && byte_back(sniffer, 0) == TLS_CLIENT_HELLO);

	return is_tls && major < TLS_LENIENT_MAJOR_LIMIT ? SNIFFED_TLS : SNIFFED_OTHER;
}

static enum sniffed judge_preamble(const struct sniffer *sniffer)
{
	size_t missing = sizeof(sniffer->last) - sniffer->count;

	if (sniffer->last == POSTGRES_SSL_REQUEST >> 8 * missing)
		return missing ? SNIFFED_NOTHING_YET : SNIFFED_PREAMBLE;
	return sniffer->last == POSTGRES_GSSENC_REQUEST ? SNIFFED_PREAMBLE : SNIFFED_OTHER;
}

/* "Tokens" in RFC 9110. */
static bool can_begin_method(uint8_t byte)
{
	return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

/* A line without a version is HTTP/0.9, which some servers route by a whole URL or a Host. */
static enum sniffed judge_line(struct sniffer *sniffer, uint8_t byte)
{
	if (ends_with(sniffer, "http/") && !isgraph(byte_back(sniffer, strlen("http/"))))
		return SNIFFED_HTTP;
	if (sniffer->is_get && !sniffer->has_path && ends_with(sniffer, "://"))
		return SNIFFED_HTTP;
	if (byte != '\n')
		return SNIFFED_NOTHING_YET;
	sniffer->state = SNIFFER_IN_FIELDS;
	return sniffer->has_path ? SNIFFED_NOTHING_YET : SNIFFED_OTHER;
}

static enum sniffed judge_fields(const struct sniffer *sniffer)
{
	if (ends_with(sniffer, "\nhost:"))
		return SNIFFED_HTTP;
	return ends_with(sniffer, "\n\n") || ends_with(sniffer, "\n\r\n") ? SNIFFED_OTHER
									  : SNIFFED_NOTHING_YET;
}

static enum sniffed judge_text(struct sniffer *sniffer, uint8_t byte)
{
	switch (sniffer->state) {
	case SNIFFER_BEFORE_METHOD:
		if (can_begin_method(byte))
			sniffer->state = SNIFFER_IN_METHOD;
		return can_begin_method(byte) || isspace(byte) ? SNIFFED_NOTHING_YET
							       : SNIFFED_OTHER;
	case SNIFFER_IN_METHOD:
		if (byte == '\n' || (iscntrl(byte) && !isspace(byte)))
			return SNIFFED_OTHER;
		if (isspace(byte))
			sniffer->state = SNIFFER_BEFORE_TARGET;
		sniffer->is_get = (uint32_t)sniffer->last >> 8 == ('G' << 16 | 'E' << 8 | 'T');
		return SNIFFED_NOTHING_YET;
	case SNIFFER_BEFORE_TARGET:
		if (!isspace(byte))
			sniffer->state = SNIFFER_IN_LINE;
		sniffer->has_path = byte == '/';
		return judge_line(sniffer, byte);
	case SNIFFER_IN_LINE:
		return judge_line(sniffer, byte);
	default:
		return judge_fields(sniffer);
	}
}

static enum sniffed take(struct sniffer *sniffer, uint8_t byte)
{
	sniffer->last = sniffer->last << 8 | byte;
	sniffer->count++;
	if (sniffer->state == SNIFFER_AT_START) {
		if (byte == TLS_HANDSHAKE_RECORD || byte == TLS_ALERT_RECORD)
			sniffer->state = SNIFFER_IN_RECORD;
		else
			sniffer->state = byte ? SNIFFER_BEFORE_METHOD : SNIFFER_IN_PREAMBLE;
	}
	if (sniffer->state == SNIFFER_IN_RECORD)
		return judge_record(sniffer);
	if (sniffer->state == SNIFFER_IN_PREAMBLE)
		return judge_preamble(sniffer);
	return judge_text(sniffer, byte);
}

enum sniffed sniffer_feed(struct sniffer *sniffer, const char *bytes, size_t length)
{
	enum sniffed result = SNIFFED_NOTHING_YET;

	for (size_t i = 0; i < length && result == SNIFFED_NOTHING_YET; i++)
		result = take(sniffer, (uint8_t)bytes[i]);
	return result;
}
