#include "init/rootfs.h"

#include <alcove/network.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "init/identity.h"
#include "init/mounts.h"
#include "init/noticeboard.h"
#include "init/storage.h"
#include "init/system.h"
#include "init/volumes.h"
#include "lib/array.h"
#include "lib/memory.h"
#include "lib/scope.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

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

static const char standard_hosts[] = "127.0.0.1\tlocalhost\n"
				     "::1\tlocalhost ip6-localhost ip6-loopback\n"
				     "ff02::1\tip6-allnodes\n"
				     "ff02::2\tip6-allrouters\n";

/* The initramfs cannot be pivoted away. Once it is covered, not even a chroot leads back to it. */
static int enter_root(struct error *error)
{
	if (chdir(STORAGE_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return error_from_errno(error, "cannot enter the container's root");
	return 0;
}

/* A privileged container has the kernel's own /dev, in which the nodes exist already. */
static int populate_dev(struct error *error)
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

static int mount_dev(const struct spec *spec, bool is_privileged, struct error *error)
{
	scoped_memory char *shm_options =
		memory_printf("mode=1777,size=%s", spec_find(spec, ALCOVE_SPEC_SHM_BYTES) ?: "64m");
	int result = is_privileged
			     ? mounts_add("devtmpfs", "/dev", MS_NOSUID, NULL, error)
			     : mounts_add("tmpfs", "/dev", MS_NOSUID, "mode=755,size=64m", error);

	if (result < 0 || populate_dev(error) < 0 ||
	    mounts_add("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,gid=5",
		       error) < 0 ||
	    mounts_add("mqueue", "/dev/mqueue", INERT, NULL, error) < 0)
		return -1;
	return mounts_add_from("shm", "tmpfs", "/dev/shm", INERT, shm_options, error);
}

static int for_each(const struct spec *spec, enum alcove_spec_tag tag,
		    int (*apply)(const char *, struct error *), struct error *error)
{
	size_t position = 0;

	for (const char *value; (value = spec_next_of(spec, &position, tag));)
		if (apply(value, error) < 0)
			return -1;
	return 0;
}

static int make_read_only(const char *path, unsigned long flags, struct error *error)
{
	if (mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL) < 0)
		return error_from_errno(error, "cannot make %s read-only", path);
	return 0;
}

static int mount_kernel_views(const struct spec *spec, bool is_privileged, struct error *error)
{
	unsigned long flags = is_privileged ? INERT : INERT | MS_RDONLY;

	if (mounts_add("proc", "/proc", INERT, NULL, error) < 0 ||
	    for_each(spec, ALCOVE_SPEC_SYSCTL, system_set_sysctl, error) < 0 ||
	    mounts_add("sysfs", "/sys", flags, NULL, error) < 0 ||
	    mounts_add("cgroup2", "/sys/fs/cgroup", flags, NULL, error) < 0)
		return -1;
	if (is_privileged)
		return 0;
	if (mounts_add_from("/proc/sys", NULL, "/proc/sys", MS_BIND, NULL, error) < 0)
		return -1;
	return make_read_only("/proc/sys", INERT, error);
}

/* Replaces the file, since the image's may be a link to nowhere. */
static int write_file(const char *path, const char *text, struct error *error)
{
	unlink(path);
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		return error_from_errno(error, "cannot write %s", path);
	return 0;
}

static int set_names(const struct spec *spec, struct error *error)
{
	const char *name = spec_find(spec, ALCOVE_SPEC_HOSTNAME) ?: "localhost";
	scoped_memory char *line = memory_printf("%s\n", name);
	scoped_memory char *hosts = memory_printf("%s", standard_hosts);
	size_t position = 0;

	for (const char *host; (host = spec_next_of(spec, &position, ALCOVE_SPEC_HOST));) {
		scoped_memory char *before = hosts;

		hosts = memory_printf("%s%s\n", before, host);
	}
	scoped_memory char *all_hosts = memory_printf("%s127.0.1.1\t%s", hosts, line);

	if (sethostname(name, strlen(name)) < 0)
		return error_from_errno(error, "cannot set the host name %s", name);
	if (mounts_make_folder("/etc", error) < 0 || write_file("/etc/hostname", line, error) < 0 ||
	    write_file("/etc/hosts", all_hosts, error) < 0 ||
	    write_file("/etc/resolv.conf", "nameserver " ALCOVE_NET_GATEWAY_TEXT "\n", error) < 0)
		/* A zone that has filled its disk must still start, so that it can be cleaned up.
		 */
		return error->code == ENOSPC ? 0 : -1;
	return 0;
}

static int furnish(const struct spec *spec, struct error *error)
{
	bool is_privileged = spec_find(spec, ALCOVE_SPEC_PRIVILEGED);

	if (set_names(spec, error) < 0 || mount_kernel_views(spec, is_privileged, error) < 0 ||
	    mount_dev(spec, is_privileged, error) < 0 || volumes_attach(spec, error) < 0)
		return -1;
	/* After the user's mounts, one of which may be /run. */
	if ((identity_is_present() || spec_find(spec, ALCOVE_SPEC_TRUST)) &&
	    noticeboard_attach(error) < 0)
		return -1;
	return mounts_make_folder(spec_find(spec, ALCOVE_SPEC_CWD) ?: "/", error);
}

int rootfs_build(const struct spec *spec, struct error *error)
{
	volumes_keep_in_reach(spec);
	if (enter_root(error) < 0)
		return -1;
	/* An idle container is there to show its disk as it is. */
	if ((spec_find(spec, ALCOVE_SPEC_IDLE) ? volumes_attach : furnish)(spec, error) < 0)
		return -1;
	return spec_find(spec, ALCOVE_SPEC_READ_ONLY) ? make_read_only("/", 0, error) : 0;
}
