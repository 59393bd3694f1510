#include "zone/apic_timer.h"

#include "machine/machine.h"
#include "zone/zone.h"

#define TIMER_LVT 0x832
#define TIMER_INITIAL_COUNT 0x838
#define TIMER_CURRENT_COUNT 0x839
#define TIMER_DIVIDE 0x83e

#define LVT_VECTOR 0xffU
#define LVT_MODE 0x60000U
#define LVT_MODE_PERIODIC 0x20000U
#define LVT_MODE_DEADLINE 0x40000U

/* A periodic timer wakes dom0 with no effort from the zone, so its rate is capped. */
#define MAX_PERIODS_PER_MILLISECOND 5

static uint64_t zone_tsc(const struct vcpu *vcpu)
{
	return tsc_read() + vcpu->tsc_offset;
}

static bool is_deadline_mode(const struct apic_timer *timer)
{
	return (timer->lvt & LVT_MODE) == LVT_MODE_DEADLINE;
}

/* The three bits count from "by 2" to "by 128", and then wrap to "by 1". */
static unsigned divide_shift(const struct apic_timer *timer)
{
	return ((timer->divide >> 1 & 4) + (timer->divide & 3) + 1) % 8;
}

static uint64_t count_ticks(const struct apic_timer *timer)
{
	return (uint64_t)timer->initial_count << divide_shift(timer);
}

static uint32_t current_count(const struct vcpu *vcpu)
{
	const struct apic_timer *timer = &vcpu->apic.timer;
	uint64_t now = zone_tsc(vcpu);

	if (is_deadline_mode(timer) || timer->due_tsc <= now)
		return 0;
	return min_u64((timer->due_tsc - now) >> divide_shift(timer), timer->initial_count);
}

bool apic_timer_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value)
{
	const struct apic_timer *timer = &vcpu->apic.timer;

	switch (msr) {
	case MSR_TSC_DEADLINE:
		*value = is_deadline_mode(timer) ? timer->due_tsc : 0;
		return true;
	case TIMER_LVT:
		*value = timer->lvt;
		return true;
	case TIMER_INITIAL_COUNT:
		*value = timer->initial_count;
		return true;
	case TIMER_CURRENT_COUNT:
		*value = current_count(vcpu);
		return true;
	case TIMER_DIVIDE:
		*value = timer->divide;
		return true;
	default:
		return false;
	}
}

bool apic_timer_write(struct vcpu *vcpu, uint32_t msr, uint64_t value)
{
	struct apic_timer *timer = &vcpu->apic.timer;
	bool was_deadline_mode = is_deadline_mode(timer);

	switch (msr) {
	case MSR_TSC_DEADLINE:
		if (was_deadline_mode)
			timer->due_tsc = value;
		return true;
	case TIMER_LVT:
		timer->lvt = value & (LVT_VECTOR | APIC_LVT_MASKED | LVT_MODE);
		if (is_deadline_mode(timer) != was_deadline_mode)
			timer->due_tsc = timer->initial_count = 0;
		return true;
	case TIMER_INITIAL_COUNT:
		if (!was_deadline_mode) {
			timer->initial_count = value;
			timer->due_tsc = value ? zone_tsc(vcpu) + count_ticks(timer) : 0;
		}
		return true;
	case TIMER_DIVIDE:
		timer->divide = value & 0xb;
		return true;
	default:
		return false;
	}
}

void apic_timer_poll(struct vcpu *vcpu)
{
	struct apic_timer *timer = &vcpu->apic.timer;

	if (!timer->due_tsc)
		return;

	uint64_t now = zone_tsc(vcpu);

	if (now < timer->due_tsc)
		return;
	if (!(timer->lvt & APIC_LVT_MASKED))
		apic_raise(&vcpu->apic, timer->lvt & LVT_VECTOR);
	if ((timer->lvt & LVT_MODE) != LVT_MODE_PERIODIC) {
		timer->due_tsc = 0;
		return;
	}
	uint64_t period =
		max_u64(count_ticks(timer), vcpu->zone->tsc_khz / MAX_PERIODS_PER_MILLISECOND);

	/* Periods that were missed are lost, as they would be behind a set request bit. */
	timer->due_tsc = now + period - (now - timer->due_tsc) % period;
}

uint64_t apic_timer_deadline(const struct vcpu *vcpu)
{
	const struct apic_timer *timer = &vcpu->apic.timer;
	/* A zone that was saved before a reboot may be ahead of the host. */
	uint64_t now = tsc_read(), zone_now = now + vcpu->tsc_offset;
	uint64_t left = timer->due_tsc - min_u64(timer->due_tsc, zone_now), deadline;

	if (!timer->due_tsc || (timer->lvt & APIC_LVT_MASKED) ||
	    __builtin_add_overflow(now, left, &deadline))
		return 0;
	return deadline;
}
