#include "zone/pv_calls.h"

#include "silicon/speculation.h"
#include "zone/ipi.h"
#include "zone/zone.h"

/* A vCPU that waits for a spinlock halts, and leaves its CPU to the lock's holder. */
static uint64_t unhalt(struct vcpu *caller, uint64_t id)
{
	if (id < caller->zone->vcpu_count) {
		speculation_stop();
		shared_store(&caller->zone->vcpus[id]->apic.is_unhalted, true);
		caller->kick_mask |= id == caller->id ? 0 : BIT(id);
	}
	return 0;
}

/* Returns how many were reached. The upper half of the call's mask lies past every vCPU. */
static uint64_t send_ipi(struct vcpu *caller, uint64_t mask, uint64_t first_id, uint32_t command)
{
	uint64_t reached = 0;

	for (uint64_t id = first_id; id < caller->zone->vcpu_count; id++, mask >>= 1) {
		speculation_stop();
		reached += (mask & 1) && ipi_send_to(caller, id, command);
	}
	return reached;
}

bool pv_calls_serve(struct vcpu *caller)
{
	uint64_t *gpr = caller->gpr;

	if (!caller->zone || caller->privilege != 0 || !caller->is_64bit)
		return false;
	if (gpr[ALCOVE_RAX] == PV_CALL_UNHALT)
		gpr[ALCOVE_RAX] = unhalt(caller, gpr[ALCOVE_RCX]);
	else if (gpr[ALCOVE_RAX] == PV_CALL_SEND_IPI)
		gpr[ALCOVE_RAX] =
			send_ipi(caller, gpr[ALCOVE_RBX], gpr[ALCOVE_RDX], gpr[ALCOVE_RSI]);
	else
		return false;
	return true;
}
