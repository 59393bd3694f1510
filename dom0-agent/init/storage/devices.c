#include "init/storage/devices.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/array.h"

static const struct {
	const char *path;
	unsigned int major;
	unsigned int minor;
} devices[] = {
	{"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
	{"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const struct {
	const char *path;
	const char *target;
} device_links[] = {
	{"/dev/fd", "/proc/self/fd"},	    {"/dev/stdin", "/proc/self/fd/0"},
	{"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
	{"/dev/ptmx", "pts/ptmx"},
};

/* A privileged container has the kernel's own /dev, in which the nodes exist already. */
int devices_populate(struct error *error)
{
	for (size_t i = 0; i < ARRAY_LENGTH(devices); i++)
		if (mknod(devices[i].path, S_IFCHR | DEFFILEMODE,
			  makedev(devices[i].major, devices[i].minor)) < 0 &&
		    errno != EEXIST)
			return error_from_errno(error, "cannot make %s", devices[i].path);
	for (size_t i = 0; i < ARRAY_LENGTH(device_links); i++)
		if (symlink(device_links[i].target, device_links[i].path) < 0 && errno != EEXIST)
			return error_from_errno(error, "cannot make %s", device_links[i].path);
	return 0;
}
