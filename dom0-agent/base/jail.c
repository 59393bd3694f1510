#include "base/jail.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/call_names.h"

static const struct jail_rule basic_rules[] = {
	{.call = SYS_brk},
	{.call = SYS_mmap, .argument = 2, .mask = PROT_EXEC, .value = 0},
	{.call = SYS_mprotect, .argument = 2, .mask = PROT_EXEC, .value = 0},
	{.call = SYS_mremap},
	{.call = SYS_munmap},
	{.call = SYS_madvise, .argument = 2, .mask = UINT32_MAX, .value = MADV_DONTNEED},
	{.call = SYS_futex},
	{.call = SYS_getrandom},
	{.call = SYS_clock_gettime},
	{.call = SYS_restart_syscall},
	{.call = SYS_rt_sigprocmask},
	{.call = SYS_rt_sigreturn},
	{.call = SYS_getpid},
	{.call = SYS_gettid},
	{.call = SYS_tgkill},
	{.call = SYS_exit},
	{.call = SYS_exit_group},
};

static void (*last_words)(const char *text);

/* The current folder is the new root. A folder that is not there stays missing. */
static int show_as_etc(const char *folder, unsigned long flags)
{
	if (access(folder, F_OK) < 0)
		return 0;
	if (mkdir("etc", 0) < 0 || mount(folder, "etc", NULL, MS_BIND, NULL) < 0)
		return -1;
	return mount(NULL, "etc", NULL, MS_REMOUNT | MS_BIND | flags, NULL);
}

/* Any folder would do as the mount point; this one is sure to exist. */
static int enter_empty_root(const char *etc_folder)
{
	unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;

	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("jail", "/proc", "tmpfs", etc_folder ? 0 : flags, "mode=0555") < 0 ||
	    chdir("/proc") < 0)
		return -1;
	if (etc_folder && (show_as_etc(etc_folder, flags) < 0 ||
			   mount(NULL, ".", NULL, MS_REMOUNT | flags, NULL) < 0))
		return -1;
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return -1;
	return chdir("/");
}

static int drop_privileges(uid_t uid)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
		continue;
	if (errno != EINVAL)
		return -1;
	if (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0)
		return -1;
	if (syscall(SYS_capset, &header, none) < 0)
		return -1;
	return prctl(PR_SET_DUMPABLE, 0);
}

/* Returns 0 or a negative errno value, like libseccomp. */
static int add_rules(scmp_filter_ctx filter, const struct jail_rule *rules, size_t count)
{
	int result = 0;

	for (const struct jail_rule *rule = rules; !result && rule < rules + count; rule++) {
		uint32_t action = rule->refusal ? SCMP_ACT_ERRNO(rule->refusal) : SCMP_ACT_ALLOW;
		struct scmp_arg_cmp tests[] = {
			{rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value},
			{rule->argument + 1, SCMP_CMP_MASKED_EQ, UINT32_MAX, rule->next_value}};

		result = seccomp_rule_add_array(filter, action, rule->call,
						!!rule->mask + !!rule->next_value, tests);
	}
	return result;
}

/* SIGSYS is blocked meanwhile, so a call that is refused in here kills at once. */
static void name_refusal(int signal_number, siginfo_t *info, void *context)
{
	char text[80];

	(void)context;
	(void)snprintf(text, sizeof(text), "its jail refused the system call %s",
		       call_name_of(info->si_syscall).text);
	last_words(text);
	/* Not _exit(), around which a sanitizer makes calls of its own. */
	syscall(SYS_exit_group, 128 + signal_number);
}

void jail_name_refusals(void (*say)(const char *text))
{
	struct sigaction action = {.sa_sigaction = name_refusal, .sa_flags = SA_SIGINFO};
	sigset_t refusals;

	last_words = say;
	sigfillset(&action.sa_mask);
	sigaction(SIGSYS, &action, NULL);
	sigemptyset(&refusals);
	sigaddset(&refusals, SIGSYS);
	sigprocmask(SIG_UNBLOCK, &refusals, NULL);
}

/* libseccomp also sets no_new_privs. */
static int load_filter(const struct jail *jail, size_t basic_count)
{
	scmp_filter_ctx filter = seccomp_init(last_words ? SCMP_ACT_TRAP : SCMP_ACT_KILL_PROCESS);

	if (!filter)
		return -ENOMEM;
	int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	if (!result)
		result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, !basic_count);
	if (!result)
		result = add_rules(filter, basic_rules, basic_count);
	if (!result)
		result = add_rules(filter, jail->rules, jail->rule_count);
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	return result;
}

static int filter_calls(const struct jail *jail, size_t basic_count, struct error *error)
{
	int result = load_filter(jail, basic_count);

	if (result < 0)
		return error_set(error, -result, "cannot load the system call filter: %s",
				 strerror(-result));
	return 0;
}

int jail_filter_calls(const struct jail_rule *rules, size_t rule_count, struct error *error)
{
	return filter_calls(&(struct jail){.rules = rules, .rule_count = rule_count}, 0, error);
}

int jail_enter(const struct jail *jail, struct error *error)
{
	if (jail->uid == 0 || jail->uid == (uid_t)-1)
		return error_set(error, EINVAL, "a jail needs a uid of its own");
	if (unshare(CLONE_NEWNS | (jail->keeps_network ? 0 : CLONE_NEWNET)) < 0)
		return error_from_errno(error, "cannot make the jail's namespaces");
	if (enter_empty_root(jail->etc_folder) < 0)
		return error_from_errno(error, "cannot enter the jail's empty root");
	if (drop_privileges(jail->uid) < 0)
		return error_from_errno(error, "cannot drop privileges");
	return filter_calls(jail, ARRAY_LENGTH(basic_rules), error);
}
