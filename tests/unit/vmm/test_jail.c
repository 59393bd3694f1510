/* Each test jails a child of its own, and looks at it from outside. */
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/call_names.h"
#include "base/file.h"
#include "base/jail.h"
#include "base/memory.h"
#include "base/scope.h"
#include "checks.h"

#define UID 1234567

static const struct jail_rule rules[] = {
	{.call = SYS_getpriority, .argument = 1, .mask = UINT32_MAX, .value = 0},
	{.call = SYS_getppid, .refusal = EPERM},
	{.call = SYS_sigaltstack}, /* for the sanitizer */
};

static struct error error;
static char *heard; /* shared with the children, which name their refusals if it is set */

static void note_last_words(const char *text)
{
	stpcpy(heard, text);
}

static pid_t start_jailed(long (*action)(void))
{
	skip_unless_root("make a jail");
	pid_t pid = fork();

	if (pid)
		return pid;
	if (heard)
		jail_name_refusals(note_last_words);
	if (jail_enter(
		    &(struct jail){.uid = UID, .rules = rules, .rule_count = ARRAY_LENGTH(rules)},
		    &error) < 0)
		_exit(100);
	_exit(action() < 0 ? errno : 0);
}

static int status_of(long (*action)(void))
{
	int status;

	waitpid(start_jailed(action), &status, 0);
	return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static long make_allowed_call(void)
{
	return syscall(SYS_getpriority, 0, 0);
}

static long pass_other_argument(void)
{
	return syscall(SYS_getpriority, 0, 1);
}

static long make_refused_call(void)
{
	return syscall(SYS_getppid);
}

static long make_unlisted_call(void)
{
	return syscall(SYS_getuid);
}

static long map_code(void)
{
	return syscall(SYS_mmap, 0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		       0);
}

static long stop(void)
{
	return syscall(SYS_tgkill, getpid(), gettid(), SIGSTOP);
}

TEST(only_listed_calls_with_listed_arguments_pass)
{
	assert_int_equal(status_of(make_allowed_call), 0);
	assert_int_equal(status_of(make_refused_call), EPERM);
	assert_int_equal(status_of(pass_other_argument), -SIGSYS);
	assert_int_equal(status_of(make_unlisted_call), -SIGSYS);
	assert_int_equal(status_of(map_code), -SIGSYS);
}

TEST(a_refused_call_is_named_and_still_ends_the_process)
{
	skip_unless_root("make a jail");
	heard = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_int_equal(status_of(make_allowed_call), 0);
	assert_int_equal(status_of(make_refused_call), EPERM);
	assert_string_equal(heard, "");
	assert_int_equal(status_of(make_unlisted_call), 128 + SIGSYS);
	assert_string_equal(heard, "its jail refused the system call getuid");
	assert_int_equal(status_of(map_code), 128 + SIGSYS);
	assert_string_equal(heard, "its jail refused the system call mmap");
	heard = NULL;
}

TEST(calls_have_the_names_that_libseccomp_knows)
{
	for (int number = 0; number <= SYS_set_mempolicy_home_node; number++) {
		scoped_memory char *name =
			seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, number);

		if (name)
			assert_string_equal(call_name_of(number).text, name);
	}
	assert_string_equal(call_name_of(400).text, "number 400");
	assert_string_equal(call_name_of(999).text, "number 999");
	assert_string_equal(call_name_of(-1).text, "number -1");
}

TEST(a_jailed_process_has_nothing)
{
	pid_t pid = start_jailed(stop);
	scoped_memory char *path = memory_printf("/proc/%d", pid);
	scoped_fd int process = open(path, O_DIRECTORY);
	struct stat network;
	struct stat own_network;

	waitpid(pid, NULL, WUNTRACED);
	scoped_memory char *status = file_read_text(process, "status", 65536, &error);
	scoped_memory char *mounts = file_read_text(process, "mounts", 65536, &error);
	int found =
		fstatat(process, "ns/net", &network, 0) | stat("/proc/self/ns/net", &own_network);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_contains(status, "Uid:\t1234567\t1234567\t1234567\t1234567\nGid:\t1234567\t");
	assert_contains(status, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n"
				"CapBnd:\t0000000000000000\n");
	assert_contains(status, "NoNewPrivs:\t1\nSeccomp:\t2\n");
	assert_contains(mounts, "jail / tmpfs ro,");
	assert_string_equal(strchr(mounts, '\n'), "\n");
	assert_int_equal(found, 0);
	assert_int_not_equal(network.st_ino, own_network.st_ino);
}

TEST(root_is_no_uid_for_a_jail)
{
	assert_int_equal(jail_enter(&(struct jail){0}, &error), -1);
	assert_int_equal(error.code, EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_listed_calls_with_listed_arguments_pass),
		cmocka_unit_test(a_refused_call_is_named_and_still_ends_the_process),
		cmocka_unit_test(calls_have_the_names_that_libseccomp_knows),
		cmocka_unit_test(a_jailed_process_has_nothing),
		cmocka_unit_test(root_is_no_uid_for_a_jail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
