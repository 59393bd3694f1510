/*
 * The chosen changes as a patch for "git apply", from the top of their source. It holds nothing
 * that could steer a terminal: a file that has such text goes as a binary patch, after its
 * differences as a comment, with escapes.
 */
#ifndef ALCOVE_REVIEW_PATCH_H
#define ALCOVE_REVIEW_PATCH_H

#include <stdio.h>

#include "review/review.h"

/* NULL if the patch holds it. */
const char *patch_why_left_out(const struct item *item);
/* git knows of a file's mode only whether its owner may run it. */
bool patch_hides_mode(const struct item *item);

int patch_print(const struct review *review, FILE *output, struct error *error);

#endif
