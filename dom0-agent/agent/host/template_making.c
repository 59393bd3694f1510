#include "agent/host/template_making.h"

#include <alcove/driver.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/host/admission.h"
#include "agent/host/cgroup.h"
#include "agent/host/file_server.h"
#include "agent/host/host.h"
#include "agent/host/kernel.h"
#include "agent/model/workload.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/blank_disk.h"
#include "protocol/share.h"

/* Shaped like a zone's id, so that the next agent sweeps it up if this one is killed. */
#define CGROUP_STEM "000000000000000000000000000000000000000000000000000000000000000"
#define TIMEOUT_MS 120000
/* An image is not trusted to let its template be made. */
#define IMAGE_TIMEOUT_MS 30000
#define MOST_IMAGE_BYTES (32 * MIB)
#define BLANK_FIELD_BYTES 600
/* A template keeps up to about 40 MiB of the pool, which a nearly full host needs for zones. */
#define MIN_FREE_BYTES (256 * MIB)

void template_close(struct vmm_template *template)
{
	scope_close(&template->zone_fd);
	scope_close(&template->state_fd);
	*template = VMM_NO_TEMPLATE;
}

static int run_to_end(const struct vmm_launch *launch, struct error *error)
{
	struct vmm_process process;
	struct vmm_reply reply;
	siginfo_t ending;

	if (vmm_launch(launch, &process, error) < 0)
		return -1;
	int result = vmm_receive(process.answer, -1, &reply, error);

	waitid(P_PIDFD, (id_t)process.pidfd, &ending, WEXITED);
	close(process.answer);
	close(process.pidfd);
	return result;
}

/* Blanks, which take the warm-up copy's init down the path that real fields would. */
static int open_blank_identity(struct error *error)
{
	scoped_spec struct spec fields = {0};
	int pair[2];

	if (vmm_identity_pair(pair, error) < 0)
		return -1;
	for (enum alcove_spec_tag tag = ALCOVE_SPEC_SPIFFE_ID; tag <= ALCOVE_SPEC_JWT_BUNDLE; tag++)
		spec_add_format(&fields, tag, "%*d", BLANK_FIELD_BYTES, TIMEOUT_MS);
	(void)send(pair[0], fields.bytes, fields.length, 0);
	close(pair[0]);
	return pair[1];
}

static int freeze(const struct vmm_template *template, struct error *error)
{
	if (ioctl(host.device_fd, ALCOVE_IOCTL_ZONE_FREEZE, template->zone_fd) < 0)
		return error_from_errno(error, "cannot freeze the zone");
	/* Every copy's VMM gets this file, and none may change it for the next. */
	if (fcntl(template->state_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
		return error_from_errno(error, "cannot seal the devices' state");
	return 0;
}

/* Only so that the warm-up copy reads some file as it would a host directory's. */
static int serve_helpers(int slot, struct vmm_launch *launch, struct error *error)
{
	scoped_memory char *folder = realpath(host.helpers, NULL);
	scoped_memory char *mode = memory_printf("%d", SHARE_READ_ONLY);
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){mode, folder ?: host.helpers, "0"}, 3);
	struct vmm_file_server own;
	int result = file_server_link(&launch->mounts.servers[VMM_TREE_HOST], &own, error)
			     ?: file_server_start(words, slot, launch->cgroup_fd, -1, &own, error);

	scope_close(&own.server_fd);
	scope_close(&own.control_fd);
	return result;
}

static int add_extras(struct template_order *order, int volume, int slot, struct vmm_launch *launch,
		      struct error *error)
{
	if (order->extras & TEMPLATE_TRUST)
		spec_add(&order->spec, ALCOVE_SPEC_TRUST, order->ca);
	if (order->extras & TEMPLATE_NO_NETWORK)
		spec_add(&order->spec, ALCOVE_SPEC_NO_NETWORK, "");
	if (order->extras & TEMPLATE_VOLUME) {
		spec_add(&order->spec, ALCOVE_SPEC_MOUNT, "volume rw 0 /dev/volume");
		launch->mounts.volume_fds[launch->mounts.volume_count++] = volume;
		if (blank_disk_write(host.blanks_fd, volume, host.settings.default_disk_bytes,
				     error))
			return -1;
	}
	if (!(order->extras & TEMPLATE_HOST_FOLDER))
		return 0;
	spec_add(&order->spec, ALCOVE_SPEC_MOUNT, "bind ro 0 " ALCOVE_REHEARSAL_FOLDER);
	return serve_helpers(slot, launch, error);
}

static int warm_up(struct vmm_launch launch, struct template_order *order, int slot,
		   struct error *error)
{
	struct vmm_file_server *server = &launch.mounts.servers[VMM_TREE_HOST];
	scoped_fd int link = host.settings.identity.is_enabled ? open_blank_identity(error) : -1;
	scoped_fd int volume = memfd_create("warm-up-volume", MFD_CLOEXEC);

	if (host.settings.identity.is_enabled && link < 0)
		return -1;
	workload_add_rehearsal(&order->spec);
	launch.origin = VMM_COPY_TO_WARM_UP;
	launch.identity_fd = link;

	int result = add_extras(order, volume, slot, &launch, error) ?: run_to_end(&launch, error);

	if (server->is_present) {
		scope_close(&server->server_fd);
		scope_close(&server->control_fd);
	}
	return result;
}

static int boot(struct vmm_launch launch, struct error *error)
{
	scoped_fd int kernel = -1;
	struct digest measured = {0};

	if (host.settings.identity.is_enabled && kernel_measure(&kernel, &measured, error) < 0)
		return -1;
	memcpy(launch.template->kernel_digest, measured.text, sizeof(measured.text));
	launch.kernel_fd = kernel;
	launch.origin = VMM_BOOT_TEMPLATE;
	return run_to_end(&launch, error);
}

static int derive(struct vmm_launch launch, struct template_order *order, struct error *error)
{
	struct vmm_template *base = &order->base;
	size_t without_roots = order->spec.length;

	memcpy(launch.template->kernel_digest, base->kernel_digest, sizeof(base->kernel_digest));
	launch.template->has_host_roots = order->extras & TEMPLATE_TRUST;
	if (launch.template->has_host_roots)
		host_add_roots(&order->spec);
	launch.derived = launch.template;
	launch.template = base;
	launch.origin = VMM_COPY;
	if (run_to_end(&launch, error))
		return -1;
	order->spec.length = without_roots;

	struct alcove_zone_info zone = {0};

	(void)ioctl(launch.derived->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone);
	return zone.resident_bytes > MOST_IMAGE_BYTES
		       ? error_set(error, EFBIG, "it would take too much memory")
		       : 0;
}

static int open_lesson(struct error *error)
{
	scoped_memory char *path = memory_printf("%s/template-lesson", host.helpers);
	int image = open(path, O_RDONLY | O_CLOEXEC);

	return image < 0 ? error_from_errno(error, "cannot open %s", path) : image;
}

static int make_in_slot(struct template_order *order, int slot, const char *cgroup_name,
			struct vmm_template *template, struct error *error)
{
	bool has_image = order->image_fd >= 0;
	scoped_fd int lesson = has_image ? -1 : open_lesson(error);
	scoped_fd int disk = memfd_create("warm-up-disk", MFD_CLOEXEC);

	if ((!has_image && lesson < 0) ||
	    blank_disk_write(host.blanks_fd, disk, host.settings.default_disk_bytes, error) < 0)
		return -1;
	scoped_fd int cgroup = cgroup_create(cgroup_name, order->size, error);
	struct vmm_launch launch = {
		.helpers = host.helpers,
		.label = "template",
		.device_fd = host.device_fd,
		.folder_fd = -1,
		.cgroup_fd = cgroup,
		.kernel_fd = -1,
		.image_fd = has_image ? order->image_fd : lesson,
		.disk_fd = disk,
		.stream_fd = -1,
		.identity_fd = -1,
		.spool_fd = -1,
		.uid = host_uid(HOST_UID_VMM, slot),
		.flags = VMM_UNRECORDED | VMM_DISPOSABLE,
		.vcpus = order->size.vcpus,
		.memory_bytes = order->size.memory_bytes,
		.timeout_ms = has_image ? IMAGE_TIMEOUT_MS : TIMEOUT_MS,
		.spec = &order->spec,
		.template = template,
	};

	if (cgroup < 0 || (has_image ? derive(launch, order, error) : boot(launch, error)) ||
	    freeze(template, error))
		return -1;
	return warm_up(launch, order, slot, error);
}

int template_make(struct template_order *order, struct vmm_template *template, struct error *error)
{
	const char *cgroup_name = order->image_fd < 0 ? CGROUP_STEM "0" : CGROUP_STEM "1";
	struct alcove_host_info info;
	struct error ignored;

	*template = VMM_NO_TEMPLATE;
	if (host_read_info(&info, error) < 0)
		return -1;
	if (info.pool_free_bytes < MIN_FREE_BYTES)
		return error_set(error, ENOMEM, "the pool is nearly empty");
	/* Only for a uid: it is gone before any of the memory that it was promised could be used.
	 */
	int slot = admission_enter((struct zone_size){1, 1, ALCOVE_PAGE_BYTES}, &info,
				   &host.settings, error);

	if (slot < 0)
		return -1;
	int result = make_in_slot(order, slot, cgroup_name, template, error);

	cgroup_remove(cgroup_name, &ignored);
	admission_leave(slot);
	if (result < 0)
		template_close(template);
	return result;
}
