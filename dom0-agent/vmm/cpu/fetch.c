#include "vmm/cpu/fetch.h"

#include "vmm/boot/kaslr.h"
#include "vmm/cpu/page_walk.h"

/* Linux's image, without its modules. A kernel that rewrites a move here confuses only itself. */
bool fetch_is_lasting(uint64_t rip)
{
	return rip - KASLR_WINDOW_START < KASLR_WINDOW_BYTES;
}

/* Newest first: the moves of the boot are never made again. */
static bool recall(struct fetch *fetch, uint64_t rip, struct decoded_move *move)
{
	pthread_mutex_lock(&fetch->lock);
	uint32_t left = fetch->state.count;

	while (left && fetch->state.rips[left - 1] != rip)
		left--;
	if (left)
		*move = fetch->state.moves[left - 1];
	pthread_mutex_unlock(&fetch->lock);
	return left;
}

static void remember(struct fetch *fetch, uint64_t rip, const struct decoded_move *move)
{
	struct fetch_state *state = &fetch->state;

	pthread_mutex_lock(&fetch->lock);
	if (state->count < FETCH_KNOWN_MOVES) {
		state->rips[state->count] = rip;
		state->moves[state->count++] = *move;
	}
	pthread_mutex_unlock(&fetch->lock);
}

bool fetch_move(struct fetch *fetch, const struct guest_memory *memory,
		const struct alcove_exit *exit, struct decoded_move *move)
{
	uint8_t bytes[DECODE_MAX_BYTES];

	if (!exit->is_64bit)
		return false;
	if (!recall(fetch, exit->rip, move)) {
		size_t count = page_walk_read(memory, exit->cr3, exit->rip, bytes, sizeof(bytes));

		if (!decode_move(bytes, count, move))
			return false;
		if (fetch_is_lasting(exit->rip))
			remember(fetch, exit->rip, move);
	}
	return move->is_write == exit->is_write;
}
