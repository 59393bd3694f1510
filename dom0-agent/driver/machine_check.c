// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Memory errors in lent pages. Linux reads the banks and judges; the hypervisor finds the zone. */
#include "driver.h"

#include <asm/mce.h>

/* Passed off as the thread's own in user mode, from which Linux recovers, with a SIGBUS for it. */
void alcove_machine_check_serve(void)
{
	struct pt_regs user_mode = {.cs = USER_RPL, .flags = X86_EFLAGS_IF};

	do_machine_check(&user_mode);
}

/* Linux reports those too, and errors that nobody has met yet, such as those that a scrubber finds.
 */
static int hear_report(struct notifier_block *block, unsigned long unused, void *data)
{
	struct mce *report = data;
	union alcove_request request = {.pool_poison.address = report->addr & MCI_ADDR_PHYSADDR};
	bool is_deferred =
		report->cpuvendor != X86_VENDOR_INTEL && (report->status & MCI_STATUS_DEFERRED);

	if (((report->status & MCI_STATUS_UC) || is_deferred) && mce_usable_address(report) &&
	    !alcove_hypercall(ALCOVE_CALL_POOL_POISON, &request, sizeof(request.pool_poison)))
		alcove_zone_kick(request.pool_poison.zone);
	return NOTIFY_DONE;
}

static struct notifier_block notifier = {.notifier_call = hear_report, .priority = MCE_PRIO_EARLY};

void alcove_machine_checks_register(void)
{
	mce_register_decode_chain(&notifier);
}

void alcove_machine_checks_unregister(void)
{
	mce_unregister_decode_chain(&notifier);
}
