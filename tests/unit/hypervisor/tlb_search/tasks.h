/*
 * What a CPU may do with memory/tlb.h, as graphs of steps. The graphs are not written by hand: the
 * real tlb.c is run on every answer that each of its loads could get, and equal tails are joined.
 */
#ifndef TLB_SEARCH_TASKS_H
#define TLB_SEARCH_TASKS_H

#include <stdint.h>

#define CPUS 3
#define FRAMES 2
#define VALUES 8 /* that a word may have. The search fails if it meets a higher one. */

/* A frame's entry in a nested page table is 1 while it is mapped. */
enum word {
	EPOCH,
	FLUSHED,
	ENTRY = FLUSHED + CPUS,
	STAMP = ENTRY + FRAMES,
	WORDS = STAMP + FRAMES
};

enum task {
	ENTER,
	NEW_EPOCH,
	FREE,
	RECLAIM = FREE + FRAMES,
	TASKS = RECLAIM + FRAMES
};

/* Mistakes that the search must find, or it would prove nothing. */
enum flaw {
	NO_FLAW,
	STAMP_FIRST,
	STAMP_TOO_OLD,
	FLUSH_LOST,
	FENCE_LOST,
	STORE_UNLOCKED
};

enum action {
	END,
	LOAD,
	STORE,
	LOCKED_STORE,
	LOCKED_ADD,
	FENCE,
	FLUSH,
	RUN_GUEST,
	REUSE, /* the frames whose stamp is the value, or less */
};

struct step {
	uint16_t action, word, value;
	uint16_t next[VALUES]; /* by what the word held, if the action reads it; else the first */
};

struct tasks {
	uint8_t first_epoch;
	uint16_t first_step[CPUS][TASKS];
	uint16_t step_count;
	struct step steps[1024]; /* the first is END */
};

void tasks_record(struct tasks *tasks, enum flaw chosen);

#endif
