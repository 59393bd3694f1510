#include "zone/ipi.h"

#include "base/lock.h"
#include "zone/zone.h"

#define COMMAND_VECTOR(command) ((command) & 0xff)
#define COMMAND_MODE(command) ((command) >> 8 & 7)
#define COMMAND_IS_LOGICAL BIT(11)
#define COMMAND_ASSERT BIT(14)
#define COMMAND_LEVEL_TRIGGERED BIT(15)
#define COMMAND_SHORTHAND(command) ((command) >> 18 & 3)
#define BROADCAST UINT32_MAX

enum {
	MODE_FIXED = 0,
	MODE_NMI = 4,
	MODE_INIT = 5,
	MODE_SIPI = 6
};
enum {
	SHORTHAND_NONE,
	SHORTHAND_SELF,
	SHORTHAND_ALL,
	SHORTHAND_OTHERS
};

uint32_t ipi_logical_id(unsigned apic_id)
{
	return (apic_id / 16) << 16 | 1U << (apic_id % 16);
}

static bool is_target(const struct vcpu *sender, unsigned id, uint64_t command)
{
	uint32_t destination = command >> 32;
	uint32_t logical_id = ipi_logical_id(id);

	switch (COMMAND_SHORTHAND(command)) {
	case SHORTHAND_SELF:
		return id == sender->id;
	case SHORTHAND_ALL:
		return true;
	case SHORTHAND_OTHERS:
		return id != sender->id;
	default:
		break;
	}
	if (destination == BROADCAST)
		return true;
	if (!(command & COMMAND_IS_LOGICAL))
		return destination == id;
	return destination >> 16 == logical_id >> 16 && (destination & logical_id & 0xffff);
}

/* Of two SIPIs the first counts, as the second would find the CPU running. */
static void post_sipi(struct apic *apic, unsigned vector)
{
	uint32_t old = shared_load(&apic->signals);

	while (!(old & APIC_SIGNAL_SIPI) &&
	       !__atomic_compare_exchange_n(&apic->signals, &old, old | APIC_SIGNAL_SIPI | vector,
					    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		continue;
}

static bool deliver(struct vcpu *target, uint64_t command)
{
	switch (COMMAND_MODE(command)) {
	case MODE_FIXED:
		apic_raise(&target->apic, COMMAND_VECTOR(command));
		return true;
	case MODE_NMI:
		shared_store(&target->nmi_is_pending, true);
		return true;
	case MODE_INIT:
		/* The "de-assert" that follows an INIT has meant nothing since the Pentium 4. */
		if ((command & COMMAND_LEVEL_TRIGGERED) && !(command & COMMAND_ASSERT))
			return false;
		shared_store(&target->apic.signals, APIC_SIGNAL_INIT);
		return true;
	case MODE_SIPI:
		post_sipi(&target->apic, COMMAND_VECTOR(command));
		return true;
	default:
		return false;
	}
}

bool ipi_send_to(struct vcpu *sender, unsigned id, uint64_t command)
{
	bool is_delivered = deliver(sender->zone->vcpus[id], command);

	if (is_delivered && id != sender->id)
		sender->kick_mask |= BIT(id);
	return is_delivered;
}

void ipi_send(struct vcpu *sender, uint64_t command)
{
	for (unsigned id = 0; id < sender->zone->vcpu_count; id++) {
		if (is_target(sender, id, command))
			ipi_send_to(sender, id, command);
	}
}

void ipi_take_signals(struct vcpu *vcpu)
{
	if (!shared_load(&vcpu->apic.signals))
		return;

	uint32_t signals = shared_swap(&vcpu->apic.signals, 0);

	if (signals & APIC_SIGNAL_INIT) {
		apic_reset(&vcpu->apic);
		shared_store(&vcpu->nmi_is_pending, false);
		vcpu->activity = VCPU_AWAITS_START;
	}
	if ((signals & APIC_SIGNAL_SIPI) && vcpu->activity == VCPU_AWAITS_START)
		vcpu_start_real_mode(vcpu, signals & APIC_SIGNAL_SIPI_VECTOR);
}
