/* Gathers a VMM's descriptors, and starts it. */
#include <alcove/driver.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"
#include "protocol/vmm.h"
#include "protocol/vmm_start.h"
#include "protocol/zone_log.h"

#define DEFAULT_BOOT_TIMEOUT_MS 60000

/* Indexed by enum vmm_fd. Those that were made here are closed here, and the rest are lent. */
struct descriptors {
	int made[VMM_FD_COUNT], lent[VMM_FD_COUNT];
	int answer;
};

int vmm_spec_file(const struct spec *spec, struct error *error)
{
	if (spec->too_large)
		return error_set(error, E2BIG, "the command and its environment exceed %u MiB",
				 ALCOVE_MAX_SPEC_BYTES >> 20);
	return spawn_memory_file(spec->bytes, spec->length, error);
}

static int create_zone(const struct vmm_launch *launch, struct error *error)
{
	struct alcove_zone_create request = {
		.memory_bytes = launch->memory_bytes & ~(ALCOVE_PAGE_BYTES - 1),
		.vcpus = launch->vcpus,
		.ports = {{VMM_SERIAL_PORT, VMM_SERIAL_PORT_COUNT}},
	};

	(void)snprintf((char *)request.label, sizeof(request.label), "%s", launch->label);
	int fd = ioctl(launch->device_fd, ALCOVE_IOCTL_ZONE_CREATE, &request);

	if (fd < 0)
		return error_from_errno(error,
					"cannot create a zone of %" PRIu64 " MiB and %u CPUs",
					launch->memory_bytes >> 20, launch->vcpus);
	return fd;
}

static int copy_zone(int device_fd, int source_fd, uint32_t flags, const char *label,
		     struct error *error)
{
	struct alcove_zone_copy request = {.source = (uint64_t)source_fd, .flags = flags};

	(void)snprintf((char *)request.label, sizeof(request.label), "%s", label);
	int fd = ioctl(device_fd, ALCOVE_IOCTL_ZONE_COPY, &request);

	if (fd >= 0 || flags != ALCOVE_COPY_CLONE)
		return fd < 0 ? error_from_errno(error, "cannot copy the zone's template") : fd;
	if (errno == ENOMEM)
		return error_set(error, ENOMEM, "the host has no room for a copy of its memory");
	return error_from_errno(error, "cannot copy its memory");
}

int vmm_open_zone(int pidfd, struct error *error)
{
	int fd = pidfd_getfd(pidfd, VMM_FD_ZONE, 0);

	return fd < 0 ? error_from_errno(error, "cannot reach the zone's memory") : fd;
}

int vmm_freeze_clone(int device_fd, int zone_fd, struct error *error)
{
	scoped_fd int clone = copy_zone(device_fd, zone_fd, ALCOVE_COPY_CLONE, "clone", error);

	if (clone >= 0 && ioctl(device_fd, ALCOVE_IOCTL_ZONE_FREEZE, clone) < 0)
		return error_from_errno(error, "cannot freeze the copy of its memory");
	return take_fd(&clone);
}

static int open_helper(const struct vmm_launch *launch, const char *name, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", launch->helpers, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

/* The record's space is taken now, so that it can still be written when the disk is full. */
static int open_records(int folder_fd, int *fds, struct error *error)
{
	static const struct vmm_exit none;

	fds[VMM_FD_EXIT] = openat(folder_fd, VMM_EXIT_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fds[VMM_FD_EXIT] < 0 || file_write_fd(fds[VMM_FD_EXIT], &none, sizeof(none)) < 0)
		return error_from_errno(error, "cannot make the zone's exit record");
	if (zone_log_open(folder_fd, ZONE_LOG_OUTPUT, true, &fds[VMM_FD_OUTPUT_LOG], error) < 0)
		return -1;
	return zone_log_open(folder_fd, ZONE_LOG_CONSOLE, true, &fds[VMM_FD_CONSOLE_LOG], error);
}

static bool keep(struct descriptors *all, enum vmm_fd place, int fd)
{
	all->made[place] = fd;
	return fd >= 0;
}

/* The caller is to keep the zone, and the state that the VMM leaves at that place. */
static bool begin_template(struct vmm_template *template, struct descriptors *all,
			   enum vmm_fd place, struct error *error)
{
	all->lent[VMM_FD_ZONE] = template->zone_fd = take_fd(&all->made[VMM_FD_ZONE]);
	all->lent[place] = template->state_fd = spawn_memory_file(NULL, 0, error);
	return template->state_fd >= 0;
}

static bool gather_machine(const struct vmm_launch *launch, struct descriptors *all,
			   struct error *error)
{
	struct vmm_template *template = launch->template;

	uint32_t flags = launch->origin == VMM_COPY_TO_WARM_UP ? ALCOVE_COPY_TEACH
			 : launch->origin == VMM_FORK_AS_CLONE ? ALCOVE_COPY_CLONE
							       : 0;

	if (launch->origin != VMM_BOOT && launch->origin != VMM_BOOT_TEMPLATE) {
		all->lent[VMM_FD_SNAPSHOT] = template->state_fd;
		return keep(all, VMM_FD_ZONE,
			    launch->origin == VMM_RESTORE
				    ? create_zone(launch, error)
				    : copy_zone(launch->device_fd, template->zone_fd, flags,
						launch->label, error)) &&
		       (!launch->derived ||
			begin_template(launch->derived, all, VMM_FD_DERIVED_STATE, error));
	}
	all->lent[VMM_FD_KERNEL] = launch->kernel_fd;
	if ((launch->kernel_fd < 0 &&
	     !keep(all, VMM_FD_KERNEL, open_helper(launch, "zone-kernel", error))) ||
	    !keep(all, VMM_FD_INIT, open_helper(launch, "alcove-init", error)) ||
	    !keep(all, VMM_FD_ZONE, create_zone(launch, error)))
		return false;
	return launch->origin == VMM_BOOT || begin_template(template, all, VMM_FD_SNAPSHOT, error);
}

static void lend(const struct vmm_launch *launch, int *fds)
{
	const struct vmm_mounts *mounts = &launch->mounts;

	fds[VMM_FD_IMAGE] = launch->image_fd;
	fds[VMM_FD_DISK] = launch->disk_fd;
	fds[VMM_FD_STREAM] = launch->stream_fd;
	fds[VMM_FD_IDENTITY] = launch->identity_fd;
	fds[VMM_FD_SPOOL] = launch->spool_fd;
	for (uint32_t i = 0; i < launch->lower_count; i++)
		fds[VMM_FD_LOWER_LAYERS + i] = launch->lower_fds[i];
	for (uint32_t i = 0; i < mounts->volume_count; i++)
		fds[VMM_FD_VOLUMES + i] = mounts->volume_fds[i];
	for (int tree = 0; tree < VMM_TREES; tree++) {
		if (!mounts->servers[tree].is_present)
			continue;
		fds[VMM_FD_FILE_SERVERS + 2 * tree] = mounts->servers[tree].server_fd;
		fds[VMM_FD_FILE_SERVERS + 2 * tree + 1] = mounts->servers[tree].control_fd;
	}
}

static int gather(const struct vmm_launch *launch, struct descriptors *all, struct error *error)
{
	struct vmm_settings settings = {
		.version = VMM_PROTOCOL_VERSION,
		.uid = launch->uid,
		.flags = launch->flags | (launch->derived ? VMM_DERIVES : 0),
		.origin = launch->origin,
		.has_listener = launch->folder_fd >= 0,
		.has_stream = launch->stream_fd >= 0,
		.has_file_server = {launch->mounts.servers[VMM_TREE_HOST].is_present,
				    launch->mounts.servers[VMM_TREE_ROOTS].is_present},
		.has_identity = launch->identity_fd >= 0,
		.has_spool = launch->spool_fd >= 0,
		.volume_count = launch->mounts.volume_count,
		.read_only_volumes = launch->mounts.read_only_volumes,
		.rates = launch->rates,
		.lower_count = launch->lower_count,
		.log_bytes = launch->log_bytes,
		.timeout_ms = launch->timeout_ms,
		.boot_timeout_ms = launch->boot_timeout_ms ?: DEFAULT_BOOT_TIMEOUT_MS,
	};
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_from_errno(error, "cannot make a socket pair");
	all->answer = pair[0];
	all->made[VMM_FD_ANSWER] = pair[1];
	lend(launch, all->lent);
	if (!keep(all, VMM_FD_SETTINGS, spawn_memory_file(&settings, sizeof(settings), error)) ||
	    !keep(all, VMM_FD_SPEC, vmm_spec_file(launch->spec, error)) ||
	    !gather_machine(launch, all, error))
		return -1;
	if ((settings.has_file_server[VMM_TREE_HOST] || settings.has_file_server[VMM_TREE_ROOTS]) &&
	    !keep(all, VMM_FD_TALLY,
		  spawn_memory_file(&(struct share_tally){0}, sizeof(struct share_tally), error)))
		return -1;
	if (settings.has_listener &&
	    !keep(all, VMM_FD_LISTENER, spawn_listen(launch->folder_fd, VMM_SOCKET_NAME, error)))
		return -1;
	if (launch->flags & VMM_UNRECORDED)
		return 0;
	return open_records(launch->folder_fd, all->made, error);
}

static int spawn(const struct vmm_launch *launch, struct descriptors *all,
		 struct vmm_process *process, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/alcove-vmm", launch->helpers);
	struct spawn vmm = {.path = path,
			    .fds = all->lent,
			    .fd_count = VMM_FD_COUNT,
			    .cgroup_fd = launch->cgroup_fd,
			    .listener = VMM_FD_LISTENER,
			    .is_daemon = true};

	for (int i = 0; i < VMM_FD_COUNT; i++)
		if (all->made[i] >= 0)
			all->lent[i] = all->made[i];
	process->pid = spawn_start(&vmm, &process->pidfd, error);
	if (process->pid < 0)
		return -1;
	process->answer = take_fd(&all->answer);
	return 0;
}

int vmm_launch(const struct vmm_launch *launch, struct vmm_process *process, struct error *error)
{
	struct descriptors all = {.answer = -1};

	for (int i = 0; i < VMM_FD_COUNT; i++)
		all.made[i] = all.lent[i] = -1;
	int result = gather(launch, &all, error) < 0 ? -1 : spawn(launch, &all, process, error);

	for (int i = 0; i < VMM_FD_COUNT; i++)
		scope_close(&all.made[i]);
	scope_close(&all.answer);
	return result;
}
