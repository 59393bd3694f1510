#include "gateway/interceptor/http1_message.h"

#include <stdio.h>
#include <string.h>

/* What on_headers_complete returns to say so. */
#define HAS_NO_BODY 1

static struct http1_reader *of(http_parser *parser)
{
	return parser->data;
}

static bool receive(struct fields *fields, const char *name, size_t name_length,
		    const struct byte_queue *value)
{
	return fields_receive(fields, name, name_length,
			      value->length ? byte_queue_front(value) : "", value->length);
}

static bool end_field(struct http1_reader *reader)
{
	struct fields *fields = reader->has_head ? &reader->trailers : &reader->head;
	bool is_sound = !reader->name.length || receive(fields, byte_queue_front(&reader->name),
							reader->name.length, &reader->value);

	byte_queue_clear(&reader->name);
	byte_queue_clear(&reader->value);
	reader->is_in_value = false;
	return is_sound;
}

static int add_to_first_line(http_parser *parser, const char *text, size_t length)
{
	byte_queue_append(&of(parser)->first_line, text, length);
	return 0;
}

static int add_to_name(http_parser *parser, const char *text, size_t length)
{
	if (of(parser)->is_in_value && !end_field(of(parser)))
		return -1;
	byte_queue_append(&of(parser)->name, text, length);
	return 0;
}

static int add_to_value(http_parser *parser, const char *text, size_t length)
{
	of(parser)->is_in_value = true;
	byte_queue_append(&of(parser)->value, text, length);
	return 0;
}

static int add_to_body(http_parser *parser, const char *bytes, size_t length)
{
	byte_queue_append(&of(parser)->body, bytes, length);
	return 0;
}

static bool take_framing(struct http1_reader *reader)
{
	const char *coding = fields_get(&reader->head, "transfer-encoding");

	reader->is_chunked = coding;
	reader->is_version_1_0 = !reader->parser.http_minor;
	reader->keeps_alive = http_should_keep_alive(&reader->parser);
	reader->is_upgrade = reader->parser.upgrade;
	if (coding && (strcasecmp(coding, "chunked") != 0 || reader->is_version_1_0 ||
		       !(reader->parser.flags & F_CHUNKED) ||
		       fields_count(&reader->head, "transfer-encoding") > 1 ||
		       fields_get(&reader->head, "content-length")))
		return false;
	fields_remove(&reader->head, "transfer-encoding");
	fields_remove(&reader->head, "connection");
	fields_remove(&reader->head, "proxy-connection");
	fields_remove(&reader->head, "keep-alive");
	/* The library and this code must have seen the same. */
	return reader->is_chunked == !!(reader->parser.flags & F_CHUNKED) &&
	       fields_count(&reader->head, "content-length") ==
		       !!(reader->parser.flags & F_CONTENTLENGTH);
}

static int end_head(http_parser *parser)
{
	struct http1_reader *reader = of(parser);
	const char *name = reader->answer ? ":reason" : ":path";
	bool has_body = !reader->answer || answer_has_body(reader->answer, parser->status_code);

	parser->flags |= has_body ? 0 : F_SKIPBODY;
	if (!end_field(reader) || parser->http_major != 1 || parser->http_minor > 1 ||
	    !receive(&reader->head, name, strlen(name), &reader->first_line) ||
	    !take_framing(reader))
		return -1;
	if (reader->answer)
		fields_set_number(&reader->head, ":status", parser->status_code);
	else
		fields_set(&reader->head, ":method", http_method_str(parser->method));
	reader->has_head = true;
	http_parser_pause(parser, true);
	return has_body ? 0 : HAS_NO_BODY;
}

static int end_message(http_parser *parser)
{
	if (!end_field(of(parser)))
		return -1;
	of(parser)->is_complete = true;
	http_parser_pause(parser, true);
	return 0;
}

void http1_reader_clear(struct http1_reader *reader)
{
	fields_clear(&reader->head);
	fields_clear(&reader->trailers);
	byte_queue_clear(&reader->body);
	byte_queue_clear(&reader->first_line);
	byte_queue_clear(&reader->name);
	byte_queue_clear(&reader->value);
}

void http1_reader_reset(struct http1_reader *reader, const struct answer *answer)
{
	http1_reader_clear(reader);
	*reader = (struct http1_reader){.answer = answer};
	http_parser_init(&reader->parser, answer ? HTTP_RESPONSE : HTTP_REQUEST);
	reader->parser.data = reader;
}

/* The library lets folded lines pass, and lines that end in only a CR or an LF. */
static bool has_strict_lines(struct http1_reader *reader, const char *bytes, size_t length)
{
	for (size_t i = 0; i < length; reader->last_byte = bytes[i++])
		if ((bytes[i] == '\n') != (reader->last_byte == '\r') ||
		    (reader->last_byte == '\n' && (bytes[i] == ' ' || bytes[i] == '\t')))
			return false;
	return true;
}

enum http1_event http1_read(struct http1_reader *reader, struct byte_queue *in)
{
	static const http_parser_settings callbacks = {
		.on_url = add_to_first_line,
		.on_status = add_to_first_line,
		.on_header_field = add_to_name,
		.on_header_value = add_to_value,
		.on_headers_complete = end_head,
		.on_body = add_to_body,
		.on_message_complete = end_message,
	};
	const char *bytes = in->length ? byte_queue_front(in) : "";
	bool had_head = reader->has_head;
	size_t taken = http_parser_execute(&reader->parser, &callbacks, bytes, in->length);

	if (reader->parser.http_errno == HPE_PAUSED)
		http_parser_pause(&reader->parser, false);
	/* The library stops for a head with the last LF still to be taken. */
	if (reader->parser.http_errno != HPE_OK ||
	    (!reader->answer && !had_head &&
	     !has_strict_lines(reader, bytes, taken + reader->has_head)))
		return HTTP1_MALFORMED;
	if (in->length)
		byte_queue_drop(in, taken);
	if (reader->is_complete)
		return HTTP1_END;
	return reader->has_head && !had_head ? HTTP1_HEAD : HTTP1_NOTHING;
}

static void write_texts(struct byte_queue *out, const char *const *texts)
{
	for (; *texts; texts++)
		byte_queue_append(out, *texts, strlen(*texts));
}

#define WRITE(out, ...) write_texts(out, (const char *const[]){__VA_ARGS__, NULL})

static void write_fields(const struct fields *fields, struct byte_queue *out)
{
	FIELDS_FOREACH(field, fields)
		if (*field->name != ':')
			WRITE(out, field->name, ": ", field->value, "\r\n");
	WRITE(out, "\r\n");
}

void http1_write_head(const struct fields *head, struct byte_queue *out)
{
	const char *status = fields_get(head, ":status");

	if (status)
		WRITE(out, "HTTP/1.1 ", status, " ",
		      fields_get(head, ":reason") ?: http_status_str(answer_status(head)), "\r\n");
	else
		WRITE(out, fields_get(head, ":method"), " ", fields_get(head, ":path"),
		      " HTTP/1.1\r\n");
	write_fields(head, out);
}

void http1_write_body(struct byte_queue *body, bool is_chunked, struct byte_queue *out)
{
	char size[24];

	if (!body->length)
		return;
	(void)snprintf(size, sizeof(size), "%zx\r\n", body->length);
	WRITE(out, is_chunked ? size : "");
	byte_queue_append(out, byte_queue_front(body), body->length);
	WRITE(out, is_chunked ? "\r\n" : "");
	byte_queue_clear(body);
}

void http1_write_last_chunk(const struct fields *trailers, struct byte_queue *out)
{
	WRITE(out, "0\r\n");
	write_fields(trailers, out);
}
