#include "init/container/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/container/call_filter.h"

struct capability_sets {
	uint64_t bounding, effective, permitted, inheritable, ambient;
};

static int set_limit(const char *text, struct error *error)
{
	struct rlimit limit;
	char *rest;
	int resource = (int)strtol(text, &rest, 10);

	limit.rlim_cur = strtoull(rest, &rest, 10);
	limit.rlim_max = strtoull(rest, &rest, 10);
	if (setrlimit(resource, &limit) < 0)
		return error_from_errno(error, "cannot apply --ulimit (resource, soft, hard: %s)",
					text);
	return 0;
}

static struct capability_sets wanted_capabilities(const struct spec *container,
						  const struct spec *own, uid_t uid)
{
	char *listed = (char *)spec_find_inherited(own, container, ALCOVE_SPEC_CAPABILITY_SETS);
	struct capability_sets sets = {.bounding = listed ? strtoull(listed, &listed, 10)
							  : ALCOVE_DEFAULT_CAPABILITIES};

	if (!listed || !*listed) {
		sets.effective = sets.permitted = uid ? 0 : sets.bounding;
		return sets;
	}
	sets.effective = strtoull(listed, &listed, 10);
	sets.permitted = strtoull(listed, &listed, 10);
	sets.inheritable = strtoull(listed, &listed, 10);
	sets.ambient = strtoull(listed, &listed, 10);
	return sets;
}

static int bound_capabilities(uint64_t kept)
{
	/* EINVAL is a capability that this kernel does not have. */
	for (int capability = 0; capability < 64; capability++)
		if (!(kept >> capability & 1) && prctl(PR_CAPBSET_DROP, capability) < 0)
			return errno == EINVAL ? 0 : -1;
	return 0;
}

static int set_capabilities(const struct capability_sets *sets)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct halves[2];
	/* Engines list others too, which the kernel would refuse and runc passes over. */
	uint64_t ambient = sets->ambient & sets->permitted & sets->inheritable;

	for (int i = 0; i < 2; i++)
		halves[i] = (struct __user_cap_data_struct){
			.effective = (uint32_t)(sets->effective >> 32 * i),
			.permitted = (uint32_t)(sets->permitted >> 32 * i),
			.inheritable = (uint32_t)(sets->inheritable >> 32 * i)};
	if (syscall(SYS_capset, &header, halves) < 0)
		return -1;
	for (int capability = 0; ambient; capability++, ambient >>= 1)
		if ((ambient & 1) &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
			return -1;
	return 0;
}

static int set_groups(const char *listed, const struct user *user)
{
	if (!listed)
		return setgroups(user->group_count, user->groups);

	scoped_memory gid_t *groups = memory_zeroed((strlen(listed) + 1) * sizeof(gid_t));
	size_t count = 0;

	for (char *rest = (char *)listed; *rest; rest += strspn(rest, " "))
		groups[count++] = (gid_t)strtoul(rest, &rest, 10);
	return setgroups(count, groups);
}

static int load_program(unsigned long flags, const struct sock_fprog *program, struct error *error)
{
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program) < 0)
		return error_from_errno(error, "cannot load the seccomp filter");
	return 0;
}

static int load_default_filter(const struct spec *container, uint64_t capabilities,
			       struct error *error)
{
	struct sock_filter buffer[CALL_FILTER_MAX_LENGTH];

	if (spec_find(container, ALCOVE_SPEC_UNCONFINED) ||
	    spec_find(container, ALCOVE_SPEC_SECCOMP) ||
	    spec_find(container, ALCOVE_SPEC_PRIVILEGED) || spec_find(container, ALCOVE_SPEC_ROOT))
		return 0;

	struct sock_fprog program = call_filter_build(capabilities, buffer);

	return load_program(0, &program, error);
}

static int load_filter(const struct spec *container, struct error *error)
{
	char *digits = (char *)spec_find(container, ALCOVE_SPEC_SECCOMP);

	if (!digits)
		return 0;

	unsigned long flags = strtoul(digits, &digits, 10);
	size_t length = strlen(++digits) / 2;
	/* Never freed: that could take a system call which the filter forbids. */
	struct sock_fprog program = {length / sizeof(struct sock_filter), memory_zeroed(length)};

	hex_decode(digits, program.filter, length);
	return load_program(flags, &program, error);
}

static bool forgoes_new_privileges(const struct spec *container, const struct spec *own)
{
	return *(spec_find_inherited(own, container, ALCOVE_SPEC_NO_NEW_PRIVILEGES) ?: "0") == '1';
}

int privileges_drop(const struct spec *container, const struct spec *own, const struct user *user,
		    struct error *error)
{
	struct capability_sets sets = wanted_capabilities(container, own, user->uid);

	if (spec_apply_each(container, ALCOVE_SPEC_RLIMIT, set_limit, error) < 0 ||
	    (own != container && spec_apply_each(own, ALCOVE_SPEC_RLIMIT, set_limit, error) < 0))
		return -1;
	if (load_default_filter(container, sets.bounding, error) < 0 ||
	    (!forgoes_new_privileges(container, own) && load_filter(container, error) < 0))
		return -1;
	if (bound_capabilities(sets.bounding) < 0 || prctl(PR_SET_KEEPCAPS, 1) < 0 ||
	    set_groups(spec_find_inherited(own, container, ALCOVE_SPEC_GROUPS), user) < 0 ||
	    setgid(user->gid) < 0 || setuid(user->uid) < 0 || set_capabilities(&sets) < 0)
		return error_from_errno(error, "cannot become user %u", user->uid);
	return 0;
}

int privileges_seal(const struct spec *container, const struct spec *own, struct error *error)
{
	if (!forgoes_new_privileges(container, own))
		return 0;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_from_errno(error, "cannot forgo new privileges");
	return load_filter(container, error);
}
