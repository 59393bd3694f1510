#include "base/schema.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "base/units.h"

static int check_number(const cJSON *value, const struct field *field, struct error *error)
{
	double number = value->valuedouble;

	if (!cJSON_IsNumber(value))
		return error_set(error, EINVAL, "must be a number");
	if (number < field->min || number > field->max)
		return error_set(error, EINVAL, "must be from %.15g to %.15g, not %.15g",
				 field->min, field->max, number);
	if (field->type == FIELD_INTEGER && number != (double)(int64_t)number)
		return error_set(error, EINVAL, "must be a whole number");
	return 0;
}

static int check_choice(const char *value, const char *const *choices, struct error *error)
{
	char list[256] = "";

	for (; *choices; choices++) {
		size_t used = strlen(list);

		if (!strcmp(value, *choices))
			return 0;
		(void)snprintf(list + used, sizeof(list) - used, "%s%s", used ? ", " : "",
			       *choices);
	}
	return error_set(error, EINVAL, "'%.64s' is not one of: %s", value, list);
}

static int check_parsed(const char *text, const struct field *field, struct error *error)
{
	uint64_t value;

	if (field->parse(text, &value, error))
		return -1;
	if (field->max && ((double)value < field->min || (double)value > field->max))
		return error_set(error, EINVAL, "must be from %s to %s",
				 units_format_size((uint64_t)field->min).text,
				 units_format_size((uint64_t)field->max).text);
	return 0;
}

static int check_string(const cJSON *value, const struct field *field, struct error *error)
{
	if (!cJSON_IsString(value))
		return error_set(error, EINVAL, "must be a string");
	if (field->parse)
		return check_parsed(value->valuestring, field, error);
	if (field->choices)
		return check_choice(value->valuestring, field->choices, error);
	if (field->check && field->shape != FIELD_MAP)
		return field->check(value->valuestring, error);
	return 0;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the tables, or as cJSON lets a value be. */
static int check_object(const cJSON *object, const struct field *fields, bool is_open,
			struct error *error);

static bool is_empty(const cJSON *value)
{
	for (const cJSON *item = value->child; item; item = item->next)
		if (cJSON_IsArray(value) || !is_empty(item))
			return false;
	return !cJSON_IsTrue(value) && !(cJSON_IsNumber(value) && value->valuedouble != 0) &&
	       !(cJSON_IsString(value) && *value->valuestring);
}

static int check_value(const cJSON *value, const struct field *field, bool is_open,
		       struct error *error)
{
	switch (field->parse ? FIELD_STRING : field->type) {
	case FIELD_BOOL:
		return cJSON_IsBool(value) ? 0 : error_set(error, EINVAL, "must be true or false");
	case FIELD_INTEGER:
	case FIELD_NUMBER:
		return check_number(value, field, error);
	case FIELD_STRING:
		return check_string(value, field, error);
	default:
		if (field->members)
			return check_object(value, field->members, is_open, error);
		return cJSON_IsObject(value) ? 0 : error_set(error, EINVAL, "must be an object");
	}
}

static int check_member(const cJSON *member, const struct field *field, bool is_open,
			struct error *error)
{
	if (field->refusal)
		return is_empty(member) ? 0 : error_set(error, ENOTSUP, "%s", field->refusal);
	if (field->shape == FIELD_SINGLE)
		return check_value(member, field, is_open, error);
	if (field->shape == FIELD_LIST && !cJSON_IsArray(member))
		return error_set(error, EINVAL, "must be an array");
	if (field->shape == FIELD_MAP && !cJSON_IsObject(member))
		return error_set(error, EINVAL, "must be an object");
	int position = 1;

	for (const cJSON *item = member->child; item; item = item->next, position++) {
		if (check_value(item, field, is_open, error))
			return field->shape == FIELD_LIST && member->child->next
				       ? error_wrap(error, "item %d", position)
				       : -1;
		if (field->shape == FIELD_MAP && field->check && field->check(item->string, error))
			return -1;
	}
	return 0;
}

static const struct field *find_field(const struct field *fields, const char *key,
				      struct error *error)
{
	struct suggestion suggestion = {.typed = key};

	for (const struct field *field = fields; field->key; field++)
		if (!strcmp(field->key, key))
			return field;
	for (const struct field *field = fields; field->key; field++)
		suggestion_offer(&suggestion, field->key);
	if (suggestion.best)
		error_set(error, EINVAL, "unknown key '%s'; did you mean '%s'?", key,
			  suggestion.best);
	else
		error_set(error, EINVAL, "unknown key '%.64s'", key);
	return NULL;
}

static int check_object(const cJSON *object, const struct field *fields, bool is_open,
			struct error *error)
{
	if (!cJSON_IsObject(object))
		return error_set(error, EINVAL, "must be a JSON object");
	for (const cJSON *member = object->child; member; member = member->next) {
		const struct field *field = find_field(fields, member->string, error);

		if (is_open && (!field || cJSON_IsNull(member)))
			continue;
		if (!field)
			return -1;
		if (json_get(object, field->key) != member)
			return error_set(error, EINVAL, "'%s' is given twice", field->key);
		if (check_member(member, field, is_open, error))
			return error_wrap(error, "%s", field->key);
	}
	for (const struct field *field = fields; field->key; field++)
		if (field->is_required &&
		    (!json_get(object, field->key) || cJSON_IsNull(json_get(object, field->key))))
			return error_set(error, EINVAL, "'%s' is missing", field->key);
	return 0;
}

static void decode_value(const cJSON *value, const struct field *field, void *place, void **lists)
{
	double number = cJSON_IsNumber(value) ? value->valuedouble : field->default_number;
	const char *text = cJSON_GetStringValue(value) ?: field->default_text;
	struct error ignored;

	if (field->parse && text)
		field->parse(text, place, &ignored);
	else if (field->choices)
		while (text && strcmp(field->choices[*(unsigned int *)place], text) != 0)
			++*(unsigned int *)place;
	else if (field->members)
		schema_decode(value, field->members, place, lists);
	else if (field->type == FIELD_BOOL)
		*(bool *)place = value ? cJSON_IsTrue(value) : number != 0;
	else if (field->type == FIELD_INTEGER)
		*(int64_t *)place = (int64_t)number;
	else if (field->type == FIELD_NUMBER)
		*(double *)place = number;
	else if (field->type == FIELD_OBJECT)
		*(const cJSON **)place = value;
	else if (field->shape == FIELD_MAP)
		((struct pair *)place)->value = text;
	else
		*(const char **)place = text;
}

/* Each block starts with a pointer to the one before it. */
static void decode_items(const cJSON *member, const struct field *field, void *place, void **lists)
{
	LIST_OF(char) list = {.count = (size_t)cJSON_GetArraySize(member)};
	void **block = memory_zeroed(sizeof(void *) + list.count * field->item_bytes);
	char *next = list.each = (char *)(block + 1);

	*block = *lists;
	*lists = block;
	memcpy(place, &list, sizeof(list));
	for (const cJSON *item = member->child; item;
	     item = item->next, next += field->item_bytes) {
		if (field->shape == FIELD_MAP)
			*(const char **)next = item->string;
		decode_value(item, field, next, lists);
	}
}

void schema_decode(const cJSON *object, const struct field *fields, void *target, void **lists)
{
	for (const struct field *field = fields; field->key; field++) {
		const cJSON *member = json_get(object, field->key);

		if (field->item_bytes && field->shape == FIELD_SINGLE)
			decode_value(member, field, (char *)target + field->offset, lists);
		else if (field->item_bytes && member)
			decode_items(member, field, (char *)target + field->offset, lists);
	}
}
/* NOLINTEND(misc-no-recursion) */

void schema_free_lists(void **lists)
{
	for (void **block; (block = *lists); free(block))
		*lists = *block;
}

int schema_check(const cJSON *object, const struct field *fields, struct error *error)
{
	return check_object(object, fields, false, error);
}

int schema_check_known(const cJSON *object, const struct field *fields, struct error *error)
{
	return check_object(object, fields, true, error);
}
