// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/alcove, and the checks that this kernel really is Alcove's dom0. */
#define pr_fmt(format) "alcove: " format

#include "driver.h"

#include <asm/irq_vectors.h>
#include <asm/processor.h>
#include <asm/tsc.h>
#include <linux/capability.h>
#include <linux/cpuhotplug.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/suspend.h>

static long host_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	union alcove_request request;
	enum alcove_call call;
	int error = alcove_request_in(command, argument, &request);

	if (error)
		return error;
	switch (command) {
	case ALCOVE_IOCTL_ZONE_CREATE:
		return alcove_zone_create(&request, argument);
	case ALCOVE_IOCTL_ZONE_COPY:
		return alcove_zone_copy(&request, argument);
	case ALCOVE_IOCTL_ZONE_FREEZE:
		return alcove_zone_freeze(argument);
	case ALCOVE_IOCTL_CHARGE:
		return alcove_charge_set(file, argument);
	case ALCOVE_IOCTL_NOTE_OOM_KILL:
		alcove_charge_note_oom_kill();
		return 0;
	case ALCOVE_IOCTL_HOST_COUNTERS:
		call = ALCOVE_CALL_HOST_COUNTERS;
		break;
	case ALCOVE_IOCTL_HOST_INFO:
		alcove_lending_offer(alcove_node_here());
		call = ALCOVE_CALL_HOST_INFO;
		break;
	case ALCOVE_IOCTL_HOST_LOG:
		call = ALCOVE_CALL_HOST_LOG;
		break;
	case ALCOVE_IOCTL_ZONE_NEXT:
		call = ALCOVE_CALL_ZONE_NEXT;
		break;
	default:
		return -ENOTTY;
	}
	error = alcove_errno(alcove_hypercall(call, &request, _IOC_SIZE(command)));
	if (call == ALCOVE_CALL_HOST_INFO)
		request.host_info.iommu = alcove_dma_is_confined();
	return error ? error : alcove_request_out(command, argument, &request);
}

static int host_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return capable(CAP_SYS_ADMIN) ? 0 : -EPERM;
}

static const struct file_operations host_operations = {
	.owner = THIS_MODULE,
	.open = host_open,
	.release = alcove_charge_release,
	.unlocked_ioctl = host_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "alcove",
	.fops = &host_operations,
	.mode = 0600,
};

/* A CPU that dom0 started with INIT and SIPI, and not through the mailbox, runs on bare metal. */
static int check_cpu(unsigned int cpu)
{
	u32 last_leaf, signature[3];

	cpuid(ALCOVE_CPUID_LEAF, &last_leaf, &signature[0], &signature[1], &signature[2]);
	if (memcmp(signature, ALCOVE_CPUID_SIGNATURE, sizeof(signature))) {
		pr_err("CPU %u does not run under the Alcove hypervisor\n", cpu);
		return -ENODEV;
	}
	if (cpuid_eax(ALCOVE_CPUID_LEAF + 1) != ALCOVE_ABI_VERSION) {
		pr_err("the hypervisor has ABI %u and this driver %u; install both from one release\n",
		       cpuid_eax(ALCOVE_CPUID_LEAF + 1), ALCOVE_ABI_VERSION);
		return -EPROTO;
	}

	union alcove_request request = {.cpu_describe = {.node = alcove_node_here(),
							 .kick_vector = RESCHEDULE_VECTOR,
							 .direct_map = PAGE_OFFSET,
							 .poll_ticks = alcove_vcpu_poll_ticks()}};

	return alcove_errno(
		alcove_hypercall(ALCOVE_CALL_CPU_DESCRIBE, &request, sizeof(request.cpu_describe)));
}

/* The host would wake up without the hypervisor. */
static int refuse_sleep(struct notifier_block *block, unsigned long event, void *unused)
{
	if (event != PM_SUSPEND_PREPARE && event != PM_HIBERNATION_PREPARE)
		return NOTIFY_DONE;
	pr_err("an Alcove host cannot suspend or hibernate\n");
	return notifier_from_errno(-EPERM);
}

static struct notifier_block sleep_notifier = {.notifier_call = refuse_sleep};
static int cpu_check_state;

static int __init alcove_init(void)
{
	int error;

	cpu_check_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "alcove:online", check_cpu, NULL);
	if (cpu_check_state < 0)
		return cpu_check_state;
	if (!tsc_khz) {
		pr_err("the kernel does not know the TSC's rate; boot dom0 with tsc_early_khz=\n");
		error = -ENODEV;
		goto remove_check;
	}
	error = alcove_dma_watch();
	if (error)
		goto remove_check;
	error = alcove_pool_register();
	if (error)
		goto unwatch_dma;
	error = alcove_charges_register();
	if (error)
		goto unregister_pool;
	error = misc_register(&device);
	if (error)
		goto unregister_charges;
	register_pm_notifier(&sleep_notifier);
	alcove_machine_checks_register();
	return 0;

unregister_charges:
	alcove_charges_unregister();
unregister_pool:
	alcove_pool_unregister();
unwatch_dma:
	alcove_dma_unwatch();
remove_check:
	cpuhp_remove_state(cpu_check_state);
	return error;
}

static void __exit alcove_exit(void)
{
	alcove_machine_checks_unregister();
	unregister_pm_notifier(&sleep_notifier);
	misc_deregister(&device);
	alcove_charges_unregister();
	alcove_pool_unregister();
	alcove_dma_unwatch();
	cpuhp_remove_state(cpu_check_state);
}

module_init(alcove_init);
module_exit(alcove_exit);

MODULE_DESCRIPTION("Manages the zones of the Alcove hypervisor");
MODULE_LICENSE("Dual MIT/GPL");
