#include "gateway/interceptor/http1_message.h"

#include <stdio.h>
#include <string.h>

#include "protocol/http_status.h"

static bool receive(struct fields *fields, const char *name, const char *value)
{
	return fields_receive(fields, name, strlen(name), value, strlen(value));
}

static bool take_framing(struct http1_reader *reader)
{
	const struct http_scanner *scanner = &reader->scanner;
	const char *coding = fields_get(&reader->head, "transfer-encoding");

	reader->is_chunked = coding;
	reader->is_version_1_0 = !scanner->minor;
	reader->keeps_alive = scanner->keeps_alive;
	reader->is_upgrade = scanner->is_upgrade;
	if (coding && (reader->is_version_1_0 || fields_get(&reader->head, "content-length")))
		return false;
	fields_remove(&reader->head, "transfer-encoding");
	fields_remove(&reader->head, "connection");
	fields_remove(&reader->head, "proxy-connection");
	fields_remove(&reader->head, "keep-alive");
	/* The library and this code must have seen the same. */
	return reader->is_chunked == scanner->is_chunked &&
	       fields_count(&reader->head, "content-length") == scanner->has_length;
}

static bool take_first_line(struct http1_reader *reader)
{
	struct http_scanner *scanner = &reader->scanner;

	if (reader->answer) {
		scanner->lacks_body = !answer_has_body(reader->answer, scanner->status);
		fields_set_number(&reader->head, ":status", scanner->status);
	} else {
		fields_set(&reader->head, ":method", scanner->method);
	}
	return scanner->major == 1 && scanner->minor <= 1 &&
	       receive(&reader->head, reader->answer ? ":reason" : ":path", scanner->value);
}

static bool take_part(struct http1_reader *reader, enum http_part part, const char *bytes,
		      size_t length)
{
	switch (part) {
	case HTTP_PART_FIRST_LINE:
		return take_first_line(reader);
	case HTTP_PART_FIELD:
		return receive(reader->has_head ? &reader->trailers : &reader->head,
			       reader->scanner.name, reader->scanner.value);
	case HTTP_PART_END_OF_HEAD:
		reader->has_head = take_framing(reader);
		return reader->has_head;
	case HTTP_PART_BODY:
		byte_queue_append(&reader->body, bytes, length);
		return true;
	default:
		return part != HTTP_PART_MALFORMED;
	}
}

void http1_reader_clear(struct http1_reader *reader)
{
	fields_clear(&reader->head);
	fields_clear(&reader->trailers);
	byte_queue_clear(&reader->body);
	http_scanner_clear(&reader->scanner);
}

void http1_reader_reset(struct http1_reader *reader, const struct answer *answer)
{
	http1_reader_clear(reader);
	*reader = (struct http1_reader){.answer = answer, .scanner.is_answer = answer};
}

enum http1_event http1_read(struct http1_reader *reader, struct byte_queue *in)
{
	struct http_scanner *scanner = &reader->scanner;

	/* A message that ends with its head leaves its last byte, to be called for its end. */
	if (scanner->is_complete)
		byte_queue_drop(in, in->length > 0);
	while (!scanner->is_complete) {
		size_t taken;
		enum http_part part = http_scan(scanner, byte_queue_front(in), in->length, &taken);

		if (!take_part(reader, part, byte_queue_front(in), taken))
			return HTTP1_MALFORMED;
		byte_queue_drop(in,
				taken - (part == HTTP_PART_END_OF_HEAD && scanner->is_complete));
		if (part == HTTP_PART_END_OF_HEAD)
			return HTTP1_HEAD;
		if (!in->length && !scanner->is_complete)
			return HTTP1_NOTHING;
	}
	reader->is_complete = true;
	return HTTP1_END;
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
		      fields_get(head, ":reason") ?: http_status_reason(answer_status(head)),
		      "\r\n");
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
