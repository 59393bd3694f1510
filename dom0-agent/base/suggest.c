#include "base/suggest.h"

#include <string.h>
#include <sys/param.h>

#define MAX_WORD 32

/* Edits from one word to the other, where swapping two neighbours counts as one. */
static size_t edit_distance(const char *from, const char *to)
{
	size_t rows = strlen(from), columns = strlen(to);
	size_t cost[MAX_WORD + 1][MAX_WORD + 1] = {0};

	for (size_t i = 0; i <= MAX_WORD; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + (from[i - 1] != to[j - 1]));
			if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t length = strlen(suggestion->typed);

	if (length > MAX_WORD || strlen(candidate) > MAX_WORD)
		return;

	size_t allowed = length > 4 ? 2 : 1;
	size_t distance = edit_distance(suggestion->typed, candidate);

	if (length >= 3 && !strncmp(suggestion->typed, candidate, length))
		distance = MIN(distance, allowed);
	if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
