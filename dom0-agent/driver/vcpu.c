// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Runs a vCPU in a dom0 thread, and lends the hypervisor the timer and the IPIs that it lacks. */
#include "driver.h"

#include <asm/tsc.h>
#include <linux/kvm_host.h>
#include <linux/math64.h>
#include <linux/moduleparam.h>
#include <linux/nospec.h>
#include <linux/sched/isolation.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>
#include <linux/smp.h>
#include <trace/events/ipi.h>

/* A timer that fires before the TSC says so costs a wasted round trip. */
#define TIMER_MARGIN_NS 1000

/* Far-off deadlines are approached in steps of minutes, which keeps the arithmetic in range. */
#define MAX_TIMER_TICKS BIT_ULL(40)

#define POLL_HYPERCALLS 128
#define MAX_POLL_MS 2

static unsigned int halt_poll_us = 200;
module_param(halt_poll_us, uint, 0644);
MODULE_PARM_DESC(halt_poll_us, "How long a halted vCPU may keep an otherwise idle CPU awake");

/*
 * Sleeping and waking cost some dozens of switches' time, which is far more under another
 * hypervisor than on silicon. A vCPU waits about so long for a sibling before it sleeps.
 */
u64 alcove_vcpu_poll_ticks(void)
{
	u64 least = U64_MAX;

	for (int i = 0; i < 16; i++) {
		u64 start = rdtsc_ordered();

		alcove_hypercall(ALCOVE_CALL_CPU_SYNC, NULL, 0);
		least = min(least, rdtsc_ordered() - start);
	}
	return min(least * POLL_HYPERCALLS, (u64)tsc_khz * MAX_POLL_MS);
}

static void kick(struct alcove_vcpu *vcpu)
{
	/* Pairs with enter(): either that call finds the news, or this one finds its CPU. */
	if (xchg(&vcpu->is_kicked, true))
		return;

	int here = get_cpu();
	int there = READ_ONCE(vcpu->cpu);

	if (there == VCPU_NOT_RUNNING)
		wake_up_interruptible(&vcpu->sleeper);
	else if (there != here)
		smp_send_reschedule(there);
	put_cpu();
}

/* Each vCPU's next entry finds the timer that was passed over, and sets it again. */
void alcove_vcpu_set_dozing(struct alcove_zone *zone, bool is_dozing)
{
	if (!xchg(&zone->is_dozing, is_dozing) || is_dozing)
		return;
	for (u32 id = 0; id < zone->vcpu_count; id++)
		kick(&zone->vcpus[id]);
}

void alcove_vcpu_kick(struct alcove_vcpu *vcpu)
{
	if (READ_ONCE(vcpu->zone->is_dozing))
		alcove_vcpu_set_dozing(vcpu->zone, false);
	kick(vcpu);
}

/* The kick leads to a VCPU_RUN in any case, so the vector rides on that. */
int alcove_vcpu_interrupt(struct alcove_vcpu *vcpu, u32 vector)
{
	if (vector < FIRST_VECTOR || vector >= VECTOR_COUNT)
		return -EINVAL;
	set_bit(array_index_nospec(vector, VECTOR_COUNT), vcpu->interrupts);
	alcove_vcpu_kick(vcpu);
	return 0;
}

void alcove_vcpu_flush_interrupts(struct alcove_zone *zone)
{
	for (u32 id = 0; id < zone->vcpu_count; id++) {
		for (u32 vector = FIRST_VECTOR; vector < VECTOR_COUNT; vector++) {
			if (!test_and_clear_bit(vector, zone->vcpus[id].interrupts))
				continue;
			union alcove_request request = {
				.vcpu_interrupt = {zone->handle, id, vector}};

			alcove_hypercall(ALCOVE_CALL_VCPU_INTERRUPT, &request,
					 sizeof(request.vcpu_interrupt));
		}
	}
}

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	struct alcove_vcpu *vcpu = container_of(timer, struct alcove_vcpu, timer);

	/* Either this sees the doze's end, or the entry after that sees that no timer is queued. */
	smp_mb();
	if (!READ_ONCE(vcpu->zone->is_dozing))
		kick(vcpu);
	return HRTIMER_NORESTART;
}

void alcove_vcpu_init(struct alcove_vcpu *vcpu, struct alcove_zone *zone)
{
	vcpu->zone = zone;
	mutex_init(&vcpu->run_lock);
	init_waitqueue_head(&vcpu->sleeper);
	hrtimer_init(&vcpu->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	vcpu->timer.function = timer_fired;
	vcpu->cpu = VCPU_NOT_RUNNING;
}

static u64 armed_tsc(struct alcove_vcpu *vcpu)
{
	return hrtimer_is_queued(&vcpu->timer) ? vcpu->timer_tsc : 0;
}

/* A busy CPU ticks, and a timer that is due later than the next tick can be armed then. */
static u64 next_interrupt_tsc(struct alcove_vcpu *vcpu)
{
	u64 tick_tsc = rdtsc() + (u64)tsc_khz * MSEC_PER_SEC / HZ;

	if (!housekeeping_test_cpu(smp_processor_id(), HK_TYPE_TICK))
		return armed_tsc(vcpu);
	return min_not_zero(armed_tsc(vcpu), tick_tsc);
}

/*
 * A timer that is too early is left to fire. Linux puts its tick off at each halt and brings it
 * back at each wake-up, and following that would cost a return to dom0 every time.
 */
static void set_timer(struct alcove_vcpu *vcpu, u64 deadline_tsc)
{
	u64 armed = armed_tsc(vcpu);

	if (!deadline_tsc || (armed && armed <= deadline_tsc))
		return;
	vcpu->timer_tsc = deadline_tsc;

	u64 now = rdtsc();
	u64 ticks = min(deadline_tsc - min(now, deadline_tsc), MAX_TIMER_TICKS);
	u64 nanoseconds = div_u64(ticks * NSEC_PER_MSEC, tsc_khz) + TIMER_MARGIN_NS;

	hrtimer_start(&vcpu->timer, ns_to_ktime(nanoseconds), HRTIMER_MODE_REL_HARD);
}

static bool must_return(struct alcove_vcpu *vcpu)
{
	return READ_ONCE(vcpu->is_recalled) || signal_pending(current);
}

static enum alcove_status run_with_interrupts(struct alcove_vcpu *vcpu,
					      union alcove_request *request)
{
	struct alcove_vcpu_run *run = &request->vcpu_run;

	for (size_t i = 0; i < ARRAY_SIZE(run->interrupts); i++)
		run->interrupts[i] =
			READ_ONCE(vcpu->interrupts[i]) ? xchg(&vcpu->interrupts[i], 0) : 0;

	enum alcove_status status = alcove_hypercall_run(request);

	for (unsigned int vector = 0; status != ALCOVE_OK && vector < VECTOR_COUNT; vector++) {
		if (run->interrupts[vector / 64] & BIT_ULL(vector % 64))
			set_bit(vector, vcpu->interrupts);
	}
	return status;
}

/*
 * Interrupts are off, so one that comes from here on stays pending and makes the zone exit. What a
 * kick before this point announced, the hypervisor will find by itself.
 */
static enum alcove_status enter(struct alcove_vcpu *vcpu, union alcove_request *request)
{
	struct alcove_vcpu_run *run = &request->vcpu_run;
	enum alcove_status status = ALCOVE_ERR_AGAIN;

	local_irq_disable();
	guest_timing_enter_irqoff();
	WRITE_ONCE(vcpu->cpu, smp_processor_id());
	xchg(&vcpu->is_kicked, false);
	run->deadline_tsc = next_interrupt_tsc(vcpu);
	run->flags &= ~ALCOVE_RUN_POLL;
	if (READ_ONCE(halt_poll_us) && single_task_running())
		run->flags |= ALCOVE_RUN_POLL;
	/* An answer must reach the hypervisor even if the thread is wanted back. */
	if (!need_resched() && (run->finish.flags || !must_return(vcpu)))
		status = run_with_interrupts(vcpu, request);
	if (status == ALCOVE_OK && run->exit.reason == ALCOVE_EXIT_MACHINE_CHECK)
		alcove_machine_check_serve();
	smp_store_mb(vcpu->cpu, VCPU_NOT_RUNNING);
	/* The tick that ended the run is still counted as the guest's. */
	local_irq_enable();
	scoped_guard(irq) guest_timing_exit_irqoff();
	return status;
}

static void send_kicks(struct alcove_zone *zone, unsigned long mask)
{
	unsigned int id;

	for_each_set_bit(id, &mask, zone->vcpu_count) alcove_vcpu_kick(&zone->vcpus[id]);
}

/* A recall's kick may have been spent on the entry that delivered an answer. */
static bool has_news(struct alcove_vcpu *vcpu)
{
	return READ_ONCE(vcpu->is_kicked) || must_return(vcpu);
}

/* Waking a CPU takes longer than many halts last. A vCPU that really idles never polls. */
static void await_news(struct alcove_vcpu *vcpu)
{
	u64 limit_tsc = rdtsc() + (u64)READ_ONCE(halt_poll_us) * tsc_khz / USEC_PER_MSEC;

	while (vcpu->was_halt_short && !has_news(vcpu) && single_task_running() &&
	       !need_resched() && rdtsc() < limit_tsc)
		cpu_relax();
	wait_event_interruptible(vcpu->sleeper, has_news(vcpu));
	vcpu->was_halt_short = rdtsc() < limit_tsc;
}

/* The first failure is always tried again, so that no other entry reads the shared count. */
static bool await_memory(unsigned long *pool_generation)
{
	bool has_hope = alcove_pool_wait(*pool_generation);

	*pool_generation = alcove_pool_generation();
	return has_hope;
}

/* True if the driver has dealt with the exit. */
static bool serve_exit(struct alcove_zone *zone, struct alcove_vcpu *vcpu,
		       struct alcove_vcpu_run *run, unsigned long *pool_generation)
{
	switch (run->exit.reason) {
	case ALCOVE_EXIT_MMIO:
		/* An answer earns one more entry, so a zone could ring on past a signal. */
		return !must_return(vcpu) && alcove_doorbell_ring(zone, run);
	case ALCOVE_EXIT_HOST:
		return true;
	case ALCOVE_EXIT_IDLE:
		await_news(vcpu);
		return true;
	case ALCOVE_EXIT_NO_MEMORY:
		return await_memory(pool_generation);
	case ALCOVE_EXIT_OVERDRAWN:
		/* dom0 may have more by the next try. */
		alcove_lending_offer(alcove_node_here());
		return false;
	case ALCOVE_EXIT_MACHINE_CHECK:
		/* Linux does the rest on the thread's way back to user mode. */
		run->exit.reason = ALCOVE_EXIT_HOST;
		return false;
	default:
		return false;
	}
}

static int run_locked(struct alcove_zone *zone, struct alcove_vcpu *vcpu,
		      union alcove_request *request)
{
	struct alcove_vcpu_run *run = &request->vcpu_run;
	unsigned long pool_generation = ULONG_MAX;

	for (;;) {
		enum alcove_status status = enter(vcpu, request);

		if (status == ALCOVE_OK) {
			if (run->flags & ALCOVE_RUN_LEND)
				alcove_pool_top_up_later();
			run->flags = 0;
			set_timer(vcpu, run->deadline_tsc);
			send_kicks(zone, run->kick_mask);
			if (!serve_exit(zone, vcpu, run, &pool_generation))
				return 0;
		} else if (status != ALCOVE_ERR_AGAIN && status != ALCOVE_ERR_BUSY) {
			/* Only a step of shedding, or the like, can keep it busy: see run_lock. */
			return alcove_errno(status);
		}
		if (!run->finish.flags && must_return(vcpu)) {
			WRITE_ONCE(vcpu->is_recalled, false);
			run->exit.reason = ALCOVE_EXIT_HOST;
			return 0;
		}
		cond_resched();
	}
}

int alcove_vcpu_run(struct alcove_zone *zone, struct alcove_vcpu *vcpu,
		    union alcove_request *request)
{
	if (!mutex_trylock(&vcpu->run_lock))
		return -EBUSY;

	int error = run_locked(zone, vcpu, request);

	mutex_unlock(&vcpu->run_lock);
	request->vcpu_run.flags &= ~ALCOVE_RUN_POLL;
	request->vcpu_run.deadline_tsc = request->vcpu_run.kick_mask = 0;
	return error;
}
