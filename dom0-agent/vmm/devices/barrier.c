#include "vmm/devices/barrier.h"

static uint16_t staged_end(const struct barrier_gate *gate)
{
	return gate->device->state.queues[gate->queue].next_used;
}

/* Returns false if there is no need. What is staged came from outside before this look. */
static bool begin_round(struct barrier *barrier)
{
	for (size_t i = 0; i < barrier->tree_count; i++) {
		if (fs_is_settled(barrier->trees[i]))
			continue;
		barrier->awaited++;
		fs_settle(barrier->trees[i]);
	}
	return barrier->awaited;
}

static bool holds(struct virtio_gate *base, unsigned int queue)
{
	struct barrier_gate *gate = (struct barrier_gate *)base;

	gate->queue = queue;
	if (gate->barrier->awaited)
		return gate->is_holding = true;
	gate->round_end = staged_end(gate);
	return gate->is_holding = gate->is_in_round = begin_round(gate->barrier);
}

static void end_round(struct barrier *barrier)
{
	for (struct barrier_gate *gate = barrier->gates; gate < barrier->gates + BARRIER_GATES;
	     gate++) {
		if (!gate->is_in_round)
			continue;
		gate->is_in_round = false;
		gate->is_holding = gate->round_end != staged_end(gate);
		virtio_publish(gate->device, gate->queue, gate->round_end);
	}
}

/* For what was staged during the last round. */
static void begin_next_round(struct barrier *barrier)
{
	bool is_needed = false;

	for (size_t i = 0; i < BARRIER_GATES; i++) {
		struct barrier_gate *gate = &barrier->gates[i];

		is_needed |= gate->is_in_round = gate->is_holding;
		gate->round_end = gate->is_holding ? staged_end(gate) : 0;
	}
	if (is_needed && !begin_round(barrier))
		end_round(barrier);
}

static void take_answer(void *owner)
{
	struct barrier *barrier = owner;

	if (!barrier->awaited || --barrier->awaited)
		return;
	end_round(barrier);
	begin_next_round(barrier);
}

void barrier_raise(struct barrier *barrier, struct fs *tree, struct virtio_device *vsock,
		   struct virtio_device *net)
{
	struct virtio_device *devices[BARRIER_GATES] = {vsock, net};

	tree->settled = take_answer;
	tree->owner = barrier;
	barrier->trees[barrier->tree_count++] = tree;
	for (size_t i = 0; i < BARRIER_GATES; i++) {
		barrier->gates[i] = (struct barrier_gate){{holds}, barrier, .device = devices[i]};
		devices[i]->gate = &barrier->gates[i].gate;
	}
}

void barrier_lift(struct barrier *barrier)
{
	barrier->tree_count = barrier->awaited = 0;
	begin_next_round(barrier);
}
