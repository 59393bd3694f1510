#include "vmm/confine.h"

#include <alcove/driver.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/jail.h"
#include "stack/calls.h"

#define WHEN_ARGUMENT(index, wanted) .argument = (index), .mask = UINT32_MAX, .value = (wanted)
#define NEW_NAMESPACES                                                                             \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |             \
	 CLONE_NEWPID | CLONE_NEWNET)

/* Nothing here opens a file or makes a socket: the VMM has only what it was handed. */
static const struct jail_rule rules[] = {
	/* The zone. */
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_RUN)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_INTERRUPT)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_RECALL)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_START)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_POPULATE)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_DISCARD)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_DOZE)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_SHED)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_REFILL)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_ZONE_INFO)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_DOORBELL)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_LINE)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_READ)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_SAVE)},
	{SYS_ioctl, WHEN_ARGUMENT(1, ALCOVE_IOCTL_VCPU_LOAD)},
	/* Disks, logs and specs. */
	{.call = SYS_pread64},
	{.call = SYS_pwrite64},
	{.call = SYS_preadv2},
	{.call = SYS_pwritev},
	{.call = SYS_lseek},
	{.call = SYS_fdatasync},
	{.call = SYS_ftruncate},
	{.call = SYS_fstatfs},
	{SYS_fallocate, WHEN_ARGUMENT(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)},
	/* Throttles and patience. */
	{.call = SYS_clock_nanosleep},
	{.call = SYS_getrusage},
	/* A tap, and the file server's doorbells. */
	{.call = SYS_read},
	{.call = SYS_write},
	{.call = SYS_eventfd2},
	/* The network. These also serve the agent, the clients and the zone's clock. */
	STACK_CALLS,
	{.call = SYS_accept4},
	{SYS_ioctl, WHEN_ARGUMENT(1, SIOCOUTQ)},
	/* Threads. A filter cannot read clone3's flags, so glibc is made to fall back to clone. */
	{.call = SYS_clone3, .refusal = ENOSYS},
	{.call = SYS_clone, .mask = CLONE_THREAD | NEW_NAMESPACES, .value = CLONE_THREAD},
	{.call = SYS_rt_sigaction},
	{.call = SYS_set_robust_list},
	{.call = SYS_rseq},
};

int confine_vmm(uid_t uid, struct error *error)
{
	return jail_enter(
		&(struct jail){.uid = uid, .rules = rules, .rule_count = ARRAY_LENGTH(rules)},
		error);
}
