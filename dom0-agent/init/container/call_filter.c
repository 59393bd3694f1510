#include "init/container/call_filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "base/array.h"

/* The calls of Linux 6.12. One that a later kernel adds is missing until it is judged here. */
#define CALL_COUNT 463
#define X86_64_GAP_START 336
#define X86_64_GAP_END 424

#define NONE (-1)
#define CAP(name) (1ULL << CAP_##name)
#define NEW_NAMESPACES                                                                             \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |             \
	 CLONE_NEWPID | CLONE_NEWNET)

enum abi {
	ABI_X86_64,
	ABI_I386,
	ABI_COUNT,
};

enum verdict {
	ALLOWED,
	REFUSED,
	MISSING,
	CHECK_FAMILY,
	CHECK_PERSONA,
	CHECK_NAMESPACES,
	VERDICT_COUNT,
};

/* Every other call is allowed. No header has the numbers of both ABIs. */
static const struct {
	int16_t numbers[ABI_COUNT];
	enum verdict verdict;
	uint64_t allowed_by; /* any of these capabilities */
} rules[] = {
	/* Their arguments decide. Those of clone3 cannot be read, so programs must use clone. */
	{{56, 120}, CHECK_NAMESPACES, CAP(SYS_ADMIN)}, /* clone */
	{{435, 435}, MISSING, CAP(SYS_ADMIN)},	       /* clone3 */
	{{135, 136}, CHECK_PERSONA, 0},		       /* personality */
	{{41, 359}, CHECK_FAMILY, 0},		       /* socket */

	/* For those who have the capability. */
	{{304, 342}, REFUSED, CAP(DAC_READ_SEARCH)},	      /* open_by_handle_at */
	{{300, 338}, REFUSED, CAP(SYS_ADMIN)},		      /* fanotify_init */
	{{431, 431}, REFUSED, CAP(SYS_ADMIN)},		      /* fsconfig */
	{{432, 432}, REFUSED, CAP(SYS_ADMIN)},		      /* fsmount */
	{{430, 430}, REFUSED, CAP(SYS_ADMIN)},		      /* fsopen */
	{{433, 433}, REFUSED, CAP(SYS_ADMIN)},		      /* fspick */
	{{212, 253}, REFUSED, CAP(SYS_ADMIN)},		      /* lookup_dcookie */
	{{459, 459}, REFUSED, CAP(SYS_ADMIN)},		      /* lsm_get_self_attr */
	{{461, 461}, REFUSED, CAP(SYS_ADMIN)},		      /* lsm_list_modules */
	{{460, 460}, REFUSED, CAP(SYS_ADMIN)},		      /* lsm_set_self_attr */
	{{165, 21}, REFUSED, CAP(SYS_ADMIN)},		      /* mount */
	{{442, 442}, REFUSED, CAP(SYS_ADMIN)},		      /* mount_setattr */
	{{429, 429}, REFUSED, CAP(SYS_ADMIN)},		      /* move_mount */
	{{428, 428}, REFUSED, CAP(SYS_ADMIN)},		      /* open_tree */
	{{179, 131}, REFUSED, CAP(SYS_ADMIN)},		      /* quotactl */
	{{443, 443}, REFUSED, CAP(SYS_ADMIN)},		      /* quotactl_fd */
	{{171, 121}, REFUSED, CAP(SYS_ADMIN)},		      /* setdomainname */
	{{170, 74}, REFUSED, CAP(SYS_ADMIN)},		      /* sethostname */
	{{308, 346}, REFUSED, CAP(SYS_ADMIN)},		      /* setns */
	{{NONE, 22}, REFUSED, CAP(SYS_ADMIN)},		      /* umount */
	{{166, 52}, REFUSED, CAP(SYS_ADMIN)},		      /* umount2 */
	{{272, 310}, REFUSED, CAP(SYS_ADMIN)},		      /* unshare */
	{{321, 357}, REFUSED, CAP(SYS_ADMIN) | CAP(BPF)},     /* bpf */
	{{298, 336}, REFUSED, CAP(SYS_ADMIN) | CAP(PERFMON)}, /* perf_event_open */
	{{103, 103}, REFUSED, CAP(SYS_ADMIN) | CAP(SYSLOG)},  /* syslog */
	{{169, 88}, REFUSED, CAP(SYS_BOOT)},		      /* reboot */
	{{161, 61}, REFUSED, CAP(SYS_CHROOT)},		      /* chroot */
	{{176, 129}, REFUSED, CAP(SYS_MODULE)},		      /* delete_module */
	{{313, 350}, REFUSED, CAP(SYS_MODULE)},		      /* finit_module */
	{{175, 128}, REFUSED, CAP(SYS_MODULE)},		      /* init_module */
	{{239, 275}, REFUSED, CAP(SYS_NICE)},		      /* get_mempolicy */
	{{237, 274}, REFUSED, CAP(SYS_NICE)},		      /* mbind */
	{{238, 276}, REFUSED, CAP(SYS_NICE)},		      /* set_mempolicy */
	{{450, 450}, REFUSED, CAP(SYS_NICE)},		      /* set_mempolicy_home_node */
	{{163, 51}, REFUSED, CAP(SYS_PACCT)},		      /* acct */
	{{312, 349}, REFUSED, CAP(SYS_PTRACE)},		      /* kcmp */
	{{438, 438}, REFUSED, CAP(SYS_PTRACE)},		      /* pidfd_getfd */
	{{440, 440}, REFUSED, CAP(SYS_PTRACE)},		      /* process_madvise */
	{{173, 101}, REFUSED, CAP(SYS_RAWIO)},		      /* ioperm */
	{{172, 110}, REFUSED, CAP(SYS_RAWIO)},		      /* iopl */
	{{227, 264}, REFUSED, CAP(SYS_TIME)},		      /* clock_settime */
	{{NONE, 404}, REFUSED, CAP(SYS_TIME)},		      /* clock_settime64 */
	{{164, 79}, REFUSED, CAP(SYS_TIME)},		      /* settimeofday */
	{{NONE, 25}, REFUSED, CAP(SYS_TIME)},		      /* stime */
	{{153, 111}, REFUSED, CAP(SYS_TTY_CONFIG)},	      /* vhangup */

	/* For nobody: rich in attack surface, or obsolete. */
	{{156, 149}, REFUSED, 0},  /* _sysctl */
	{{248, 286}, REFUSED, 0},  /* add_key */
	{{183, 137}, REFUSED, 0},  /* afs_syscall */
	{{NONE, 134}, REFUSED, 0}, /* bdflush */
	{{NONE, 17}, REFUSED, 0},  /* break */
	{{174, 127}, REFUSED, 0},  /* create_module */
	{{NONE, 35}, REFUSED, 0},  /* ftime */
	{{177, 130}, REFUSED, 0},  /* get_kernel_syms */
	{{181, 188}, REFUSED, 0},  /* getpmsg */
	{{NONE, 32}, REFUSED, 0},  /* gtty */
	{{NONE, 112}, REFUSED, 0}, /* idle */
	{{426, 426}, REFUSED, 0},  /* io_uring_enter */
	{{427, 427}, REFUSED, 0},  /* io_uring_register */
	{{425, 425}, REFUSED, 0},  /* io_uring_setup */
	{{320, NONE}, REFUSED, 0}, /* kexec_file_load */
	{{246, 283}, REFUSED, 0},  /* kexec_load */
	{{250, 288}, REFUSED, 0},  /* keyctl */
	{{NONE, 53}, REFUSED, 0},  /* lock */
	{{256, 294}, REFUSED, 0},  /* migrate_pages */
	{{279, 317}, REFUSED, 0},  /* move_pages */
	{{NONE, 56}, REFUSED, 0},  /* mpx */
	{{180, 169}, REFUSED, 0},  /* nfsservctl */
	{{NONE, 34}, REFUSED, 0},  /* nice */
	{{NONE, 28}, REFUSED, 0},  /* oldfstat */
	{{NONE, 84}, REFUSED, 0},  /* oldlstat */
	{{NONE, 59}, REFUSED, 0},  /* oldolduname */
	{{NONE, 18}, REFUSED, 0},  /* oldstat */
	{{NONE, 109}, REFUSED, 0}, /* olduname */
	{{155, 217}, REFUSED, 0},  /* pivot_root */
	{{NONE, 44}, REFUSED, 0},  /* prof */
	{{NONE, 98}, REFUSED, 0},  /* profil */
	{{182, 189}, REFUSED, 0},  /* putpmsg */
	{{178, 167}, REFUSED, 0},  /* query_module */
	{{NONE, 89}, REFUSED, 0},  /* readdir */
	{{249, 287}, REFUSED, 0},  /* request_key */
	{{185, NONE}, REFUSED, 0}, /* security */
	{{NONE, 68}, REFUSED, 0},  /* sgetmask */
	{{NONE, 67}, REFUSED, 0},  /* sigaction */
	{{NONE, 48}, REFUSED, 0},  /* signal */
	{{NONE, 73}, REFUSED, 0},  /* sigpending */
	{{NONE, 72}, REFUSED, 0},  /* sigsuspend */
	{{NONE, 69}, REFUSED, 0},  /* ssetmask */
	{{NONE, 31}, REFUSED, 0},  /* stty */
	{{168, 115}, REFUSED, 0},  /* swapoff */
	{{167, 87}, REFUSED, 0},   /* swapon */
	{{139, 135}, REFUSED, 0},  /* sysfs */
	{{184, NONE}, REFUSED, 0}, /* tuxcall */
	{{NONE, 58}, REFUSED, 0},  /* ulimit */
	{{134, 86}, REFUSED, 0},   /* uselib */
	{{323, 374}, REFUSED, 0},  /* userfaultfd */
	{{136, 62}, REFUSED, 0},   /* ustat */
	{{NONE, 166}, REFUSED, 0}, /* vm86 */
	{{NONE, 113}, REFUSED, 0}, /* vm86old */
	{{236, 273}, REFUSED, 0},  /* vserver */
};

/* Jumps go only forwards, so the program is written from its end. Places are indexes. */
struct writer {
	struct sock_filter *buffer;
	int first;
	int places[VERDICT_COUNT];
};

struct run {
	uint16_t first_number;
	uint8_t verdict;
};

static int prepend(struct writer *writer, uint16_t code, uint32_t operand)
{
	writer->buffer[--writer->first] = (struct sock_filter)BPF_STMT(code, operand);
	return writer->first;
}

static int prepend_load(struct writer *writer, uint32_t offset)
{
	return prepend(writer, BPF_LD | BPF_W | BPF_ABS, offset);
}

static int prepend_test(struct writer *writer, uint16_t test, uint32_t operand, int if_so,
			int otherwise)
{
	int place = prepend(writer, BPF_JMP | test | BPF_K, operand);

	writer->buffer[place].jt = (uint8_t)(if_so - place - 1);
	writer->buffer[place].jf = (uint8_t)(otherwise - place - 1);
	return place;
}

/* Each check reads the low half of the first argument, which is all that the kernel reads. */
static void prepend_verdicts(struct writer *writer)
{
	static const uint32_t personas[] = {PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32,
					    UINT32_MAX};
	const uint32_t argument = offsetof(struct seccomp_data, args);
	int *places = writer->places;
	int allowed = places[ALLOWED] = prepend(writer, BPF_RET, SECCOMP_RET_ALLOW);
	int refused = places[REFUSED] = prepend(writer, BPF_RET, SECCOMP_RET_ERRNO | EPERM);
	int next = refused;

	places[MISSING] = prepend(writer, BPF_RET, SECCOMP_RET_ERRNO | ENOSYS);
	for (size_t i = 0; i < ARRAY_LENGTH(personas); i++)
		next = prepend_test(writer, BPF_JEQ, personas[i], allowed, next);
	places[CHECK_PERSONA] = prepend_load(writer, argument);
	next = prepend_test(writer, BPF_JEQ, AF_ALG, refused, allowed);
	prepend_test(writer, BPF_JEQ, AF_VSOCK, refused, next);
	places[CHECK_FAMILY] = prepend_load(writer, argument);
	prepend_test(writer, BPF_JSET, NEW_NAMESPACES, refused, allowed);
	places[CHECK_NAMESPACES] = prepend_load(writer, argument);
}

/* NOLINTNEXTLINE(misc-no-recursion): it halves the runs. */
static int prepend_search(struct writer *writer, const struct run *runs, size_t count)
{
	if (count == 1)
		return writer->places[runs->verdict];
	size_t half = count / 2;
	int upper = prepend_search(writer, runs + half, count - half);
	int lower = prepend_search(writer, runs, half);

	return prepend_test(writer, BPF_JGE, runs[half].first_number, upper, lower);
}

static int prepend_abi(struct writer *writer, enum abi abi, uint64_t capabilities)
{
	/* The last stands for all higher numbers, those of x32 among them. */
	uint8_t verdicts[CALL_COUNT + 1] = {[CALL_COUNT] = MISSING};
	struct run runs[CALL_FILTER_MAX_LENGTH];
	size_t count = 0;

	if (abi == ABI_X86_64)
		memset(verdicts + X86_64_GAP_START, MISSING, X86_64_GAP_END - X86_64_GAP_START);
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		if (rules[i].numbers[abi] != NONE && !(rules[i].allowed_by & capabilities))
			verdicts[rules[i].numbers[abi]] = rules[i].verdict;
	for (uint16_t number = 0; number <= CALL_COUNT; number++)
		if (!number || verdicts[number] != verdicts[number - 1])
			runs[count++] = (struct run){number, verdicts[number]};
	prepend_search(writer, runs, count);
	return prepend_load(writer, offsetof(struct seccomp_data, nr));
}

struct sock_fprog call_filter_build(uint64_t capabilities,
				    struct sock_filter buffer[CALL_FILTER_MAX_LENGTH])
{
	struct writer writer = {.buffer = buffer, .first = CALL_FILTER_MAX_LENGTH};

	prepend_verdicts(&writer);
	int narrow = prepend_abi(&writer, ABI_I386, capabilities);
	int wide = prepend_abi(&writer, ABI_X86_64, capabilities);

	prepend_test(&writer, BPF_JEQ, AUDIT_ARCH_X86_64, wide, narrow);
	prepend_load(&writer, offsetof(struct seccomp_data, arch));
	return (struct sock_fprog){CALL_FILTER_MAX_LENGTH - writer.first, buffer + writer.first};
}
