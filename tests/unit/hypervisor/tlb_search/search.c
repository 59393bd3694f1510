/*
 * Takes the steps of the real memory/tlb.c on three CPUs in every order, and shows that no frame is
 * reused while a TLB may hold it, and that each is reused in the end.
 *
 * Each CPU may at any time enter a guest, free a frame, try to reclaim one, or do nothing, which is
 * also what sitting in a guest looks like. None has run a guest at first. Entries and tries have no
 * limit; there are two frames, each with one reclaimer at a time, and one epoch that is opened for
 * another reason. As on x86, a store waits in its CPU's buffer, which drains in order, at any time,
 * and at the latest for a locked instruction. Page walks see only memory.
 */
#include "tasks.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/base.h"

#define MAX_BUFFERED 3
#define MAX_STATES (1U << 23)
#define SLOTS (2 * MAX_STATES)
#define STALE "a frame is reused while a TLB may hold it"

/* A move begins a task, or is one of these. */
enum {
	GO_ON = TASKS,
	DRAIN,
	MOVES
};

struct cpu_state {
	uint16_t step;
	uint16_t reclaiming; /* a bit for the frame */
	uint8_t held;	     /* a bit for each frame that its TLB may hold */
	uint8_t buffered_count;
	struct {
		uint8_t word, value;
	} buffered[MAX_BUFFERED];
};

/* It has no padding, and what is not in use is zero, so that states compare as bytes. */
struct state {
	uint8_t memory[WORDS];
	uint8_t begun;	/* a bit for each task that can be done only once */
	uint8_t reused; /* a bit for each frame */
	struct cpu_state cpus[CPUS];
};

struct visit {
	struct state state;
	uint8_t cpu, move; /* that led here */
	uint32_t from;
};

static struct tasks tasks;
static struct visit *visits;
static uint32_t visit_count, *slots; /* a hash table of indexes, plus 1 */

static uint8_t load(const struct state *state, const struct cpu_state *cpu, enum word word)
{
	for (unsigned i = cpu->buffered_count; i--;) {
		if (cpu->buffered[i].word == word)
			return cpu->buffered[i].value;
	}
	return state->memory[word];
}

static void drain(struct state *state, struct cpu_state *cpu, unsigned count)
{
	for (; count; count--) {
		state->memory[cpu->buffered[0].word] = cpu->buffered[0].value;
		memmove(cpu->buffered, cpu->buffered + 1,
			--cpu->buffered_count * sizeof(*cpu->buffered));
		memset(&cpu->buffered[cpu->buffered_count], 0, sizeof(*cpu->buffered));
	}
}

static void take_step(struct state *state, struct cpu_state *cpu)
{
	const struct step *step = &tasks.steps[cpu->step];
	uint8_t answer = 0;

	if (step->action == LOCKED_STORE || step->action == LOCKED_ADD || step->action == FENCE)
		drain(state, cpu, cpu->buffered_count);
	switch (step->action) {
	case LOAD:
		answer = load(state, cpu, step->word);
		break;
	case STORE:
		drain(state, cpu, cpu->buffered_count == MAX_BUFFERED);
		cpu->buffered[cpu->buffered_count].word = step->word;
		cpu->buffered[cpu->buffered_count++].value = step->value;
		break;
	case LOCKED_STORE:
		state->memory[step->word] = step->value;
		break;
	case LOCKED_ADD:
		answer = state->memory[step->word];
		state->memory[step->word] += step->value;
		break;
	case FLUSH:
		cpu->held = 0;
		break;
	case RUN_GUEST:
		/* All at once is the worst case, since nothing is mapped later. */
		for (unsigned frame = 0; frame < FRAMES; frame++)
			cpu->held |= state->memory[ENTRY + frame] << frame;
		break;
	case REUSE:
		for (unsigned frame = 0; frame < FRAMES; frame++) {
			uint8_t stamp = state->memory[STAMP + frame];

			state->reused |= (stamp && stamp <= step->value) << frame;
		}
		break;
	default:
		break;
	}
	if (answer >= VALUES)
		fail_msg("the epochs have no end");
	cpu->step = step->next[answer];
	if (!cpu->step)
		cpu->reclaiming = 0;
}

static bool may_reclaim(const struct state *state, unsigned frame)
{
	unsigned taken = state->reused;

	for (unsigned cpu = 0; cpu < CPUS; cpu++)
		taken |= state->cpus[cpu].reclaiming;
	return state->memory[STAMP + frame] && !(taken & BIT(frame));
}

static bool is_possible(const struct state *state, const struct cpu_state *cpu, unsigned move)
{
	if (move == DRAIN)
		return cpu->buffered_count;
	if (move == GO_ON || cpu->step)
		return move == GO_ON && cpu->step;
	if (move >= RECLAIM)
		return may_reclaim(state, move - RECLAIM);
	/* The frames are alike, so one order of freeing them will do. */
	return !(state->begun & BIT(move)) && (move <= FREE || (state->begun & BIT(move - 1)));
}

/* No other CPU can tell when it is taken, and a flush is at its worst when it is late. */
static bool goes_with_next(const struct step *step, unsigned index)
{
	return step->action == FENCE || step->action == FLUSH ||
	       (step->action == LOAD && (step->word == FLUSHED + index || step->word >= STAMP));
}

/* These are at their worst when they are early. */
static bool goes_with_last(const struct step *step)
{
	return step->action == RUN_GUEST || step->action == REUSE;
}

static void make_move(struct state *state, unsigned index, unsigned move)
{
	struct cpu_state *cpu = &state->cpus[index];

	if (move == DRAIN) {
		drain(state, cpu, 1);
		return;
	}
	if (move != GO_ON)
		cpu->step = tasks.first_step[index][move];
	if (move != ENTER && move < RECLAIM)
		state->begun |= BIT(move);
	if (move >= RECLAIM && move < TASKS)
		cpu->reclaiming = BIT(move - RECLAIM);
	while (goes_with_next(&tasks.steps[cpu->step], index))
		take_step(state, cpu);
	do
		take_step(state, cpu);
	while (goes_with_last(&tasks.steps[cpu->step]));
}

static void do_task(struct state *state, unsigned index, enum task task)
{
	struct cpu_state *cpu = &state->cpus[index];

	for (make_move(state, index, task); cpu->step;)
		take_step(state, cpu);
	drain(state, cpu, cpu->buffered_count);
}

/* What the driver does: it asks, has every CPU leave its guest and come back, and asks again. */
static bool one_round_frees_all(struct state state)
{
	for (unsigned frame = 0; frame < FRAMES; frame++)
		do_task(&state, 0, RECLAIM + frame);
	/* One that has run no guest may be parked, and never will. */
	for (unsigned cpu = 0; cpu < CPUS; cpu++) {
		if (state.memory[FLUSHED + cpu])
			do_task(&state, cpu, ENTER);
	}
	for (unsigned frame = 0; frame < FRAMES; frame++)
		do_task(&state, 0, RECLAIM + frame);
	return state.reused == state.begun >> FREE;
}

static const char *find_fault(const struct state *state)
{
	bool is_quiet = true;

	for (const struct cpu_state *cpu = state->cpus; cpu < state->cpus + CPUS; cpu++) {
		if (cpu->held & state->reused)
			return STALE;
		is_quiet &= !cpu->step && !cpu->buffered_count;
	}
	return is_quiet && !one_round_frees_all(*state) ? "a frame is never reused" : NULL;
}

static void remember(const struct visit *visit)
{
	uint64_t pieces[(sizeof(visit->state) + 7) / 8] = {0}, hash = 0;

	memcpy(pieces, &visit->state, sizeof(visit->state));
	for (size_t i = 0; i < COUNT_OF(pieces); i++)
		hash = (hash ^ hash >> 29 ^ pieces[i]) * 0x9e3779b97f4a7c15;

	uint32_t slot = (hash >> 32) % SLOTS;

	for (; slots[slot]; slot = (slot + 1) % SLOTS) {
		if (!memcmp(&visits[slots[slot] - 1].state, &visit->state, sizeof(visit->state)))
			return;
	}
	if (visit_count == MAX_STATES)
		fail_msg("there are too many states");
	visits[visit_count++] = *visit;
	slots[slot] = visit_count;
}

/* Breadth first. Returns the first fault, with its visit in *index, or NULL. */
static const char *search(enum flaw flaw, uint32_t *index)
{
	tasks_record(&tasks, flaw);
	remember(&(struct visit){.state.memory = {[EPOCH] = tasks.first_epoch, [ENTRY] = 1, 1}});
	for (*index = 0; *index < visit_count; ++*index) {
		const struct state *state = &visits[*index].state;
		const char *fault = find_fault(state);

		if (fault)
			return fault;
		for (unsigned cpu = 0; cpu < CPUS; cpu++) {
			for (unsigned move = 0; move < MOVES; move++) {
				if (!is_possible(state, &state->cpus[cpu], move))
					continue;

				struct visit next = {*state, cpu, move, *index};

				make_move(&next.state, cpu, move);
				remember(&next);
			}
		}
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the shortest path to the fault */
static void print_path(uint32_t index)
{
	static const char *const names[MOVES] = {"enters",  "opens an epoch", "frees 0",
						 "frees 1", "reclaims 0",     "reclaims 1",
						 "goes on", "drains a store"};
	const struct visit *visit = &visits[index];
	const uint8_t *memory = visit->state.memory;

	if (!index)
		return;
	print_path(visit->from);
	print_message(
		"CPU %u %-14s  holds %u; epoch %u, flushed %u %u %u, mapped %u %u, stamps %u %u\n",
		visit->cpu, names[visit->move], visit->state.cpus[visit->cpu].held, memory[EPOCH],
		memory[FLUSHED], memory[FLUSHED + 1], memory[FLUSHED + 2], memory[ENTRY],
		memory[ENTRY + 1], memory[STAMP], memory[STAMP + 1]);
}

static int begin(void **state)
{
	visit_count = 0;
	visits = malloc(MAX_STATES * sizeof(*visits));
	slots = calloc(SLOTS, sizeof(*slots));
	return visits && slots ? 0 : -1;
}

static int end(void **state)
{
	free(visits);
	free(slots);
	return 0;
}

static void no_frame_is_reused_while_a_tlb_may_hold_it(void **state)
{
	uint32_t index, shared_epochs = 0;
	const char *fault = search(NO_FLAW, &index);

	if (fault) {
		print_path(index);
		fail_msg("%s", fault);
	}
	for (index = 0; index < visit_count; index++) {
		const struct state *seen = &visits[index].state;

		shared_epochs += seen->reused == BIT(FRAMES) - 1 &&
				 seen->memory[STAMP] == seen->memory[STAMP + 1];
	}
	assert_true(shared_epochs > 0);
	print_message("%u states\n", visit_count);
}

static void a_mistake_is_found(void **state)
{
	uint32_t index;

	assert_string_equal(search(*(enum flaw *)*state, &index) ?: "no fault", STALE);
}

#define MISTAKE(name)                                                                              \
	{                                                                                          \
		"it_finds_" #name, a_mistake_is_found, begin, end, &(enum flaw)                    \
		{                                                                                  \
			name                                                                       \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(no_frame_is_reused_while_a_tlb_may_hold_it, begin,
						end),
		MISTAKE(STAMP_FIRST),
		MISTAKE(STAMP_TOO_OLD),
		MISTAKE(FLUSH_LOST),
		MISTAKE(FENCE_LOST),
		MISTAKE(STORE_UNLOCKED),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
