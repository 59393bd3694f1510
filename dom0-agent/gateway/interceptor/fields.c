#include "gateway/interceptor/fields.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

/* What HTTP/2 reckons a field to cost beside its text. */
#define FIELD_OVERHEAD_BYTES 32

static char *copy(const char *text, size_t length)
{
	char *result = memory_zeroed(length + 1);

	return length ? memcpy(result, text, length) : result;
}

static void add(struct fields *fields, char *name, char *value)
{
	fields->each = memory_resize(fields->each, (fields->count + 1) * sizeof(struct field));
	fields->each[fields->count++] = (struct field){name, value, false};
}

static bool is_name(const char *name, size_t length)
{
	for (size_t i = length > 1 && *name == ':'; i < length; i++)
		if (!isalnum((unsigned char)name[i]) &&
		    (!name[i] || !strchr("!#$%&'*+-.^_`|~", name[i])))
			return false;
	return length;
}

bool fields_receive(struct fields *fields, const char *name, size_t name_length, const char *value,
		    size_t value_length)
{
	fields->received_bytes += name_length + value_length + FIELD_OVERHEAD_BYTES;
	if (fields->received_bytes > FIELDS_MAX_BYTES || !is_name(name, name_length))
		return false;
	for (size_t i = 0; i < value_length; i++)
		if (iscntrl((unsigned char)value[i]) && value[i] != '\t')
			return false;
	while (value_length && isblank((unsigned char)value[value_length - 1]))
		value_length--;
	add(fields, copy(name, name_length), copy(value, value_length));
	return true;
}

static struct field *find(const struct fields *fields, const char *name)
{
	FIELDS_FOREACH(field, fields)
		if (!strcasecmp(field->name, name))
			return field;
	return NULL;
}

void field_replace(struct field *field, char *value)
{
	free(field->value);
	field->value = value;
}

void fields_set(struct fields *fields, const char *name, const char *value)
{
	struct field *field = find(fields, name);

	if (field)
		field_replace(field, copy(value, strlen(value)));
	else
		add(fields, copy(name, strlen(name)), copy(value, strlen(value)));
}

void fields_set_only(struct fields *fields, const char *name, const char *value)
{
	if (fields_count(fields, name) > 1)
		fields_remove(fields, name);
	fields_set(fields, name, value);
}

void fields_set_secret(struct fields *fields, const char *name, const char *value)
{
	fields_set_only(fields, name, value);
	find(fields, name)->is_secret = true;
}

void fields_set_number(struct fields *fields, const char *name, size_t number)
{
	scoped_memory char *text = memory_printf("%zu", number);

	fields_set(fields, name, text);
}

const char *fields_get(const struct fields *fields, const char *name)
{
	const struct field *field = find(fields, name);

	return field ? field->value : NULL;
}

size_t fields_count(const struct fields *fields, const char *name)
{
	size_t count = 0;

	FIELDS_FOREACH(field, fields)
		count += !strcasecmp(field->name, name);
	return count;
}

static void release(struct field *field)
{
	if (field->is_secret)
		explicit_bzero(field->value, strlen(field->value));
	free(field->name);
	free(field->value);
}

void fields_remove(struct fields *fields, const char *name)
{
	size_t kept = 0;

	FIELDS_FOREACH(field, fields)
		if (strcasecmp(field->name, name) != 0)
			fields->each[kept++] = *field;
		else
			release(field);
	fields->count = kept;
}

void fields_move(struct fields *to, struct fields *from)
{
	fields_clear(to);
	*to = *from;
	*from = (struct fields){0};
}

void fields_clear(struct fields *fields)
{
	FIELDS_FOREACH(field, fields)
		release(field);
	free(fields->each);
	*fields = (struct fields){0};
}
