#include "share/mode_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/array.h"

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define NUMBER_OF_FCHMODAT2 452 /* newer than Debian 12's headers */

/* The calls that take a mode, and which argument it is. mkdir drops set-id bits by itself. */
static const struct {
	int call;
	unsigned int argument;
} mode_calls[] = {
	{SYS_chmod, 1},		  {SYS_fchmod, 1}, {SYS_fchmodat, 2},
	{NUMBER_OF_FCHMODAT2, 2}, {SYS_creat, 1},  {SYS_open, 2},
	{SYS_openat, 3},	  {SYS_mknod, 1},  {SYS_mknodat, 2},
};

static int refuse(scmp_filter_ctx filter, int call, unsigned int argument, uint64_t mask,
		  uint64_t value)
{
	return seccomp_rule_add(filter, REFUSE, call, 1,
				SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

static int refuse_modes(scmp_filter_ctx filter, int call, unsigned int argument, bool allows_set_id)
{
	/* A device of number 0 is a whiteout, and needs no capability. */
	if ((call == SYS_mknod || call == SYS_mknodat) &&
	    (refuse(filter, call, argument, S_IFMT, S_IFCHR) ||
	     refuse(filter, call, argument, S_IFMT, S_IFBLK)))
		return -1;
	if (allows_set_id)
		return 0;
	return refuse(filter, call, argument, S_ISUID, S_ISUID) ||
	       refuse(filter, call, argument, S_ISGID, S_ISGID);
}

static int add_rules(scmp_filter_ctx filter, bool allows_set_id)
{
	for (size_t i = 0; i < ARRAY_LENGTH(mode_calls); i++)
		if (refuse_modes(filter, mode_calls[i].call, mode_calls[i].argument, allows_set_id))
			return -1;
	/* A filter cannot see openat2's mode. */
	return refuse(filter, SYS_renameat2, 4, RENAME_WHITEOUT, RENAME_WHITEOUT) ||
	       seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_openat2, 0);
}

int mode_filter_install(bool allows_set_id, struct error *error)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = !filter || add_rules(filter, allows_set_id) || seccomp_load(filter);

	seccomp_release(filter);
	return result ? error_set(error, EIO, "cannot filter the file server's system calls") : 0;
}
