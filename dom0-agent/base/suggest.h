/* Finds the word that a mistyped one was meant to be. */
#ifndef ALCOVE_BASE_SUGGEST_H
#define ALCOVE_BASE_SUGGEST_H

#include <stddef.h>

/* Set typed, zero the rest, and offer every candidate. best stays NULL if none is close. */
struct suggestion {
	const char *typed;
	const char *best;
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

#endif
