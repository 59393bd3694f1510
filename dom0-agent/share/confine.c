#include "share/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/jail.h"
#include "base/scope.h"
#include "share/fs/attributes.h"
#include "share/fs/descriptors.h"

#define MAX_DESCRIPTORS 65536
#define CAPABILITIES                                                                               \
	(1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID |          \
	 1U << CAP_SETUID | 1U << CAP_SETGID)
#define SECURE_BITS                                                                                \
	(SECBIT_NO_SETUID_FIXUP | SECBIT_NO_SETUID_FIXUP_LOCKED | SECBIT_NOROOT |                  \
	 SECBIT_NOROOT_LOCKED)

#define WHEN(index, wanted) .argument = (index), .mask = UINT32_MAX, .value = (wanted)
#define WHEN_AT(index, address)                                                                    \
	.argument = (index), .mask = UINT64_MAX, .value = (uintptr_t)(address)

/* A mount of its own, so that ".." leads to nothing else of /proc. */
static int enter_tree(const char *tree)
{
	scoped_fd int own_fds =
		open_tree(AT_FDCWD, "/proc/self/fd", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	/* A slave still gets what a mounter adds. */
	return own_fds < 0 || mount(NULL, tree, NULL, MS_SLAVE, NULL) ||
	       mount(NULL, tree, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV,
		     NULL) ||
	       chdir(tree) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH) ||
	       fchdir(own_fds);
}

static int drop_privileges(int users, uid_t uid)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {
		{.effective = CAPABILITIES, .permitted = CAPABILITIES}};

	return setns(users, CLONE_NEWUSER) || prctl(PR_SET_SECUREBITS, SECURE_BITS) ||
	       setgroups(0, NULL) || setresgid(uid, uid, uid) || setresuid(uid, uid, uid) ||
	       syscall(SYS_capset, &header, kept) || prctl(PR_SET_DUMPABLE, 0);
}

int confine_enter(const char *tree, int users, uid_t uid, struct error *error)
{
	/* malloc is to make do with brk. */
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_ARENA_MAX, 1);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_DESCRIPTORS, MAX_DESCRIPTORS}))
		return error_from_errno(error, "cannot set its limit of open files");
	if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) || enter_tree(tree))
		return error_from_errno(error, "cannot enter the shared tree");
	return drop_privileges(users, uid) ? error_from_errno(error, "cannot drop privileges") : 0;
}

/*
 * Two calls take what matters through a pointer, which a filter cannot follow. They are allowed for
 * one constant each, and with no call that maps memory, those stay what they are.
 */
int confine_filter_calls(bool allows_set_id, struct error *error)
{
	const uint64_t set_id = allows_set_id ? 0 : S_ISUID | S_ISGID;
	const struct jail_rule rules[] = {
		/* Names. */
		{SYS_openat2, WHEN_AT(2, &nodes_open_how)},
		{SYS_openat, .argument = 3, .mask = set_id},
		{SYS_mknodat, .argument = 2, .mask = S_IFMT | set_id, .value = S_IFREG},
		{SYS_mknodat, .argument = 2, .mask = S_IFMT | set_id, .value = S_IFIFO},
		{SYS_mknodat, .argument = 2, .mask = S_IFMT | set_id, .value = S_IFSOCK},
		{SYS_renameat2, .argument = 4, .mask = RENAME_WHITEOUT},
		{.call = SYS_renameat},
		{.call = SYS_mkdirat},
		{.call = SYS_symlinkat},
		{.call = SYS_linkat},
		{.call = SYS_unlinkat},
		{.call = SYS_readlinkat},
		{.call = SYS_getdents64},
		/* Attributes. */
		{SYS_fchmodat, .argument = 2, .mask = set_id},
		{SYS_fchmodat, WHEN_AT(1, attributes_this_folder)},
		{.call = SYS_statx},
		{.call = SYS_fchownat},
		{.call = SYS_utimensat},
		{.call = SYS_truncate},
		{.call = SYS_ftruncate},
		{.call = SYS_getxattr},
		{.call = SYS_listxattr},
		{.call = SYS_setxattr},
		{.call = SYS_removexattr},
		{.call = SYS_fstatfs},
		{.call = SOURCES_STATMOUNT},
		/* Open files. */
		{.call = SYS_close},
		{.call = SYS_dup},
		{.call = SYS_lseek},
		{.call = SYS_pread64},
		{.call = SYS_preadv},
		{.call = SYS_pwritev2},
		{.call = SYS_fallocate},
		{.call = SYS_copy_file_range},
		{.call = SYS_fsync},
		{.call = SYS_fdatasync},
		{.call = SYS_syncfs},
		{.call = SYS_flock},
		{SYS_fcntl, WHEN(1, F_OFD_GETLK)},
		{SYS_fcntl, WHEN(1, F_OFD_SETLK)},
		/* The caller's ids. */
		{.call = SYS_setfsuid},
		{.call = SYS_setfsgid},
		{.call = SYS_setgroups},
		{.call = SYS_umask},
		/* The host's changes. */
		{.call = SYS_name_to_handle_at},
		{.call = SYS_fanotify_mark},
		/* The zone and the VMM. */
		{.call = SYS_read},
		{.call = SYS_write},
		{.call = SYS_recvmsg},
		{.call = SYS_sendmsg},
		{.call = SYS_epoll_ctl},
		{.call = SYS_epoll_wait},
		{.call = SYS_clock_gettime},
		{.call = SYS_clock_nanosleep},
		/* The C library. */
		{.call = SYS_brk},
		{.call = SYS_mmap, .refusal = ENOMEM},
		{.call = SYS_futex},
		{.call = SYS_restart_syscall},
		{.call = SYS_exit_group},
	};

	return jail_filter_calls(rules, ARRAY_LENGTH(rules), error);
}
