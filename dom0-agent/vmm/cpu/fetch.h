/*
 * Finds the move behind an MMIO exit. Those in the kernel's own text are remembered, which saves
 * the page walk, and above all keeps the VMM off pages that a copy could otherwise hand on.
 */
#ifndef ALCOVE_VMM_FETCH_H
#define ALCOVE_VMM_FETCH_H

#include <alcove/hypercall.h>
#include <pthread.h>

#include "protocol/guest_memory.h"
#include "vmm/cpu/decode.h"

#define FETCH_KNOWN_MOVES 128

/* Plain data, so that it can be saved. */
struct fetch_state {
	uint32_t count;
	uint64_t rips[FETCH_KNOWN_MOVES];
	struct decoded_move moves[FETCH_KNOWN_MOVES];
};

/* Starts zeroed. */
struct fetch {
	pthread_mutex_t lock; /* no other is taken under it */
	struct fetch_state state;
};

/* Whether the instruction there can be taken to stay as it is. */
bool fetch_is_lasting(uint64_t rip);

/* Returns false unless the instruction is a move that could have made the exit. */
bool fetch_move(struct fetch *fetch, const struct guest_memory *memory,
		const struct alcove_exit *exit, struct decoded_move *move);

/*
 * Reads through the zone's own four-level page tables. Returns how many bytes it read: it stops at
 * the first page that does not lead to RAM.
 */
size_t fetch_linear(const struct guest_memory *memory, uint64_t cr3, uint64_t linear, void *to,
		    size_t length);

#endif
