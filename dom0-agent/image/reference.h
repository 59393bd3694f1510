/* Image names as Docker reads them: [REGISTRY/]REPOSITORY[:TAG][@DIGEST]. */
#ifndef ALCOVE_IMAGE_REFERENCE_H
#define ALCOVE_IMAGE_REFERENCE_H

#include "image/digest.h"

#define REFERENCE_DEFAULT_REGISTRY "docker.io"
#define REFERENCE_MAX_NAME 255
#define REFERENCE_MAX_TAG 128

struct reference {
	char registry[REFERENCE_MAX_NAME + 1]; /* HOST[:PORT], in lower case */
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

/* Reads a registry's name alone, as typed or as the URL that Docker's config.json has for it. */
int reference_parse_registry(const char *text, char registry[REFERENCE_MAX_NAME + 1],
			     struct error *error);

#endif
