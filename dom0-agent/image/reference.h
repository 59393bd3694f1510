/* Image names as Docker reads them: [REGISTRY/]REPOSITORY[:TAG][@DIGEST]. */
#ifndef ALCOVE_IMAGE_REFERENCE_H
#define ALCOVE_IMAGE_REFERENCE_H

#include "base/digest.h"
#include "policy/registry_name.h"

#define REFERENCE_MAX_NAME 255
#define REFERENCE_MAX_TAG 128

struct reference {
	char registry[REGISTRY_NAME_BYTES];
	char repository[sizeof("library/") + REFERENCE_MAX_NAME];
	char tag[REFERENCE_MAX_TAG + 1]; /* "latest" unless given */
	struct digest digest;		 /* empty unless given; it outranks the tag */
};

struct reference_text {
	char text[sizeof(struct reference)];
};

int reference_parse(const char *text, struct reference *reference, struct error *error);

/* The shortest spelling that keeps the tag, such as "debian:12". Equal references give the same. */
struct reference_text reference_format(const struct reference *reference);

/* Both, for a name that is to be given: a digest in it would vouch for what nobody checked. */
int reference_parse_tag(const char *text, struct reference_text *name, struct error *error);

#endif
