#include "cli/format/value.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

/* cJSON has a use for that member only in numbers and booleans, and copies it with the rest. */
static cJSON *mark(cJSON *value, enum value_mark kind)
{
	value->valueint = (int)kind;
	return value;
}

enum value_mark value_mark_of(const cJSON *value)
{
	return cJSON_IsNumber(value) || cJSON_IsBool(value) ? VALUE_PLAIN
							    : (enum value_mark)value->valueint;
}

static int order_keys(const void *left, const void *right)
{
	return strcmp((*(const cJSON *const *)left)->string,
		      (*(const cJSON *const *)right)->string);
}

cJSON *value_map(const cJSON *object)
{
	size_t count = cJSON_IsObject(object) ? (size_t)cJSON_GetArraySize(object) : 0;
	scoped_memory const cJSON **members = memory_zeroed((count + 1) * sizeof(void *));
	cJSON *map = cJSON_CreateObject();

	for (size_t i = 0; i < count; i++)
		members[i] = i ? members[i - 1]->next : object->child;
	qsort(members, count, sizeof(void *), order_keys);
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToObject(map, members[i]->string, cJSON_Duplicate(members[i], true));
	return mark(map, VALUE_MAP);
}

cJSON *value_method(const cJSON *object)
{
	return mark(value_map(object), VALUE_METHOD);
}

cJSON *value_list_or_nil(const cJSON *array)
{
	return cJSON_IsArray(array) && array->child ? cJSON_Duplicate(array, true)
						    : mark(cJSON_CreateNull(), VALUE_NIL_LIST);
}

cJSON *value_absent(void)
{
	return mark(cJSON_CreateNull(), VALUE_ABSENT);
}

cJSON *value_refused(const char *reason)
{
	return mark(cJSON_CreateString(reason), VALUE_REFUSED);
}

cJSON *value_from_text(const struct byte_queue *text)
{
	scoped_memory char *string = memory_printf("%.*s", (int)text->length,
						   text->length ? byte_queue_front(text) : "");

	return cJSON_CreateString(string);
}

bool value_is_true(const cJSON *value)
{
	if (cJSON_IsString(value) || cJSON_IsRaw(value))
		return *value->valuestring;
	if (cJSON_IsNumber(value))
		return value->valuedouble != 0;
	return cJSON_IsTrue(value) || value->child;
}

void text_append(struct byte_queue *text, const char *more)
{
	if (*more)
		byte_queue_append(text, more, strlen(more));
}

static bool is_hidden(const cJSON *value)
{
	return value_mark_of(value) == VALUE_METHOD || value_mark_of(value) == VALUE_REFUSED;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the nesting that cJSON reads */
static void print_members(const cJSON *value, struct byte_queue *text)
{
	bool is_map = value_mark_of(value) == VALUE_MAP,
	     is_struct = cJSON_IsObject(value) && !is_map;
	const char *gap = "";

	text_append(text, is_map ? "map[" : is_struct ? "{" : "[");
	for (const cJSON *member = value->child; member; member = member->next) {
		if (is_hidden(member))
			continue;
		text_append(text, gap);
		if (is_map) {
			text_append(text, member->string);
			text_append(text, ":");
		}
		value_print(member, text);
		gap = " ";
	}
	text_append(text, is_struct ? "}" : "]");
}

void value_print(const cJSON *value, struct byte_queue *text)
{
	if (cJSON_IsString(value)) {
		text_append(text, value->valuestring);
	} else if (cJSON_IsArray(value) || cJSON_IsObject(value) ||
		   value_mark_of(value) == VALUE_NIL_LIST) {
		print_members(value, text);
	} else if (cJSON_IsNull(value)) {
		text_append(text, value_mark_of(value) == VALUE_ABSENT ? "<no value>" : "<nil>");
	} else {
		scoped_memory char *plain = cJSON_PrintUnformatted(value);

		text_append(text, plain);
	}
}

static cJSON *drop_hidden(cJSON *value)
{
	for (cJSON *member = value->child, *next; member; member = next) {
		next = member->next;
		if (is_hidden(member))
			cJSON_Delete(cJSON_DetachItemViaPointer(value, member));
		else
			drop_hidden(member);
	}
	return value;
}
/* NOLINTEND(misc-no-recursion) */

cJSON *value_strip(const cJSON *value)
{
	return drop_hidden(cJSON_Duplicate(value, true));
}
