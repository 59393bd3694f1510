/* The way by which a stack's frames reach its zone. */
#ifndef ALCOVE_STACK_CABLE_H
#define ALCOVE_STACK_CABLE_H

#include "protocol/virtqueue.h"

struct cable {
	/*
	 * Finds room for one frame: at least the one size, and at most the other. If it has none,
	 * the owner calls stack_finish_turn() once it may have.
	 */
	bool (*borrow)(struct cable *cable, size_t least, size_t most, struct buffers *room);
	/* Follows each borrow that succeeds, with 0 for no frame. Only TCP has a checksum to
	 * finish. */
	void (*give)(struct cable *cable, size_t length, bool is_tcp);
	/* Shows the zone what has been given. */
	void (*flush)(struct cable *cable);
	/* Goes on with the zone's frames, after stack_takes_frames() was false or a turn was asked.
	 */
	void (*resume)(struct cable *cable);
	/*
	 * A frame has been given that the zone answers at once, and nothing waits for the answer.
	 * The cable may then let one frame go unannounced, and is lax until it is resumed.
	 */
	bool has_idle_ack_coming, is_lax;
};

#endif
