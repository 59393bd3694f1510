#include "init/privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int set_limits(const struct spec *container, struct error *error)
{
	size_t position = 0;

	for (const char *text; (text = spec_next_of(container, &position, ALCOVE_SPEC_RLIMIT));) {
		struct rlimit limit;
		char *rest;
		int resource = (int)strtol(text, &rest, 10);

		limit.rlim_cur = strtoull(rest, &rest, 10);
		limit.rlim_max = strtoull(rest, &rest, 10);
		if (setrlimit(resource, &limit) < 0)
			return error_from_errno(
				error, "cannot apply --ulimit (resource, soft, hard: %s)", text);
	}
	return 0;
}

static uint64_t wanted_capabilities(const struct spec *container)
{
	const char *mask = spec_find(container, ALCOVE_SPEC_CAPABILITIES);

	if (spec_find(container, ALCOVE_SPEC_PRIVILEGED))
		return UINT64_MAX;
	return mask ? strtoull(mask, NULL, 10) : ALCOVE_DEFAULT_CAPABILITIES;
}

static int bound_capabilities(uint64_t kept)
{
	/* EINVAL is a capability that this kernel does not have. */
	for (int capability = 0; capability < 64; capability++)
		if (!(kept >> capability & 1) && prctl(PR_CAPBSET_DROP, capability) < 0)
			return errno == EINVAL ? 0 : -1;
	return 0;
}

static int set_capabilities(uint64_t mask)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct halves[] = {
		{.effective = (uint32_t)mask, .permitted = (uint32_t)mask},
		{.effective = mask >> 32, .permitted = mask >> 32},
	};

	return (int)syscall(SYS_capset, &header, halves);
}

int privileges_drop(const struct spec *container, const struct user *user, struct error *error)
{
	uint64_t capabilities = wanted_capabilities(container);

	if (set_limits(container, error) < 0)
		return -1;
	if (bound_capabilities(capabilities) < 0 ||
	    setgroups(user->group_count, user->groups) < 0 || setgid(user->gid) < 0 ||
	    setuid(user->uid) < 0 || set_capabilities(user->uid ? 0 : capabilities) < 0)
		return error_from_errno(error, "cannot become user %u", user->uid);
	return 0;
}
