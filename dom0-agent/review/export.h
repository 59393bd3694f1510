/* Reads a zone's export (<alcove/review.h>), which is hostile input. */
#ifndef ALCOVE_REVIEW_EXPORT_H
#define ALCOVE_REVIEW_EXPORT_H

#include <stdio.h>

#include "review/review.h"

#define EXPORT_MAX_ITEMS 1000000
#define EXPORT_MAX_TEXT_BYTES (256ULL << 20) /* of all paths and targets */
#define EXPORT_MAX_BYTES (64ULL << 30)

/*
 * Fills in the zone's word for each item. If it passes, the items form trees with plain paths.
 * Otherwise none of it may be used. The error is EPIPE if it was cut short.
 */
int export_read(struct review *review, FILE *input, struct error *error);

#endif
