#include "zone/pvclock.h"

#include "machine/machine.h"
#include "zone/ram.h"

#define TSC_IS_STABLE 1
#define VERSION_SETTLED 2 /* odd would mean "being changed" */
#define NANOSECONDS_PER_MILLISECOND 1000000ULL

struct pvclock_wall {
	uint32_t version, seconds, nanoseconds;
};

static enum outcome publish(struct vcpu *vcpu, gpa_t address, const void *record, size_t bytes)
{
	enum alcove_status status = ram_write(vcpu->zone, address, record, bytes);

	if (status == ALCOVE_ERR_NO_MEMORY)
		return OUTCOME_NO_MEMORY;
	return status == ALCOVE_OK ? OUTCOME_DONE : OUTCOME_FAULT;
}

/* Chooses the shift that leaves the multiplier all 32 of its bits. */
static void set_scale(struct pvclock_time *time, uint64_t tsc_khz)
{
	uint64_t nanoseconds = NANOSECONDS_PER_MILLISECOND;

	for (; nanoseconds >= tsc_khz; tsc_khz *= 2)
		time->shift++;
	for (; nanoseconds * 2 < tsc_khz; nanoseconds *= 2)
		time->shift--;
	time->multiplier = (nanoseconds << 32) / tsc_khz;
}

struct alcove_clock_record pvclock_read(const struct zone *zone)
{
	uint64_t tsc = tsc_read() + zone->vcpus[0]->tsc_offset;
	struct pvclock_time time = {0};

	set_scale(&time, zone->tsc_khz);

	uint64_t ticks = tsc - zone->clock.tsc;

	ticks = time.shift < 0 ? ticks >> -time.shift : ticks << time.shift;
	return (struct alcove_clock_record){
		.tsc = tsc,
		.ns = zone->clock.ns + (uint64_t)((unsigned __int128)ticks * time.multiplier >> 32),
		.version = zone->clock.version + VERSION_SETTLED,
	};
}

/* All vCPUs share one TSC, which changes rate only through a snapshot. */
enum outcome pvclock_write_time(struct vcpu *vcpu, uint64_t value)
{
	const struct alcove_clock_record *base = &vcpu->zone->clock;
	struct pvclock_time time = {.version = (base->version + VERSION_SETTLED) & ~1U,
				    .base_tsc = base->tsc,
				    .base_ns = base->ns,
				    .flags = TSC_IS_STABLE};
	enum outcome outcome = OUTCOME_DONE;

	set_scale(&time, vcpu->zone->tsc_khz);
	if (value & PVCLOCK_ENABLED)
		outcome = publish(vcpu, GPA(value & ~PVCLOCK_ENABLED), &time, sizeof(time));
	if (outcome == OUTCOME_DONE)
		vcpu->pvclock_msr = value;
	return outcome;
}

/* The hypervisor has no calendar. The zone's init sets the date from its orders. */
enum outcome pvclock_write_wall(struct vcpu *vcpu, uint64_t value)
{
	const struct pvclock_wall wall = {.version = VERSION_SETTLED};

	return publish(vcpu, GPA(value), &wall, sizeof(wall));
}
