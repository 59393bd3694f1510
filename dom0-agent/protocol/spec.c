#include "protocol/spec.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"

void spec_add(struct spec *spec, enum alcove_spec_tag tag, const char *value)
{
	size_t value_bytes = strlen(value) + 1;

	if (value_bytes >= ALCOVE_MAX_SPEC_BYTES - spec->length) {
		spec->too_large = true;
		return;
	}
	spec->bytes = memory_resize(spec->bytes, spec->length + 1 + value_bytes);
	spec->bytes[spec->length] = (char)tag;
	memcpy(spec->bytes + spec->length + 1, value, value_bytes);
	spec->length += 1 + value_bytes;
}

void spec_add_format(struct spec *spec, enum alcove_spec_tag tag, const char *format, ...)
{
	va_list arguments;
	char *value;

	va_start(arguments, format);
	int length = vasprintf(&value, format, arguments);

	va_end(arguments);
	if (length < 0) {
		spec->too_large = true;
		return;
	}
	spec_add(spec, tag, value);
	free(value);
}

void spec_free(struct spec *spec)
{
	free(spec->bytes);
	*spec = (struct spec){0};
}

const char *spec_next(const struct spec *spec, size_t *position, enum alcove_spec_tag *tag)
{
	if (*position >= spec->length)
		return NULL;
	const char *value = spec->bytes + *position + 1;
	const char *end = memchr(value, '\0', spec->length - *position - 1);

	if (!end)
		return NULL;
	*tag = (unsigned char)spec->bytes[*position];
	*position = (size_t)(end + 1 - spec->bytes);
	return value;
}

const char *spec_next_of(const struct spec *spec, size_t *position, enum alcove_spec_tag tag)
{
	enum alcove_spec_tag found;
	const char *value;

	while ((value = spec_next(spec, position, &found)))
		if (found == tag)
			return value;
	return NULL;
}

bool spec_is_trust_variable(const char *assignment)
{
	static const char *const names[] = {ALCOVE_TRUST_VARIABLES};
	size_t length = strcspn(assignment, "=");

	for (size_t i = 0; assignment[length] && i < ARRAY_LENGTH(names); i++)
		if (strlen(names[i]) == length && !memcmp(names[i], assignment, length))
			return true;
	return false;
}

const char *spec_find(const struct spec *spec, enum alcove_spec_tag tag)
{
	const char *last = NULL;
	const char *value;
	size_t position = 0;

	while ((value = spec_next_of(spec, &position, tag)))
		last = value;
	return last;
}

char *spec_take(struct spec *spec, enum alcove_spec_tag tag)
{
	size_t end = 0;
	const char *value = spec_next_of(spec, &end, tag);

	if (!value)
		return NULL;

	size_t start = (size_t)(value - 1 - spec->bytes), value_bytes = end - start - 1;
	char *taken = memcpy(memory_resize(NULL, value_bytes), value, value_bytes);

	memmove(spec->bytes + start, spec->bytes + end, spec->length - end);
	spec->length -= end - start;
	return taken;
}

int spec_apply_each(const struct spec *spec, enum alcove_spec_tag tag,
		    int (*apply)(const char *value, struct error *error), struct error *error)
{
	size_t position = 0;

	for (const char *value; (value = spec_next_of(spec, &position, tag));)
		if (apply(value, error) < 0)
			return -1;
	return 0;
}

void spec_add_bytes(struct spec *spec, enum alcove_spec_tag tag, const char *prefix,
		    const void *bytes, size_t length)
{
	scoped_memory char *digits = memory_resize(NULL, HEX_TEXT_BYTES(length));

	hex_encode(bytes, length, digits);
	spec_add_format(spec, tag, "%s%s", prefix, digits);
}

const char *spec_find_inherited(const struct spec *own, const struct spec *container,
				enum alcove_spec_tag tag)
{
	return spec_find(own, tag) ?: spec_find(container, tag);
}
