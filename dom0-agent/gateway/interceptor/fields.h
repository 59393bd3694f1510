/* A head or the trailers of either HTTP. The first line is held as HTTP/2's ":" fields. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_FIELDS_H
#define ALCOVE_GATEWAY_INTERCEPTOR_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

#define FIELDS_MAX_BYTES (80 << 10)

struct field {
	char *name, *value;
	bool is_secret;
};

/* Starts zeroed. Names are compared without regard to case. */
struct fields {
	struct field *each;
	size_t count;
	size_t received_bytes;
};

#define FIELDS_FOREACH(field, fields)                                                              \
	for (struct field * (field) = (fields)->each;                                              \
	     (field) && (field) < (fields)->each + (fields)->count; (field)++)

/* For what a peer sent. False if RFC 9110 forbids the name or the value, or there is too much. */
bool fields_receive(struct fields *fields, const char *name, size_t name_length, const char *value,
		    size_t value_length);

/* Changes the first of that name, or adds one. */
void fields_set(struct fields *fields, const char *name, const char *value);
/* The same, and removes any others of that name. */
void fields_set_only(struct fields *fields, const char *name, const char *value);
void fields_set_secret(struct fields *fields, const char *name, const char *value);
void fields_set_number(struct fields *fields, const char *name, size_t number);

/* The first of that name, or NULL. */
const char *fields_get(const struct fields *fields, const char *name);
size_t fields_count(const struct fields *fields, const char *name);
void fields_remove(struct fields *fields, const char *name);

/* Leaves the source empty. */
void fields_move(struct fields *to, struct fields *from);
void fields_clear(struct fields *fields);

/* Takes over the value. */
void field_replace(struct field *field, char *value);

#endif
