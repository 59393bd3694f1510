#include "zone/siblings.h"

#include "machine/machine.h"
#include "zone/zone.h"

/* Reading the real APIC costs far more than a look at our own. */
#define LOOKS_AT_THE_HOST 16

void siblings_kick(struct vcpu *sender)
{
	const struct cpu *here = this_cpu();

	for (uint64_t rest = sender->kick_mask; rest; rest &= rest - 1) {
		unsigned id = __builtin_ctzll(rest);
		struct vcpu *target = sender->zone->vcpus[id];
		const struct cpu *there = shared_load(&target->presence.cpu);
		uint8_t vector = there ? shared_load(&there->kick_vector) : 0;

		if (tsc_read() - shared_load(&target->presence.halt_tsc) < here->poll_ticks)
			shared_store(&target->presence.was_woken_early, true);
		if (!vector)
			continue;
		if (!shared_load(&target->presence.is_polling))
			host_apic_send(there->apic_id, vector);
		sender->kick_mask &= ~BIT(id);
	}
}

void siblings_arrive(struct vcpu *vcpu)
{
	shared_store(&vcpu->presence.cpu, this_cpu());
}

void siblings_leave(struct vcpu *vcpu)
{
	shared_store(&vcpu->presence.cpu, NULL);
}

void siblings_await(struct vcpu *vcpu, bool may_poll, bool (*is_idle)(struct vcpu *vcpu))
{
	const uint64_t start = tsc_read(), limit = this_cpu()->poll_ticks;

	shared_store(&vcpu->presence.halt_tsc, start);
	if (!shared_swap(&vcpu->presence.was_woken_early, false) || !may_poll)
		return;
	shared_store(&vcpu->presence.is_polling, true);
	for (uint64_t spent = 0, next_look = 0; spent < limit && is_idle(vcpu);
	     spent = tsc_read() - start) {
		if (spent >= next_look && host_apic_has_request())
			break;
		if (spent >= next_look)
			next_look = spent + limit / LOOKS_AT_THE_HOST;
		cpu_wait(1);
	}
	shared_store(&vcpu->presence.is_polling, false);
}
