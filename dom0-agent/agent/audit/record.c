#include "agent/audit/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define LINE_START "{\"version\":1,\"seq\":"
#define MAX_TEXT_BYTES 4096
#define MAX_DETAIL_BYTES 32768
#define MAX_DEPTH 8
#define ITEM_COST_BYTES 16
#define LONGEST_ESCAPE 4

struct room {
	size_t bytes;
	bool has_clipped;
};

struct link record_origin(void)
{
	struct link origin = {.hash.text = DIGEST_PREFIX};

	memset(origin.hash.text + strlen(DIGEST_PREFIX), '0', DIGEST_HEX_LENGTH);
	return origin;
}

/* Escapes that outlast JSON's own, so that even "jq -r" prints nothing that steers a terminal. */
static char *escape(const char *text, struct room *room)
{
	size_t length = strnlen(text, room->bytes < MAX_TEXT_BYTES ? room->bytes : MAX_TEXT_BYTES);
	char *escaped = memory_resize(NULL, length * LONGEST_ESCAPE + 1), *end = escaped;

	room->bytes -= length;
	room->has_clipped |= text[length] != '\0';
	for (; length--; text++) {
		if (*text == '\\') {
			end = stpcpy(end, "\\\\");
		} else if (*text >= ' ' && *text <= '~') {
			*end++ = *text;
		} else {
			hex_encode(text, 1, stpcpy(end, "\\x"));
			end += LONGEST_ESCAPE;
		}
	}
	*end = '\0';
	return escaped;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than MAX_DEPTH. */
static cJSON *copy_value(const cJSON *value, int depth, struct room *room);

static void copy_children(const cJSON *item, cJSON *parent, int depth, struct room *room)
{
	for (; item && depth < MAX_DEPTH && room->bytes >= ITEM_COST_BYTES; item = item->next) {
		room->bytes -= ITEM_COST_BYTES;
		if (cJSON_IsArray(parent)) {
			cJSON_AddItemToArray(parent, copy_value(item, depth + 1, room));
			continue;
		}

		scoped_memory char *key = escape(item->string, room);

		if (!json_get(parent, key))
			cJSON_AddItemToObject(parent, key, copy_value(item, depth + 1, room));
	}
	room->has_clipped |= item != NULL;
}

static cJSON *copy_value(const cJSON *value, int depth, struct room *room)
{
	if (cJSON_IsString(value)) {
		scoped_memory char *text = escape(value->valuestring, room);

		return cJSON_CreateString(text);
	}

	cJSON *copy = cJSON_Duplicate(value, false);

	copy_children(value->child, copy, depth, room);
	return copy;
}
/* NOLINTEND(misc-no-recursion) */

char *record_make_body(const struct subject *subject, const char *type, const cJSON *details)
{
	scoped_json cJSON *body = cJSON_CreateObject();
	struct room room = {.bytes = MAX_DETAIL_BYTES};

	json_set_string(body, "type", type);
	json_set_string(body, "zone", subject->id[0] ? subject->id : NULL);
	json_set_string(body, "name", subject->id[0] ? subject->name : NULL);
	copy_children(details ? details->child : NULL, body, 0, &room);
	if (room.has_clipped)
		json_set_bool(body, "clipped", true);
	return cJSON_PrintUnformatted(body);
}

char *record_chain(struct link *last, const char *body)
{
	char *line = memory_printf(LINE_START "%" PRIu64 ",\"prev\":\"%s\",\"time\":\"%s\",%s\n",
				   ++last->seq, last->hash.text,
				   timestamp_format(timestamp_now()).text, body + 1);

	last->hash = digest_of(line, strlen(line) - 1);
	return line;
}

_Static_assert(RECORD_VERSION == 1 && sizeof(struct digest) == 72 && ZONE_ID_LENGTH == 64 &&
		       WORDS_MAX_NAME_LENGTH == 128,
	       "as the formats in this file have them");

bool record_parse(const char *line, struct record_head *head)
{
	*head = (struct record_head){0};
	/* A record of the host has null where the last two would be. */
	return sscanf(line,
		      LINE_START "%18" SCNu64 ",\"prev\":\"%71[^\"]\",\"time\":\"%39[^\"]\","
				 "\"type\":\"%31[^\"]\",\"zone\":\"%64[^\"]\",\"name\":\"%128[^\"]",
		      &head->seq, head->prev.text, head->time.text, head->type, head->subject.id,
		      head->subject.name) >= 4;
}
