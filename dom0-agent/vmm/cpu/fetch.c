#include "vmm/cpu/fetch.h"

#include <alcove/hypercall.h>
#include <sys/param.h>

#include "vmm/boot/kernel.h"

#define ENTRY_PRESENT 0x1
#define ENTRY_LARGE 0x80
#define ENTRY_ADDRESS 0x000ffffffffff000ULL
#define INDEX_BITS 9
#define TOP_SHIFT 39
#define PAGE_SHIFT 12

static bool translate(const struct guest_memory *memory, uint64_t cr3, uint64_t linear,
		      uint64_t *physical)
{
	uint64_t entry = cr3;

	for (int shift = TOP_SHIFT;; shift -= INDEX_BITS) {
		uint64_t index = (linear >> shift) % (1 << INDEX_BITS);
		uint64_t within = (1ULL << shift) - 1;

		if (!guest_memory_read(memory, (entry & ENTRY_ADDRESS) + index * sizeof(entry),
				       &entry, sizeof(entry)) ||
		    !(entry & ENTRY_PRESENT))
			return false;
		if (shift == PAGE_SHIFT || (entry & ENTRY_LARGE)) {
			*physical = (entry & ENTRY_ADDRESS & ~within) | (linear & within);
			return shift != TOP_SHIFT;
		}
	}
}

size_t fetch_linear(const struct guest_memory *memory, uint64_t cr3, uint64_t linear, void *to,
		    size_t length)
{
	size_t done = 0;
	uint64_t physical;

	while (done < length && translate(memory, cr3, linear + done, &physical)) {
		size_t step = MIN(length - done, ALCOVE_PAGE_BYTES - physical % ALCOVE_PAGE_BYTES);

		if (!guest_memory_read(memory, physical, (char *)to + done, step))
			break;
		done += step;
	}
	return done;
}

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
		size_t count = fetch_linear(memory, exit->cr3, exit->rip, bytes, sizeof(bytes));

		if (!decode_move(bytes, count, move))
			return false;
		if (fetch_is_lasting(exit->rip))
			remember(fetch, exit->rip, move);
	}
	return move->is_write == exit->is_write;
}
