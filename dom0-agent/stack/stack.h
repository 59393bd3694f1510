/*
 * The far side of a zone's link. It ends the zone's TCP, and passes its datagrams to the broker.
 * It can reach only the sockets that the broker gives it.
 *
 * It is served from the process's watches, and the owner's lock on those guards all of it.
 */
#ifndef ALCOVE_STACK_STACK_H
#define ALCOVE_STACK_STACK_H

#include <sys/queue.h>

#include "stack/flow.h"

#define STACK_REMEMBERED_RESETS 32

TAILQ_HEAD(connections, connection);

struct stack {
	struct cable *cable;
	struct wire broker;
	int timer;
	bool is_ticking, wants_turn, lacks_room, owes_arp, has_callers;
	void *by_ports; /* a tree of tsearch()'s */
	size_t count;
	struct connections speaking, ticking;
	struct connections ringing, queued; /* clients of the zone's, until it answers */
	struct tuple last_resets[STACK_REMEMBERED_RESETS]; /* the broker's */
	size_t reset_count;
	struct flow_pool pool;
	struct byte_queue notes; /* for the broker */
	uint32_t noted_news;	 /* all that is in them */
	unsigned int notes_age;	 /* in ticks */
	struct byte_queue held;	 /* a frame of the broker's that has found no room yet */
};

void stack_init(struct stack *stack, struct cable *cable);

/* Takes over a link to a new broker, or -1 for none. The old one's connections are reset. */
void stack_connect(struct stack *stack, int link);

/* While it is false, the zone's frames wait in the zone. */
bool stack_takes_frames(const struct stack *stack);
void stack_take_frame(struct stack *stack, struct buffers *bytes);

/* After some frames, or once the cable may have room again. */
void stack_finish_turn(struct stack *stack);

/* Has the cable resumed from the next turn of the process's loop. */
void stack_ask_for_turn(struct stack *stack);

/* What its timer does. */
void stack_tick(struct stack *stack);

/*
 * The zone has ended. Waits until the broker has all that is still to be delivered, unless it
 * takes nothing for two minutes, and frees everything.
 */
void stack_leave(struct stack *stack);

#endif
