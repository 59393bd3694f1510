/* The jailed job that turns a disk, its input, back into one layer. A disk always gives the same.
 */
#ifndef ALCOVE_IMAGE_EXPORT_SQUASH_H
#define ALCOVE_IMAGE_EXPORT_SQUASH_H

#include <stdio.h>

#include "base/error.h"

#define SQUASH_JOB "squash"

int squash_write_layer(int disk, FILE *output, struct error *error);
int squash_job(struct error *error);

#endif
