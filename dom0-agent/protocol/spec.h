/* Builds and walks process specs, whose fields <alcove/init.h> lists. */
#ifndef ALCOVE_PROTOCOL_SPEC_H
#define ALCOVE_PROTOCOL_SPEC_H

#include <alcove/init.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define scoped_spec __attribute__((cleanup(spec_free)))

/* Starts zeroed. The bytes are self-contained, and may be stored. */
struct spec {
	char *bytes;
	size_t length;
	bool too_large; /* a field was dropped, so vmm_launch() and vmm_send() refuse the spec */
};

void spec_add(struct spec *spec, enum alcove_spec_tag tag, const char *value);
void spec_add_format(struct spec *spec, enum alcove_spec_tag tag, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void spec_free(struct spec *spec);

/* Returns the value of the field at *position and steps past it, or NULL after the last. */
const char *spec_next(const struct spec *spec, size_t *position, enum alcove_spec_tag *tag);

/* The same, passing over fields with other tags. */
const char *spec_next_of(const struct spec *spec, size_t *position, enum alcove_spec_tag tag);

/* Whether NAME=VALUE sets one of ALCOVE_TRUST_VARIABLES. */
bool spec_is_trust_variable(const char *assignment);

/* The last value with that tag, or NULL. */
const char *spec_find(const struct spec *spec, enum alcove_spec_tag tag);

/* Removes the first field with that tag. Returns its value, to be freed, or NULL. */
char *spec_take(struct spec *spec, enum alcove_spec_tag tag);

/* A process's own value, or else its container's. */
const char *spec_find_inherited(const struct spec *own, const struct spec *container,
				enum alcove_spec_tag tag);

/* Stops at the first failure. */
int spec_apply_each(const struct spec *spec, enum alcove_spec_tag tag,
		    int (*apply)(const char *value, struct error *error), struct error *error);

/* Adds a field of the prefix, and then the bytes in hexadecimal. */
void spec_add_bytes(struct spec *spec, enum alcove_spec_tag tag, const char *prefix,
		    const void *bytes, size_t length);

#endif
