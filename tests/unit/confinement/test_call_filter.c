/* The default seccomp filter and Docker's profiles, run as the kernel would run them. */
#include "../agent/check.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/socket.h>

#include "agent/model/seccomp_profile.h"
#include "base/encoding.h"
#include "init/container/call_filter.h"

#define ALLOWED 0
#define CAP(name) (1ULL << CAP_##name)

static const uint32_t abis[] = {SCMP_ARCH_X86_64, SCMP_ARCH_X86};
static struct sock_filter buffer[BPF_MAXINSNS];
static struct sock_fprog program;
static struct error error;

static bool passes(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return value == step->k;
	case BPF_JGE:
		return value >= step->k;
	case BPF_JGT:
		return value > step->k;
	default:
		assert_int_equal(BPF_OP(step->code), BPF_JSET);
		return value & step->k;
	}
}

/* Returns ALLOWED, an errno, or -1 for any other action. */
static int judge_number(uint32_t abi, int number, uint64_t argument)
{
	struct seccomp_data call = {.nr = number, .arch = abi, .args = {argument}};
	const struct sock_filter *step = program.filter;
	uint32_t value = 0;

	for (; step->code != BPF_RET; step++) {
		if (BPF_CLASS(step->code) == BPF_LD)
			memcpy(&value, (char *)&call + step->k, sizeof(value));
		else
			step += passes(step, value) ? step->jt : step->jf;
		assert_true(step + 1 < program.filter + program.len);
	}
	if ((step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
		return (int)(step->k & SECCOMP_RET_DATA);
	return step->k == SECCOMP_RET_ALLOW ? ALLOWED : -1;
}

/* In both ABIs. libseccomp gives a negative number for a call that one of them lacks. */
static void assert_verdict(const char *names, uint64_t argument, int expected)
{
	scoped_memory char *copy = memory_printf("%s", names);
	char *rest = copy;

	for (const char *name; (name = strsep(&rest, " "));) {
		assert_int_not_equal(seccomp_syscall_resolve_name(name), __NR_SCMP_ERROR);
		for (size_t i = 0; i < ARRAY_LENGTH(abis); i++) {
			int number = seccomp_syscall_resolve_name_arch(abis[i], name);

			if (number >= 0 && judge_number(abis[i], number, argument) != expected)
				fail_msg("%s is not judged %d in ABI %zu", name, expected, i);
		}
	}
}

static void ordinary_calls_and_sandboxes_are_allowed(void **state)
{
	(void)state;
	program = call_filter_build(0, buffer);
	assert_verdict("read execve fork ptrace prctl arch_prctl seccomp landlock_create_ruleset "
		       "landlock_add_rule landlock_restrict_self rseq openat2 close_range mknodat",
		       0, ALLOWED);
}

static void some_calls_are_refused_whatever_the_capabilities(void **state)
{
	(void)state;
	program = call_filter_build(UINT64_MAX, buffer);
	assert_verdict("add_key keyctl request_key io_uring_setup io_uring_enter io_uring_register "
		       "userfaultfd kexec_load kexec_file_load pivot_root swapon swapoff uselib "
		       "move_pages migrate_pages ustat sysfs vm86",
		       0, EPERM);
	assert_int_equal(judge_number(SCMP_ARCH_X86_64, 0x40000000 | __NR_keyctl, 0), ENOSYS);
	assert_int_equal(judge_number(SCMP_ARCH_X86_64, 400, 0), ENOSYS);
	assert_int_equal(judge_number(SCMP_ARCH_X86, 463, 0), ENOSYS);
}

static void a_capability_opens_its_calls(void **state)
{
	static const struct {
		uint64_t capabilities;
		const char *names;
	} cases[] = {
		{CAP(SYS_ADMIN),
		 "mount umount umount2 unshare setns fsopen fsconfig fsmount fspick "
		 "open_tree move_mount mount_setattr fanotify_init sethostname "
		 "setdomainname quotactl quotactl_fd"},
		{CAP(SYS_ADMIN) | CAP(BPF), "bpf"},
		{CAP(SYS_ADMIN) | CAP(PERFMON), "perf_event_open"},
		{CAP(SYS_ADMIN) | CAP(SYSLOG), "syslog"},
		{CAP(DAC_READ_SEARCH), "open_by_handle_at"},
		{CAP(SYS_BOOT), "reboot"},
		{CAP(SYS_CHROOT), "chroot"},
		{CAP(SYS_MODULE), "init_module finit_module delete_module"},
		{CAP(SYS_NICE), "mbind get_mempolicy set_mempolicy"},
		{CAP(SYS_PACCT), "acct"},
		{CAP(SYS_PTRACE), "kcmp pidfd_getfd process_madvise"},
		{CAP(SYS_RAWIO), "iopl ioperm"},
		{CAP(SYS_TIME), "settimeofday stime clock_settime clock_settime64"},
		{CAP(SYS_TTY_CONFIG), "vhangup"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		program = call_filter_build(~cases[i].capabilities, buffer);
		assert_verdict(cases[i].names, 0, EPERM);
		for (uint64_t left = cases[i].capabilities; left; left &= left - 1) {
			program = call_filter_build(left & -left, buffer);
			assert_verdict(cases[i].names, 0, ALLOWED);
		}
	}
	/* Under the sanitizers, this shows that every combination fits. */
	uint64_t all = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		all |= cases[i].capabilities;
	for (uint64_t some = all; some; some = (some - 1) & all)
		assert_true(call_filter_build(some, buffer).len < CALL_FILTER_MAX_LENGTH);
}

static void arguments_decide_for_clone_sockets_and_personas(void **state)
{
	(void)state;
	program = call_filter_build(ALCOVE_DEFAULT_CAPABILITIES, buffer);
	assert_verdict("clone", CLONE_VM | CLONE_THREAD | SIGCHLD, ALLOWED);
	assert_verdict("clone", CLONE_NEWUSER | SIGCHLD, EPERM);
	assert_verdict("clone3", 0, ENOSYS);
	assert_verdict("socket", AF_INET6, ALLOWED);
	assert_verdict("socket", AF_ALG, EPERM);
	assert_verdict("socket", 1ULL << 32 | AF_VSOCK, EPERM);
	assert_int_equal(judge_number(SCMP_ARCH_X86, 359, AF_VSOCK), EPERM);
	assert_verdict("personality", UINT32_MAX, ALLOWED);
	assert_verdict("personality", 0x40000, EPERM);
	program = call_filter_build(CAP(SYS_ADMIN), buffer);
	assert_verdict("clone clone3", CLONE_NEWUSER, ALLOWED);
}

static int compile(const char *text, uint64_t capabilities)
{
	__attribute__((cleanup(spec_free))) struct spec spec = {0};
	scoped_json cJSON *profile = json_of(text);

	if (docker_profile_add(profile, capabilities, &spec, &error))
		return -1;

	const char *digits = strchr(spec_find(&spec, ALCOVE_SPEC_SECCOMP), ' ') + 1;

	program = (struct sock_fprog){strlen(digits) / 2 / sizeof(*buffer), buffer};
	hex_decode(digits, buffer, strlen(digits) / 2);
	return 0;
}

#define RULE(members) "{'action':'SCMP_ACT_ALLOW'," members "}"

static void a_profiles_rules_depend_on_the_container(void **state)
{
	/* clang-format off */
	static const char profile[] =
		"{'defaultAction':'SCMP_ACT_ERRNO','archMap':["
		"{'architecture':'SCMP_ARCH_X86_64','subArchitectures':['SCMP_ARCH_X86']},"
		"{'architecture':'SCMP_ARCH_RISCV64','subArchitectures':null}],'syscalls':["
		RULE("'name':'read','args':null,'comment':'','includes':{}") ","
		RULE("'names':['write','of_the_future'],'includes':{'minKernel':'6.2'}") ","
		RULE("'names':['open'],'includes':{'minKernel':'6.100'}") ","
		RULE("'names':['close'],'includes':{'arches':['arm']}") ","
		RULE("'names':['dup'],'excludes':{'arches':['s390','amd64']}") ","
		RULE("'names':['mount'],'includes':{'caps':['CAP_SYS_ADMIN','CAP_KILL']}") ","
		RULE("'names':['pipe'],'excludes':{'caps':['CAP_SYS_ADMIN','CAP_BPF']}") "]}";
	/* clang-format on */

	(void)state;
	assert_int_equal(compile(profile, CAP(KILL)), 0);
	assert_verdict("read write pipe", 0, ALLOWED);
	assert_verdict("open close dup mount", 0, EPERM);
	assert_int_equal(compile(profile, CAP(KILL) | CAP(SYS_ADMIN)), 0);
	assert_verdict("mount", 0, ALLOWED);
	assert_verdict("pipe", 0, EPERM);
}

#define REFUSING(members)                                                                          \
	"{'defaultAction':'SCMP_ACT_ALLOW','syscalls':[{'action':'SCMP_ACT_ERRNO'" members "}]}"

static void a_slip_in_a_profile_is_named(void **state)
{
	static const char *const cases[][2] = {
		{"{}", "'defaultAction' is missing"},
		{"{'defaultAction':'allow'}", "'allow' is not supported"},
		{"{'defaultAction':'SCMP_ACT_ALLOW','syscall':[]}", "did you mean 'syscalls'?"},
		{REFUSING(""), "either 'name' or 'names'"},
		{REFUSING(",'names':'mkdir'"), "names: must be an array"},
		{REFUSING(",'names':['Mkdir ']"), "'Mkdir ' is not a name like mkdir"},
		{REFUSING(",'names':['mkdri']"), "'mkdri' is not a known system call"},
		{REFUSING(",'name':'bpf','includes':{'caps':['CAP_ADMIN']}"), "CAP_ADMIN"},
		{REFUSING(",'name':'bpf','args':[{'index':6,'value':0,'op':''}]"), "from 0 to 5"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(compile(cases[i][0], 0), &error, cases[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ordinary_calls_and_sandboxes_are_allowed),
		cmocka_unit_test(some_calls_are_refused_whatever_the_capabilities),
		cmocka_unit_test(a_capability_opens_its_calls),
		cmocka_unit_test(arguments_decide_for_clone_sockets_and_personas),
		cmocka_unit_test(a_profiles_rules_depend_on_the_container),
		cmocka_unit_test(a_slip_in_a_profile_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
