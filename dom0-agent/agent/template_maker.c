#include "agent/template_maker.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/admission.h"
#include "agent/cgroup.h"
#include "agent/host.h"
#include "agent/identity.h"
#include "agent/identity/measure.h"
#include "agent/templates.h"
#include "agent/workload.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/blank_disk.h"

/* Shaped like a zone's id, so that the next agent sweeps it up if this one is killed. */
#define CGROUP_NAME "0000000000000000000000000000000000000000000000000000000000000000"
#define TIMEOUT_MS 120000
#define BLANK_FIELD_BYTES 600
/* A template keeps about 40 MiB of the pool, which a nearly full host needs for zones. */
#define MIN_FREE_BYTES (256 * MIB)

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

/* Blanks, which take the teaching copy's init down the path that real fields would. */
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

static int freeze_and_teach(struct vmm_launch launch, struct error *error)
{
	scoped_spec struct spec spec = {0};

	launch.spec = &spec;
	launch.origin = VMM_BOOT_TEMPLATE;
	if (run_to_end(&launch, error) < 0)
		return -1;
	if (ioctl(host.device_fd, ALCOVE_IOCTL_ZONE_FREEZE, launch.template->zone_fd) < 0)
		return error_from_errno(error, "cannot freeze the zone");
	/* Every copy's VMM gets this file, and none may change it for the next. */
	if (fcntl(launch.template->state_fd, F_ADD_SEALS,
		  F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
		return error_from_errno(error, "cannot seal the devices' state");
	spec_add(&spec, ALCOVE_SPEC_ARG, "sh");
	spec_add(&spec, ALCOVE_SPEC_DISPOSABLE, "");
	spec_add(&spec, ALCOVE_SPEC_REPORT_PROGRAMS, "");
	launch.origin = VMM_COPY_TO_WARM_UP;

	scoped_fd int link = identity_is_enabled() ? open_blank_identity(error) : -1;

	launch.identity_fd = link;
	return identity_is_enabled() && link < 0 ? -1 : run_to_end(&launch, error);
}

static int make_in_slot(struct zone_size size, int slot, struct vmm_template *template,
			struct error *error)
{
	scoped_memory char *path = memory_printf("%s/template-lesson", host.helpers);
	scoped_fd int image = open(path, O_RDONLY | O_CLOEXEC);

	if (image < 0)
		return error_from_errno(error, "cannot open %s", path);
	scoped_fd int kernel = -1;
	struct digest measured = {0};

	if (identity_is_enabled() && measure_kernel(&kernel, &measured, error) < 0)
		return -1;
	memcpy(template->kernel_digest, measured.text, sizeof(measured.text));

	scoped_fd int disk = memfd_create("lesson-disk", MFD_CLOEXEC);

	if (blank_disk_write(host.blanks_fd, disk, host.settings.default_disk_bytes, error) < 0)
		return -1;
	scoped_fd int cgroup = cgroup_create(CGROUP_NAME, size, error);
	struct vmm_launch launch = {
		.helpers = host.helpers,
		.label = "template",
		.device_fd = host.device_fd,
		.folder_fd = -1,
		.cgroup_fd = cgroup,
		.kernel_fd = kernel,
		.image_fd = image,
		.disk_fd = disk,
		.stream_fd = -1,
		.identity_fd = -1,
		.spool_fd = -1,
		.uid = host.settings.first_uid + (uid_t)slot,
		.flags = VMM_UNRECORDED | VMM_DISPOSABLE,
		.vcpus = size.vcpus,
		.memory_bytes = size.memory_bytes,
		.timeout_ms = TIMEOUT_MS,
		.template = template,
	};

	return cgroup < 0 ? -1 : freeze_and_teach(launch, error);
}

int template_make(struct zone_size size, struct vmm_template *template, struct error *error)
{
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
	int result = make_in_slot(size, slot, template, error);

	cgroup_remove(CGROUP_NAME, &ignored);
	admission_leave(slot);
	if (result < 0)
		templates_close(template);
	return result;
}
