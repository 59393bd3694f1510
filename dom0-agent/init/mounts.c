#include "init/mounts.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/array.h"
#include "lib/memory.h"
#include "lib/scope.h"

static const struct {
	const char *sets;
	const char *clears;
	unsigned long flag;
} flag_options[] = {
	{"ro", "rw", MS_RDONLY},
	{"noexec", "exec", MS_NOEXEC},
	{"nosuid", "suid", MS_NOSUID},
	{"nodev", "dev", MS_NODEV},
	{"noatime", "atime", MS_NOATIME},
	{"nodiratime", "diratime", MS_NODIRATIME},
	{"relatime", "norelatime", MS_RELATIME},
	{"strictatime", "nostrictatime", MS_STRICTATIME},
};

static bool is_made(const char *path)
{
	return mkdir(path, 0755) == 0 || errno == EEXIST;
}

int mounts_make_folder(const char *path, struct error *error)
{
	if (is_made(path))
		return 0;
	scoped_memory char *parent = memory_printf("%s", path);

	for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		(void)is_made(parent);
		*slash = '/';
	}
	return is_made(path) ? 0 : error_from_errno(error, "cannot make the directory %s", path);
}

int mounts_add_from(const char *source, const char *type, const char *target, unsigned long flags,
		    const char *options, struct error *error)
{
	if (mounts_make_folder(target, error) < 0)
		return -1;
	if (mount(source, target, type, flags, options) < 0)
		return error_from_errno(error, "cannot mount %s on %s", source, target);
	return 0;
}

int mounts_add(const char *type, const char *target, unsigned long flags, const char *options,
	       struct error *error)
{
	return mounts_add_from(type, type, target, flags, options, error);
}

static bool apply_flag_option(const char *option, unsigned long *flags)
{
	for (size_t i = 0; i < ARRAY_LENGTH(flag_options); i++) {
		if (!strcmp(option, flag_options[i].sets))
			*flags |= flag_options[i].flag;
		else if (!strcmp(option, flag_options[i].clears))
			*flags &= ~flag_options[i].flag;
		else
			continue;
		return true;
	}
	return false;
}

int mounts_add_tmpfs(const char *description, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", description);
	scoped_memory char *data = memory_zeroed(strlen(description) + 1);
	unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
	char *options = copy;
	const char *path = strsep(&options, ":");
	char *end = data;

	for (const char *option; (option = strsep(&options, ","));)
		if (!apply_flag_option(option, &flags))
			end = stpcpy(stpcpy(end, option), ",");
	if (mounts_add("tmpfs", path, flags, data, error) < 0)
		return error_wrap(error, "--tmpfs %s", description);
	return 0;
}
