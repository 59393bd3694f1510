#include "policy/names.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/units.h"

#define CAPABILITY(name) [CAP_##name] = #name
#define RLIMIT(name) [RLIMIT_##name] = #name

static const char *const capabilities[] = {
	CAPABILITY(CHOWN),
	CAPABILITY(DAC_OVERRIDE),
	CAPABILITY(DAC_READ_SEARCH),
	CAPABILITY(FOWNER),
	CAPABILITY(FSETID),
	CAPABILITY(KILL),
	CAPABILITY(SETGID),
	CAPABILITY(SETUID),
	CAPABILITY(SETPCAP),
	CAPABILITY(LINUX_IMMUTABLE),
	CAPABILITY(NET_BIND_SERVICE),
	CAPABILITY(NET_BROADCAST),
	CAPABILITY(NET_ADMIN),
	CAPABILITY(NET_RAW),
	CAPABILITY(IPC_LOCK),
	CAPABILITY(IPC_OWNER),
	CAPABILITY(SYS_MODULE),
	CAPABILITY(SYS_RAWIO),
	CAPABILITY(SYS_CHROOT),
	CAPABILITY(SYS_PTRACE),
	CAPABILITY(SYS_PACCT),
	CAPABILITY(SYS_ADMIN),
	CAPABILITY(SYS_BOOT),
	CAPABILITY(SYS_NICE),
	CAPABILITY(SYS_RESOURCE),
	CAPABILITY(SYS_TIME),
	CAPABILITY(SYS_TTY_CONFIG),
	CAPABILITY(MKNOD),
	CAPABILITY(LEASE),
	CAPABILITY(AUDIT_WRITE),
	CAPABILITY(AUDIT_CONTROL),
	CAPABILITY(SETFCAP),
	CAPABILITY(MAC_OVERRIDE),
	CAPABILITY(MAC_ADMIN),
	CAPABILITY(SYSLOG),
	CAPABILITY(WAKE_ALARM),
	CAPABILITY(BLOCK_SUSPEND),
	CAPABILITY(AUDIT_READ),
	CAPABILITY(PERFMON),
	CAPABILITY(BPF),
	CAPABILITY(CHECKPOINT_RESTORE),
};

static const char *const rlimits[] = {
	RLIMIT(CPU),	  RLIMIT(FSIZE), RLIMIT(DATA),	 RLIMIT(STACK),
	RLIMIT(CORE),	  RLIMIT(RSS),	 RLIMIT(NPROC),	 RLIMIT(NOFILE),
	RLIMIT(MEMLOCK),  RLIMIT(AS),	 RLIMIT(LOCKS),	 RLIMIT(SIGPENDING),
	RLIMIT(MSGQUEUE), RLIMIT(NICE),	 RLIMIT(RTPRIO), RLIMIT(RTTIME),
};

static const char *without_prefix(const char *name, const char *prefix)
{
	return strncasecmp(name, prefix, strlen(prefix)) != 0 ? name : name + strlen(prefix);
}

static int find(const char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(names[i], name))
			return (int)i;
	return -1;
}

/* Reads "BASE", or "BASE+N" where the sign is '+'. Returns N, or -1. */
static int64_t offset_from(const char *name, const char *base, char sign)
{
	const char *rest = without_prefix(name, base);
	struct error ignored;
	int64_t offset = 0;

	if (rest == name ||
	    (*rest && (*rest != sign || units_parse_integer(rest + 1, &offset, &ignored))))
		return -1;
	return offset;
}

static int64_t signal_number(const char *name)
{
	int64_t above = offset_from(name, "RTMIN", '+');
	int64_t below = offset_from(name, "RTMAX", '-');

	if (above >= 0)
		return SIGRTMIN + above;
	if (below >= 0)
		return SIGRTMAX - below;
	for (int number = 1; number < SIGRTMIN; number++)
		if (sigabbrev_np(number) && !strcasecmp(sigabbrev_np(number), name))
			return number;
	return strcasecmp(name, "IO") != 0 ? 0 : SIGIO;
}

int names_signal(const char *name, struct error *error)
{
	int64_t number;

	if (units_parse_integer(name, &number, error))
		number = signal_number(without_prefix(name, "SIG"));
	if (number < 1 || number > SIGRTMAX)
		return error_set(error, EINVAL, "'%.64s' is not a signal like TERM or 15", name);
	return (int)number;
}

int names_rlimit(const char *name, struct error *error)
{
	int resource = find(rlimits, ARRAY_LENGTH(rlimits), name);

	if (resource < 0)
		return error_set(error, EINVAL, "'%.64s' is not a limit like nofile or core", name);
	return resource;
}

uint64_t names_capability(const char *name, struct error *error)
{
	int number = find(capabilities, ARRAY_LENGTH(capabilities), without_prefix(name, "CAP_"));

	if (!strcasecmp(name, "ALL"))
		return (1ULL << ARRAY_LENGTH(capabilities)) - 1;
	if (number >= 0)
		return 1ULL << number;
	error_set(error, EINVAL, "'%.64s' is not a capability like NET_ADMIN, or ALL", name);
	return 0;
}
