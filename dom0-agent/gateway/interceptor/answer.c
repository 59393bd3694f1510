#include "gateway/interceptor/answer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "protocol/http_status.h"

#define MAX_GATHERED_BYTES (64 << 10)

unsigned int answer_status(const struct fields *head)
{
	return (unsigned int)strtoul(fields_get(head, ":status") ?: "", NULL, 10);
}

bool answer_has_body(const struct answer *answer, unsigned int status)
{
	return !answer->is_to_head_request && status >= HTTP_STATUS_OK &&
	       status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
}

static void clean_text(const struct scrubber *scrubber, char **text)
{
	struct byte_queue clean = {0};

	scrubber_clean(scrubber, *text, strlen(*text) + 1, &clean);
	free(*text);
	*text = clean.storage;
}

void answer_clean_fields(const struct answer *answer, struct fields *fields)
{
	/* It would send the client to QUIC or to another port, where no secret is filled in. */
	fields_remove(fields, "alt-svc");
	if (!answer->scrubber.count)
		return;
	FIELDS_FOREACH(field, fields) {
		clean_text(&answer->scrubber, &field->name);
		clean_text(&answer->scrubber, &field->value);
	}
}

static bool is_encoded(const struct fields *head)
{
	FIELDS_FOREACH(field, head)
		if (!strcasecmp(field->name, "content-encoding") && *field->value &&
		    strcasecmp(field->value, "identity") != 0)
			return true;
	return false;
}

static bool is_grpc(const struct fields *head)
{
	static const char grpc[] = "application/grpc";
	const char *type = fields_get(head, "content-type") ?: "";

	return !strncasecmp(type, grpc, strlen(grpc)) && strchr("+;", type[strlen(grpc)]);
}

static void choose_kind(struct answer *answer)
{
	unsigned int status = answer_status(&answer->head);
	const char *declared = fields_get(&answer->head, "content-length");
	unsigned long long length = declared ? strtoull(declared, NULL, 10) : 0;
	/* GitLab's LFS repeats the request's Authorization, and the client needs that whole. */
	size_t limit =
		answer->tokens.kind == TOKENS_OF_LFS ? TOKENS_MAX_ANSWER_BYTES : MAX_GATHERED_BYTES;

	if (answer->scrubber.count && status == HTTP_STATUS_SWITCHING_PROTOCOLS)
		answer->kind = ANSWER_WEBSOCKET;
	else if (!answer->scrubber.count || !answer_has_body(answer, status) ||
		 (declared && !length))
		answer->kind = ANSWER_UNCHANGED;
	else if (is_grpc(&answer->head))
		answer->kind = ANSWER_GRPC;
	else if (declared)
		answer->kind = length <= limit ? ANSWER_GATHERED : ANSWER_LONG;
	else
		answer->kind = ANSWER_OPEN_ENDED;
}

void answer_begin(struct answer *answer, struct fields *head)
{
	if (answer->kind == ANSWER_REFUSAL)
		return;
	fields_move(&answer->head, head);

	bool is_success = answer_status(&answer->head) < HTTP_STATUS_MULTIPLE_CHOICES;

	if (!is_success && answer->hidden_in_errors)
		scrubber_add_text(&answer->scrubber, answer->hidden_in_errors, "");
	tokens_see_answer_head(&answer->tokens, &answer->head);
	answer_clean_fields(answer, &answer->head);
	choose_kind(answer);
	answer->scrubber.keeps_length = answer->kind == ANSWER_LONG;
	answer->has_head = answer->kind != ANSWER_GATHERED;
	if (answer->kind != ANSWER_UNCHANGED && is_encoded(&answer->head) &&
	    !(is_success && answer->may_be_stored_compressed))
		answer_refuse(answer, HTTP_STATUS_BAD_GATEWAY,
			      "the server compressed its answer although it was asked not to, so "
			      "the answer cannot be searched for the secret");
}

bool answer_feed(struct answer *answer, const char *bytes, size_t length)
{
	if (answer->kind == ANSWER_GRPC || answer->kind == ANSWER_WEBSOCKET) {
		byte_queue_append(&answer->framing.in, bytes, length);
		return (answer->kind == ANSWER_GRPC ? framing_scrub_grpc : framing_scrub_websocket)(
			&answer->framing, &answer->scrubber, &answer->body);
	}
	tokens_see_answer_body(&answer->tokens, bytes, length);
	if (answer->kind != ANSWER_REFUSAL)
		scrubber_feed(&answer->scrubber, bytes, length, &answer->body);
	return true;
}

void answer_end(struct answer *answer, struct fields *trailers)
{
	if (answer->kind == ANSWER_REFUSAL)
		return;
	scrubber_flush(&answer->scrubber, &answer->body);
	answer->scrubber.keeps_length = false;
	if (answer->kind == ANSWER_GATHERED)
		fields_set_number(&answer->head, "content-length", answer->body.length);
	fields_move(&answer->trailers, trailers);
	answer_clean_fields(answer, &answer->trailers);
	answer->has_head = answer->is_complete = true;
}

void answer_refuse(struct answer *answer, unsigned int status, const char *format, ...)
{
	char text[ERROR_MESSAGE_BYTES] = "alcove: ";
	size_t length = strlen(text);
	bool is_to_head_request = answer->is_to_head_request;
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text + length, sizeof(text) - length, format, arguments);
	va_end(arguments);
	length = strlen(text);
	text[length++] = '\n';

	answer_clear(answer);
	*answer = (struct answer){.is_to_head_request = is_to_head_request,
				  .has_head = true,
				  .is_complete = true,
				  .kind = ANSWER_REFUSAL};
	fields_set_number(&answer->head, ":status", status);
	fields_set(&answer->head, "content-type", "text/plain");
	fields_set_number(&answer->head, "content-length", length);
	if (!is_to_head_request)
		byte_queue_append(&answer->body, text, length);
}

bool answer_is_holding(const struct answer *answer)
{
	return answer->kind == ANSWER_OPEN_ENDED && scrubber_is_holding(&answer->scrubber);
}

void answer_release(struct answer *answer)
{
	if (answer_is_holding(answer))
		scrubber_release(&answer->scrubber, &answer->body);
}

void answer_clear(struct answer *answer)
{
	scrubber_clear(&answer->scrubber);
	free(answer->hidden_in_errors);
	tokens_end_watch(&answer->tokens);
	fields_clear(&answer->head);
	fields_clear(&answer->trailers);
	byte_queue_clear(&answer->body);
	byte_queue_clear(&answer->framing.in);
}
