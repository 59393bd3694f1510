#include "tasks.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/lock.h"

#define MAX_DEPTH 16

static enum flaw flaw;
static unsigned own_index;
static uint8_t answers[MAX_DEPTH];
static unsigned answers_given, answer_count;
static struct step wanted;
static jmp_buf leave;

static enum word word_at(const uint64_t *address);

/* Returns the next answer. When there is none left, the task is left, with this step in wanted. */
static uint64_t take(enum action action, enum word word, uint64_t value)
{
	if (answers_given < answer_count)
		return answers[answers_given++];
	wanted = (struct step){.action = action, .word = word, .value = value};
	longjmp(leave, 1);
}

/* For x86, only the strongest order makes the compiler lock a store, or emit a fence. */
#define IS_STRONG(order, unless) ((order) == __ATOMIC_SEQ_CST && flaw != (unless))

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,bugprone-suspicious-include) */
#define __atomic_load_n(at, order) take(LOAD, word_at(at), 0)
#define __atomic_store_n(at, value, order)                                                         \
	take(IS_STRONG(order, STORE_UNLOCKED) ? LOCKED_STORE : STORE, word_at(at), value)
#define __atomic_add_fetch(at, value, order) ({ take(LOCKED_ADD, word_at(at), value) + (value); })
#define __atomic_thread_fence(order) (IS_STRONG(order, FENCE_LOST) ? take(FENCE, 0, 0) : 0)
#include "memory/tlb.c"
/* NOLINTEND(*-reserved-identifier,cert-dcl*,bugprone-suspicious-include) */

static void flush_tlb(void)
{
	if (flaw != FLUSH_LOST)
		take(FLUSH, 0, 0);
}

struct cpu cpus[MAX_CPUS];
unsigned cpu_count = CPUS;
struct virt_limits virt_limits = {.last_tag = UINT32_MAX};
const struct virt_ops *virt = &(struct virt_ops){.flush_tlb = flush_tlb};

struct cpu *this_cpu(void)
{
	return &cpus[own_index];
}

static enum word word_at(const uint64_t *address)
{
	for (unsigned cpu = 0; cpu < CPUS; cpu++) {
		if (address == &cpus[cpu].flushed_epoch)
			return FLUSHED + cpu;
	}
	if (address != &current_epoch.number)
		fail_msg("tlb.c shares a word that the search does not know");
	return EPOCH;
}

/* The callers do only what tlb.h asks of them, and hold no lock that would hide a race. */

static void enter(void)
{
	/* tlb.c reads its own CPU's word plainly. */
	this_cpu()->flushed_epoch = take(LOAD, FLUSHED + own_index, 0);
	tlb_prepare_entry(&(struct tlb_tag){0});
	take(RUN_GUEST, 0, 0);
}

static void free_frame(unsigned frame)
{
	uint64_t stamp = flaw == STAMP_FIRST ? tlb_next_epoch() : 0;

	take(STORE, ENTRY + frame, 0);
	stamp = stamp ?: tlb_next_epoch() - (flaw == STAMP_TOO_OLD);
	take(LOCKED_STORE, STAMP + frame, stamp);
}

static void reclaim(unsigned frame)
{
	uint64_t stamp = take(LOAD, STAMP + frame, 0);

	if (stamp && tlb_all_flushed(stamp))
		take(REUSE, 0, stamp);
}

static struct step step_after(enum task task, unsigned depth)
{
	answers_given = 0;
	answer_count = depth;
	if (setjmp(leave))
		return wanted;
	if (task == ENTER)
		enter();
	else if (task == NEW_EPOCH)
		tlb_new_epoch();
	else if (task < RECLAIM)
		free_frame(task - FREE);
	else
		reclaim(task - RECLAIM);
	return (struct step){.action = END};
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH deep at most */
static uint16_t record(struct tasks *tasks, enum task task, unsigned depth)
{
	struct step step = step_after(task, depth);
	unsigned outcomes =
		step.action == LOAD || step.action == LOCKED_ADD ? VALUES : step.action != END;

	assert_true(depth < MAX_DEPTH);
	for (unsigned answer = 0; answer < outcomes; answer++) {
		answers[depth] = answer;
		step.next[answer] = record(tasks, task, depth + 1);
	}
	for (uint16_t i = 0; i < tasks->step_count; i++) {
		if (!memcmp(&tasks->steps[i], &step, sizeof(step)))
			return i;
	}
	assert_true(tasks->step_count < COUNT_OF(tasks->steps));
	tasks->steps[tasks->step_count] = step;
	return tasks->step_count++;
}

void tasks_record(struct tasks *tasks, enum flaw chosen)
{
	flaw = chosen;
	*tasks = (struct tasks){.first_epoch = current_epoch.number, .step_count = 1};
	for (own_index = 0; own_index < CPUS; own_index++) {
		for (enum task task = 0; task < TASKS; task++)
			tasks->first_step[own_index][task] = record(tasks, task, 0);
	}
}
