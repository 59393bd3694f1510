#include "base/schema.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/suggest.h"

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

static int check_string(const cJSON *value, const struct field *field, struct error *error)
{
	if (!cJSON_IsString(value))
		return error_set(error, EINVAL, "must be a string");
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
	switch (field->type) {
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
/* NOLINTEND(misc-no-recursion) */

int schema_check(const cJSON *object, const struct field *fields, struct error *error)
{
	return check_object(object, fields, false, error);
}

int schema_check_known(const cJSON *object, const struct field *fields, struct error *error)
{
	return check_object(object, fields, true, error);
}
