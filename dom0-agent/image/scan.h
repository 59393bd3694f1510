/*
 * The worker that reads an image archive and writes a table of its members. A member that can be
 * read where it lies is left there; those of a pipe or a compressed archive go to the output.
 */
#ifndef ALCOVE_IMAGE_SCAN_H
#define ALCOVE_IMAGE_SCAN_H

#include <stdint.h>

#include "base/error.h"

#define SCAN_JOB "scan"
#define MEMBER_NAME_BYTES 256

struct member {
	char name[MEMBER_NAME_BYTES];
	char link[MEMBER_NAME_BYTES]; /* another member's name, or empty */
	uint64_t offset;
	uint64_t size;
	uint64_t is_in_output;
};

int scan_job(struct error *error);

#endif
