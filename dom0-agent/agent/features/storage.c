#include "agent/features/storage.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agent/features/holding.h"
#include "agent/host/cgroup.h"
#include "agent/host/file_server.h"
#include "agent/model/mounts.h"
#include "agent/zone/disk.h"
#include "agent/zone/store.h"
#include "agent/zone/volumes.h"
#include "agent/zone/zones.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"
#include "protocol/vmm_start.h"

#define MOUNTER_TIMEOUT_MS 30000

static int open_image(struct launch *launch, struct error *error)
{
	const struct zone *zone = launch->zone;
	bool goes_on = start_goes_on(launch->start);
	const char *path = goes_on ? STORE_IMAGE_NAME : zone->image.disk;
	int fd = openat(launch->vmm.folder_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return error_from_errno(error, "the zone's image: cannot open %s", path);
	if (!goes_on && zone->status.runs)
		unlinkat(launch->vmm.folder_fd, STORE_IMAGE_NAME, 0);
	launch->vmm.image_fd = launch_keep(launch, fd);
	return 0;
}

static int open_disks(struct launch *launch, struct error *error)
{
	struct vmm_launch *vmm = &launch->vmm;
	scoped_disk struct disk_files disk = {0};

	vmm->folder_fd = launch_keep(launch, store_open_folder(launch->zone, error));
	if (vmm->folder_fd < 0)
		return -1;
	/* Every machine has these two disks, and an engine's containers use neither. */
	if (launch->zone->config->engine.cgroup) {
		vmm->image_fd = launch_keep(launch, spawn_memory_file(NULL, 0, error));
		vmm->disk_fd = launch_keep(launch, spawn_memory_file(NULL, 0, error));
		return vmm->image_fd < 0 || vmm->disk_fd < 0 ? -1 : 0;
	}
	if (open_image(launch, error) || disk_open(vmm->folder_fd, &disk, error))
		return -1;
	vmm->disk_fd = launch_keep(launch, disk.fds[--disk.count]);
	for (vmm->lower_count = (uint32_t)disk.count; disk.count; disk.count--)
		vmm->lower_fds[disk.count - 1] = launch_keep(launch, disk.fds[disk.count - 1]);
	return 0;
}

const struct holding disks_holding = {.serves_copies = true, .acquire = open_disks};

/* Its kernel still has the volume mounted, though no process holds the lock. */
static int refuse_if_suspended_in(const struct zone *zone, const struct zone_mount *wanted,
				  struct error *error)
{
	scoped_zone_list struct zone_list list = zones_list();

	for (const struct listed_zone *other = list.items; other < list.items + list.count; other++)
		for_each(mount, other->zone->config->mounts)
			if (other->zone != zone && mount->volume &&
			    !strcmp(mount->volume, wanted->volume) &&
			    !(mount->read_only && wanted->read_only) &&
			    store_is_suspended(other->zone))
				return error_set(
					error, EBUSY,
					"the volume %s is in use by the suspended zone %s; stop that first",
					wanted->volume, other->zone->name);
	return 0;
}

/* The VMM's descriptors hold the volumes' locks, so those go when it does. */
static int open_volumes(struct launch *launch, struct error *error)
{
	struct vmm_mounts *mounts = &launch->vmm.mounts;

	for_each(mount, launch->zone->config->mounts) {
		if (!mount->volume)
			continue;

		int fd = launch_keep(launch, volumes_open(mount->volume, mount->read_only, error));

		if (fd < 0 || refuse_if_suspended_in(launch->zone, mount, error))
			return -1;
		mounts->read_only_volumes |= (uint32_t)mount->read_only << mounts->volume_count;
		mounts->volume_fds[mounts->volume_count++] = fd;
	}
	return 0;
}

const struct holding volumes_holding = {.serves_copies = true, .acquire = open_volumes};

/* The tree's tag in the zone, which also names its mounter's socket in the zone's folder. */
static const char *trees_tag(enum vmm_tree tree)
{
	return tree == VMM_TREE_ROOTS ? ALCOVE_ROOTS_TAG : ALCOVE_SHARE_TAG;
}

/* The row's own memory has the server's ends for each tree. */
static int link_server(enum vmm_tree tree, struct launch *launch, struct error *error)
{
	struct vmm_file_server *vmms = &launch->vmm.mounts.servers[tree], *own = launch->own;
	int result = file_server_link(vmms, &own[tree], error);

	launch_keep(launch, vmms->server_fd);
	launch_keep(launch, vmms->control_fd);
	launch_keep(launch, own[tree].server_fd);
	launch_keep(launch, own[tree].control_fd);
	return result;
}

static int start_server(enum vmm_tree tree, const cJSON *words, int requests,
			const struct launch *launch, struct error *error)
{
	const struct vmm_file_server *own = launch->own;

	return file_server_start(words, launch->zone->run.slot, launch->vmm.cgroup_fd, requests,
				 &own[tree], error);
}

/* Ahead of the VMM, since the container's description takes names from its mounter. */
static int start_kept_server(enum vmm_tree tree, struct launch *launch, struct error *error)
{
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){"--keep", trees_tag(tree)}, 2);
	scoped_fd int requests = spawn_listen(launch->vmm.folder_fd, trees_tag(tree), error);

	if (requests < 0 || link_server(tree, launch, error))
		return -1;
	return start_server(tree, words, requests, launch, error);
}

static bool is_kept(const struct zone_config *config, enum vmm_tree tree)
{
	return tree == VMM_TREE_ROOTS ? config->engine.cgroup != NULL
				      : config->engine.has_host_tree;
}

static int link_servers(struct launch *launch, struct error *error)
{
	const struct zone_config *config = launch->zone->config;

	for (enum vmm_tree tree = 0; tree < VMM_TREES; tree++) {
		scoped_json cJSON *words = mounts_share_words(config, tree == VMM_TREE_ROOTS);

		if (is_kept(config, tree) ? start_kept_server(tree, launch, error)
					  : words->child && link_server(tree, launch, error))
			return -1;
	}
	return 0;
}

/* While the VMM starts, and the zone mounts its root. */
static void start_servers(struct launch *launch)
{
	struct zone *zone = launch->zone;
	const struct zone_config *config = zone->config;

	for (enum vmm_tree tree = 0; tree < VMM_TREES; tree++) {
		if (!launch->vmm.mounts.servers[tree].is_present || is_kept(config, tree))
			continue;

		scoped_json cJSON *words = mounts_share_words(config, tree == VMM_TREE_ROOTS);
		struct error error;

		/* Within the zone's own quota, the two together would be throttled. */
		zone->run.has_spare_cpu = true;
		cgroup_limit_cpus(zone->cgroup, launch->size.vcpus + 1, &error);
		if (start_server(tree, words, -1, launch, &error))
			warnx("zone %s: %s", zone->name, error.message);
	}
}

const struct holding shares_holding = {
	.serves_copies = true,
	.own_bytes = VMM_TREES * sizeof(struct vmm_file_server),
	.acquire = link_servers,
	.begin = start_servers,
};

static uint32_t ask_mounter(const struct claimant *claimant, enum vmm_tree tree, const char *source,
			    uint32_t mode, struct error *error)
{
	struct share_request request = {.version = SHARE_PROTOCOL_VERSION, .mode = mode};
	scoped_fd int folder = store_open_folder(claimant->zone, error);
	scoped_fd int mounter = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = spawn_socket_address(folder, trees_tag(tree));
	struct share_reply reply;

	(void)snprintf(request.owner, sizeof(request.owner), "%s", claimant->owner);
	(void)snprintf(request.source, sizeof(request.source), "%s", source);
	if (connect(mounter, (struct sockaddr *)&address, sizeof(address)) ||
	    fd_passing_send(mounter, &request, sizeof(request), &claimant->mount_namespace,
			    claimant->mount_namespace >= 0) < 0 ||
	    poll(&(struct pollfd){.fd = mounter, .events = POLLIN}, 1, MOUNTER_TIMEOUT_MS) < 0 ||
	    recv(mounter, &reply, sizeof(reply), 0) != sizeof(reply)) {
		error_from_errno(error, "the zone's file server does not answer");
		return 0;
	}
	if (!reply.entry)
		*error = reply.error;
	return reply.entry;
}

uint32_t trees_add(const struct claimant *claimant, enum vmm_tree tree, const char *source,
		   uint32_t mode, struct error *error)
{
	if (*source != '/' || strlen(source) >= PATH_MAX)
		error_set(error, EINVAL, "'%.200s' is not an absolute path", source);
	else if (tree == VMM_TREE_HOST && !claimant->zone->config->engine.has_host_tree)
		error_set(
			error, ENOTSUP,
			"the zone's first container is no pod sandbox and binds nothing, so no other can");
	else
		return ask_mounter(claimant, tree, source, mode, error);
	return 0;
}

void trees_release(const struct zone *zone, const char *owner)
{
	struct error ignored;

	for (enum vmm_tree tree = 0; tree < VMM_TREES; tree++)
		ask_mounter(&(struct claimant){zone, owner, -1}, tree, "", 0, &ignored);
}
