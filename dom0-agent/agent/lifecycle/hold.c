#include "agent/lifecycle/hold.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agent/features/network/budgets.h"
#include "agent/host/processes.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "agent/zone/disk.h"
#include "agent/zone/store.h"
#include "base/scope.h"
#include "protocol/vmm_start.h"

/* For a zone that neither answers nor has a byte written. */
#define SILENCE_MS 60000
#define EXIT_TIMEOUT_MS 10000

/* The zone's kernel has cached parts of that very file, which loading the image again replaces. */
static int keep_image(const struct zone *zone, int folder, struct error *error)
{
	if (!faccessat(folder, STORE_IMAGE_NAME, F_OK, 0))
		return 0;

	scoped_fd int used = pidfd_getfd(zone->run.pidfd, VMM_FD_IMAGE, 0);
	struct stat own, stored;

	if (fstat(used, &own) || stat(zone->image.disk, &stored) || own.st_ino != stored.st_ino ||
	    own.st_dev != stored.st_dev)
		return error_set(error, EBUSY,
				 "its image was replaced while it ran; restart it first");
	if (linkat(AT_FDCWD, zone->image.disk, folder, STORE_IMAGE_NAME, 0))
		return error_from_errno(error, "cannot link its image into its folder");
	return 0;
}

static int ask(const struct zone *zone, int state_fd, uint32_t flags, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_disk struct disk_files disk = {0};
	int fds[1 + DISK_MAX_LAYERS] = {state_fd};

	if (folder < 0 || keep_image(zone, folder, error))
		return -1;
	if (!(flags & VMM_SUSPENSION) &&
	    (budgets_ensure(zone, error) ||
	     disk_add_layer(folder, !config_is_disposable(zone->config), error) ||
	     disk_open(folder, &disk, error)))
		return -1;
	memcpy(fds + 1, disk.fds, sizeof(disk.fds));
	return vmm_send_fds(folder, &(struct vmm_request){.verb = VMM_CAPTURE, .flags = flags}, fds,
			    1 + disk.count, error);
}

static int await_answer(struct zone *zone, int connection, struct error *error)
{
	pid_t pid = zone->status.vmm_pid;
	struct vmm_reply reply;
	uint64_t written = 0, before;

	pthread_mutex_unlock(&zone->lock);
	do
		before = written;
	while (!poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, SILENCE_MS) &&
	       (written = processes_bytes_written(pid)) != before);

	int result = vmm_receive(connection, 0, &reply, error);

	pthread_mutex_lock(&zone->lock);
	if (result && error->code == ESRCH)
		error->code = EBUSY;
	return result;
}

int hold_take(struct hold *hold, struct zone *zone, int state_fd, uint32_t flags,
	      struct error *error)
{
	zone_await_stir(zone);
	if (zone->config->engine.cgroup)
		return error_set(error, ENOTSUP, "it belongs to a container engine");
	if (zone_require_config(zone, CONFIG_WHOLE, error) || control_require_running(zone, error))
		return -1;
	*hold = (struct hold){zone, zone->run.serial, ask(zone, state_fd, flags, error)};
	zone_set_still(zone, true);
	if (hold->connection < 0 || await_answer(zone, hold->connection, error))
		return -1;
	return zone_run_goes_on(zone, hold->serial) ? 0 : error_set(error, EBUSY, "it has ended");
}

void hold_let_go(struct hold *hold)
{
	if (!hold->zone)
		return;
	scope_close(&hold->connection);
	if (hold->zone->run.serial == hold->serial)
		zone_set_still(hold->zone, false);
	hold->zone = NULL;
}

void hold_end_run(struct hold *hold)
{
	struct zone *zone = hold->zone;
	struct error ignored;

	(void)send(hold->connection, "", 1, MSG_NOSIGNAL);
	if (zone_is_in_run(zone, hold->serial) &&
	    zone_await_end(zone, -1, EXIT_TIMEOUT_MS, NULL, &ignored) &&
	    zone_is_in_run(zone, hold->serial))
		control_abort(zone);
}
