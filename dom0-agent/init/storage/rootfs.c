#include "init/storage/rootfs.h"

#include <alcove/network.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/identity/identity.h"
#include "init/storage/devices.h"
#include "init/storage/mounting.h"
#include "init/storage/run_folder.h"
#include "init/storage/storage.h"
#include "init/storage/volumes.h"
#include "init/system.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const char standard_hosts[] = "127.0.0.1\tlocalhost\n"
				     "::1\tlocalhost ip6-localhost ip6-loopback\n"
				     "ff02::1\tip6-allnodes\n"
				     "ff02::2\tip6-allrouters\n";

static int mount_dev(const struct spec *spec, bool is_privileged, struct error *error)
{
	scoped_memory char *shm_options =
		memory_printf("mode=1777,size=%s", spec_find(spec, ALCOVE_SPEC_SHM_BYTES) ?: "64m");
	int result = is_privileged
			     ? mounting_add("devtmpfs", "/dev", MS_NOSUID, NULL, error)
			     : mounting_add("tmpfs", "/dev", MS_NOSUID, "mode=755,size=64m", error);

	if (result < 0 || devices_populate(error) < 0 ||
	    mounting_add("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC,
			 "ptmxmode=0666,mode=0620,gid=5", error) < 0 ||
	    mounting_add("mqueue", "/dev/mqueue", INERT, NULL, error) < 0)
		return -1;
	return mounting_add_from("shm", "tmpfs", "/dev/shm", INERT, shm_options, error);
}

static int mount_kernel_views(const struct spec *spec, bool is_privileged, struct error *error)
{
	unsigned long flags = is_privileged ? INERT : INERT | MS_RDONLY;

	if (mounting_add("proc", "/proc", INERT, NULL, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_SYSCTL, system_set_sysctl, error) < 0 ||
	    mounting_add("sysfs", "/sys", flags, NULL, error) < 0 ||
	    mounting_add("cgroup2", "/sys/fs/cgroup", flags, NULL, error) < 0)
		return -1;
	if (is_privileged)
		return 0;
	if (mounting_add_from("/proc/sys", NULL, "/proc/sys", MS_BIND, NULL, error) < 0)
		return -1;
	return mounting_make_read_only("/proc/sys", error);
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
	if (mounting_make_folder("/etc", error) < 0 ||
	    write_file("/etc/hostname", line, error) < 0 ||
	    write_file("/etc/hosts", all_hosts, error) < 0 ||
	    write_file("/etc/resolv.conf", "nameserver " ALCOVE_NET_GATEWAY_TEXT "\n", error) < 0)
		/* A zone that has filled its disk must still start, so that it can be cleaned up.
		 */
		return error->code == ENOSPC ? 0 : -1;
	return 0;
}

int rootfs_attach_run_folder(const struct spec *spec, struct error *error)
{
	bool has_files = identity_is_present() || spec_find(spec, ALCOVE_SPEC_TRUST);

	return has_files ? run_folder_attach(error) : 0;
}

static int furnish(const struct spec *spec, struct error *error)
{
	bool is_privileged = spec_find(spec, ALCOVE_SPEC_PRIVILEGED);

	if (set_names(spec, error) < 0 || mount_kernel_views(spec, is_privileged, error) < 0 ||
	    mount_dev(spec, is_privileged, error) < 0 || volumes_attach(spec, error) < 0)
		return -1;
	/* After the user's mounts, one of which may be /run. */
	if (rootfs_attach_run_folder(spec, error) < 0)
		return -1;
	return mounting_make_folder(spec_find(spec, ALCOVE_SPEC_CWD) ?: "/", error);
}

int rootfs_build(const struct spec *spec, struct error *error)
{
	volumes_keep_in_reach(spec);
	if (mounting_enter_root(STORAGE_ROOT, error) < 0)
		return -1;
	/* An idle container is there to show its disk as it is. */
	if ((spec_find(spec, ALCOVE_SPEC_IDLE) ? volumes_attach : furnish)(spec, error) < 0)
		return -1;
	return spec_find(spec, ALCOVE_SPEC_READ_ONLY) ? mounting_make_read_only("/", error) : 0;
}
