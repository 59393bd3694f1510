#include "protocol/http_scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#ifdef HAS_LLHTTP
#include <llhttp.h>

typedef llhttp_t http_parser;
typedef llhttp_settings_t http_parser_settings;
#define F_CONTENTLENGTH F_CONTENT_LENGTH
#define http_method_str llhttp_method_name
#define http_should_keep_alive llhttp_should_keep_alive
#else
#include <http_parser.h>
#endif

/* What on_headers_complete returns to say so. */
#define HAS_NO_BODY 1
#define CODING "transfer-encoding"

struct http_library {
	http_parser parser;
};

static int end_head(http_parser *parser)
{
	struct http_scanner *scanner = parser->data;

	parser->flags |= scanner->lacks_body ? F_SKIPBODY : 0;
	scanner->has_head = true;
	scanner->is_chunked = parser->flags & F_CHUNKED;
	scanner->has_length = parser->flags & F_CONTENTLENGTH;
	scanner->keeps_alive = http_should_keep_alive(parser);
	scanner->is_upgrade = parser->upgrade;
	scanner->ends_with_connection = !scanner->is_chunked && !scanner->has_length;
	if (!scanner->is_chunked)
		scanner->body_left = scanner->has_length ? parser->content_length : UINT64_MAX;
	scanner->lines_bytes = 0;
	return scanner->lacks_body ? HAS_NO_BODY : 0;
}

static int begin_chunk(http_parser *parser)
{
	struct http_scanner *scanner = parser->data;

	scanner->body_left = parser->content_length;
	scanner->is_in_trailers = !parser->content_length;
	scanner->lines_bytes = 0;
	return 0;
}

static int end_message(http_parser *parser)
{
	((struct http_scanner *)parser->data)->is_complete = true;
	return 0;
}

static const http_parser_settings hooks = {.on_headers_complete = end_head,
					   .on_chunk_header = begin_chunk,
					   .on_message_complete = end_message};

#ifdef HAS_LLHTTP
static void start(http_parser *parser, bool is_answer)
{
	llhttp_init(parser, is_answer ? HTTP_RESPONSE : HTTP_REQUEST, &hooks);
	/* The caller judges the version, and some servers pad a chunk's size. */
	llhttp_set_lenient_version(parser, true);
	llhttp_set_lenient_spaces_after_chunk_size(parser, true);
}

static bool execute(http_parser *parser, const char *bytes, size_t length)
{
	llhttp_errno_t result = llhttp_execute(parser, bytes, length);

	return result == HPE_OK || result == HPE_PAUSED_UPGRADE;
}
#else
static void start(http_parser *parser, bool is_answer)
{
	http_parser_init(parser, is_answer ? HTTP_RESPONSE : HTTP_REQUEST);
}

static bool execute(http_parser *parser, const char *bytes, size_t length)
{
	http_parser_execute(parser, &hooks, bytes, length);
	return parser->http_errno == HPE_OK;
}
#endif

/* curl and wget leave UTF-8 in a query as it is, which llhttp refuses. It is shown an x instead. */
static bool execute_first_line(http_parser *parser, const char *bytes, size_t length)
{
	size_t done = 0;

	for (size_t i = 0; i < length; i++) {
		if (isascii(bytes[i]))
			continue;
		if ((i > done && !execute(parser, bytes + done, i - done)) ||
		    !execute(parser, "x", 1))
			return false;
		done = i + 1;
	}
	return done == length || execute(parser, bytes + done, length - done);
}

/* Servers disagree on folded lines, on a CR or an LF alone, and on what may follow a chunk. */
static bool continues_line(const struct http_scanner *scanner, const char *bytes, size_t length)
{
	const struct byte_queue *line = &scanner->line;
	char last = line->length ? byte_queue_front(line)[line->length - 1] : '\n';

	if (!line->length && (scanner->follows_chunk ? *bytes != '\r' : isblank((uint8_t)*bytes)))
		return false;
	for (size_t i = 0; i < length; last = bytes[i++])
		if ((bytes[i] == '\n') != (last == '\r') ||
		    (iscntrl((uint8_t)bytes[i]) && (!bytes[i] || !strchr("\t\r\n", bytes[i]))))
			return false;
	return true;
}

static bool begins_with_version(const char *text)
{
	return !strncmp(text, "HTTP/", strlen("HTTP/"));
}

static bool split_request_line(struct http_scanner *scanner, char *line)
{
	char *target = strchrnul(line, ' ');

	target += strspn(target, " ");

	char *end = strchrnul(target, ' ');
	const char *version = end + strspn(end, " ");

	*end = '\0';
	scanner->method = http_method_str(scanner->library->parser.method);
	scanner->value = target;
	/* Without a version it is HTTP/0.9. */
	return !strchr(target, '\t') && (!*version || begins_with_version(version));
}

static bool split_status_line(struct http_scanner *scanner, const char *line)
{
	size_t digits_at = strlen("HTTP/1.1 ");

	if (!begins_with_version(line) || strlen(line) < digits_at ||
	    strspn(line + digits_at, "0123456789") != 3)
		return false;

	const char *end = line + digits_at + 3;

	scanner->status = scanner->library->parser.status_code;
	scanner->value = *end ? end + 1 : end;
	return true;
}

static bool split_first_line(struct http_scanner *scanner, char *line)
{
	scanner->has_first_line = true;
	scanner->major = scanner->library->parser.http_major;
	scanner->minor = scanner->library->parser.http_minor;
	return scanner->is_answer ? split_status_line(scanner, line)
				  : split_request_line(scanner, line);
}

/* Returns what follows a token, or NULL if there is none. */
static const char *skip_token(const char *text)
{
	const char *end = text;

	while (isalnum((uint8_t)*end) || (*end && strchr("!#$%&'*+-.^_`|~", *end)))
		end++;
	return end > text ? end : NULL;
}

static bool is_token_list(const char *text)
{
	while ((text = skip_token(text))) {
		text += strspn(text, " ");
		if (*text != ',')
			return !*text;
		text += 1 + strspn(text + 1, " ");
	}
	return false;
}

static bool is_word(const char *value, const char *word)
{
	size_t length = strlen(word);

	return !strncasecmp(value, word, length) && !value[length + strspn(value + length, " ")];
}

/* The fields that say where a message ends, or what follows it, have only their plain forms. */
static bool is_plain_field(struct http_scanner *scanner, const char *name, const char *value)
{
	if (!strncasecmp(name, CODING, strlen(CODING)))
		return !name[strlen(CODING)] && !scanner->codings++ && !scanner->has_head &&
		       is_word(value, "chunked");
	if (!strcasecmp(name, "connection") || !strcasecmp(name, "proxy-connection"))
		return !*value || is_token_list(value);
	return !scanner->has_head || strcasecmp(name, "content-length") != 0;
}

static bool split_field(struct http_scanner *scanner, char *line)
{
	/* Some servers would take "Host :" for the host. */
	char *end = line + strcspn(line, ": ");

	if (*end != ':')
		return false;
	*end++ = '\0';
	scanner->name = line;
	scanner->value = end + strspn(end, " \t");
	return is_plain_field(scanner, scanner->name, scanner->value);
}

static const char *skip_quoted(const char *text)
{
	const char *end = text + 1 + strcspn(text + 1, "\"\\");

	return *end == '"' ? end + 1 : NULL;
}

/* A server could take an open quote in an extension to go on past the line's end. */
static bool is_chunk_size(const char *line)
{
	line += strspn(line, "0123456789abcdefABCDEF");
	line += strspn(line, " ");
	while (line && *line == ';')
		if ((line = skip_token(line + 1)) && *line == '=')
			line = line[1] == '"' ? skip_quoted(line + 1) : skip_token(line + 1);
	return line && !*line;
}

static enum http_part scan_line(struct http_scanner *scanner, const char *bytes, size_t length)
{
	struct byte_queue *line = &scanner->line;
	bool had_head = scanner->has_head, is_at_fields = !had_head || scanner->is_in_trailers;

	scanner->lines_bytes += length;
	if (scanner->lines_bytes > HTTP_MAX_LINES_BYTES ||
	    !continues_line(scanner, bytes, length) ||
	    !(scanner->has_first_line ? execute : execute_first_line)(&scanner->library->parser,
								      bytes, length))
		return HTTP_PART_MALFORMED;
	byte_queue_append(line, bytes, length);
	scanner->follows_chunk = false;

	char *text = byte_queue_front(line);

	scanner->has_begun |= *text != '\r';
	if (bytes[length - 1] != '\n')
		return HTTP_PART_NONE;
	text[line->length - strlen("\r\n")] = '\0';
	line->length = 0;
	if (scanner->has_head && !had_head)
		return HTTP_PART_END_OF_HEAD;
	if (!*text)
		return HTTP_PART_NONE;
	if (!is_at_fields)
		return is_chunk_size(text) ? HTTP_PART_NONE : HTTP_PART_MALFORMED;
	if (scanner->has_first_line)
		return split_field(scanner, text) ? HTTP_PART_FIELD : HTTP_PART_MALFORMED;
	return split_first_line(scanner, text) ? HTTP_PART_FIRST_LINE : HTTP_PART_MALFORMED;
}

enum http_part http_scan(struct http_scanner *scanner, const char *bytes, size_t length,
			 size_t *taken)
{
	if (!length) {
		*taken = 0;
		scanner->is_complete = scanner->ends_with_connection;
		return scanner->is_complete ? HTTP_PART_NONE : HTTP_PART_MALFORMED;
	}
	if (!scanner->library) {
		scanner->library = memory_zeroed(sizeof(*scanner->library));
		start(&scanner->library->parser, scanner->is_answer);
	}
	scanner->library->parser.data = scanner;
	if (!scanner->body_left) {
		const char *end = memchr(bytes, '\n', length);

		*taken = end ? (size_t)(end + 1 - bytes) : length;
		return scan_line(scanner, bytes, *taken);
	}
	*taken = MIN(length, scanner->body_left);
	scanner->body_left -= *taken;
	scanner->follows_chunk = scanner->is_chunked;
	return execute(&scanner->library->parser, bytes, *taken) ? HTTP_PART_BODY
								 : HTTP_PART_MALFORMED;
}

void http_scanner_clear(struct http_scanner *scanner)
{
	free(scanner->library);
	byte_queue_clear(&scanner->line);
	*scanner = (struct http_scanner){0};
}
