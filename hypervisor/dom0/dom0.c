#include "dom0/dom0.h"

#include "base/log.h"
#include "dom0/memory.h"
#include "machine/machine.h"
#include "memory/pool.h"
#include "vcpu/emulate.h"

void dom0_start_cpu(const struct page_table *nested, const struct alcove_vcpu_start *start)
{
	struct cpu *cpu = this_cpu();

	cpu->dom0 = vcpu_create(NULL, cpu->index, nested);
	if (!cpu->dom0)
		panic("no memory for dom0's vCPU %u", cpu->index);
	vcpu_start_long_mode(cpu->dom0, start);
	virt->vcpu_load(cpu->dom0);
}

/*
 * Chipsets send INIT to reset the host. Obeying it on one CPU would restart that CPU outside the
 * hypervisor, beside running zones.
 */
void dom0_take_init(void)
{
	machine_reset();
}

static void refuse_access(struct vcpu *vcpu, const struct vm_exit *exit)
{
	/*
	 * Linux reads strings a word at a time, and so into the next page, which may be lent. It
	 * recovers from that only if it gets a page fault at that page's address. The block may
	 * have come back meanwhile.
	 */
	if (pool_may_be_lent(exit->address) && !vcpu->privilege && !exit->is_write &&
	    !exit->is_fetch && !vcpu->event.info) {
		virt->vcpu_set_fault_address(vcpu, this_cpu()->direct_map + exit->address);
		event_raise_exception(vcpu, VECTOR_PF);
		return;
	}
	log_line("refused dom0 the address %lx, at rip %lx", exit->address, vcpu->rip);
	/* If even an exception cannot be delivered, another would loop for ever. */
	if ((vcpu->event.info & EVENT_TYPE) == EVENT_TYPE_EXCEPTION)
		machine_reset();
	event_raise_exception(vcpu, VECTOR_GP);
}

void dom0_step(void)
{
	struct vcpu *vcpu = this_cpu()->dom0;
	struct vm_exit exit;

	vcpu_enter(vcpu, &exit);
	switch (exit.kind) {
	case EXIT_RESUME:
	case EXIT_HOST_EVENT:
		break;
	case EXIT_NESTED_FAULT:
		if (!dom0_memory_fill(exit.address))
			refuse_access(vcpu, &exit);
		break;
	case EXIT_MACHINE_CHECK:
		event_raise_exception(vcpu, VECTOR_MC);
		break;
	case EXIT_INIT:
		dom0_take_init();
	case EXIT_TRIPLE_FAULT:
		machine_reset();
	case EXIT_BAD_STATE:
	case EXIT_PORT:
	case EXIT_HALT:
		panic("dom0 cannot go on: exit %lx at rip %lx", exit.code, vcpu->rip);
	default:
		emulate_instruction(vcpu, &exit);
		break;
	}
}
