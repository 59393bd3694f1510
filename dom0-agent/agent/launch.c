#include "agent/launch.h"

#include <err.h>
#include <fcntl.h>

#include "agent/admission.h"
#include "agent/audit.h"
#include "agent/cgroup.h"
#include "agent/grants.h"
#include "agent/identity.h"
#include "agent/identity/measure.h"
#include "agent/isolation/dedicated.h"
#include "agent/label.h"
#include "agent/launch_mounts.h"
#include "agent/mounts.h"
#include "agent/rates.h"
#include "agent/shortage.h"
#include "agent/store.h"
#include "agent/templates.h"
#include "agent/workload.h"
#include "base/scope.h"
#include "base/spawn.h"

/* An errand has neither the zone's size nor its kernel: files must come out even if those fail. */
static struct zone_size size_of(const struct zone *zone, bool is_errand)
{
	return config_size(is_errand ? NULL : zone->config);
}

/* Without blocking, since a path that a client gave may name a FIFO. */
static int open_file(int folder, const char *path, int flags, struct error *error)
{
	int fd = openat(folder, path, flags | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

static int open_files(const struct zone *zone, bool is_errand, struct vmm_launch *vmm,
		      struct error *error)
{
	const char *kernel = is_errand ? NULL : json_string(zone->config, "kernel", NULL);

	vmm->folder_fd = store_open_folder(zone, error);
	if (vmm->folder_fd < 0)
		return -1;
	/* Every machine has these two disks, and an engine's containers use neither. */
	if (config_engine(zone->config)) {
		vmm->image_fd = spawn_memory_file(NULL, 0, error);
		vmm->disk_fd = spawn_memory_file(NULL, 0, error);
		return vmm->image_fd < 0 || vmm->disk_fd < 0 ? -1 : 0;
	}
	vmm->image_fd = open_file(AT_FDCWD, json_string(zone->image, "disk", ""), O_RDONLY, error);
	if (vmm->image_fd < 0)
		return error_wrap(error, "the zone's image");
	vmm->disk_fd = open_file(vmm->folder_fd, STORE_DISK_NAME, O_RDWR, error);
	if (vmm->disk_fd < 0)
		return -1;
	vmm->kernel_fd = kernel ? open_file(AT_FDCWD, kernel, O_RDONLY, error) : -1;
	return kernel && vmm->kernel_fd < 0 ? error_wrap(error, "the zone's kernel") : 0;
}

static void close_files(const struct vmm_launch *vmm)
{
	scope_close(&vmm->folder_fd);
	scope_close(&vmm->image_fd);
	scope_close(&vmm->disk_fd);
	scope_close(&vmm->kernel_fd);
	scope_close(&vmm->cgroup_fd);
	scope_close(&vmm->identity_fd);
	scope_close(&vmm->spool_fd);
	launch_mounts_close(&vmm->mounts);
}

static void describe_own_work(const struct zone *zone, const struct launch *launch,
			      struct vmm_launch *vmm, struct spec *spec)
{
	if (json_is_true(zone->config, "interactive"))
		vmm->flags = VMM_STDIN | (launch->ends_input ? VMM_STDIN_ONCE : 0);
	if (json_is_true(zone->config, "auto_remove")) {
		vmm->flags |= VMM_DISPOSABLE;
		spec_add(spec, ALCOVE_SPEC_DISPOSABLE, "");
	}
	vmm->timeout_ms = (uint64_t)json_integer(zone->config, "timeout_ms", 0);
	workload_main_spec(zone->config, json_get(zone->image, "config"), launch->window, spec);
}

static int describe_work(struct zone *zone, const struct launch *launch, struct vmm_launch *vmm,
			 struct spec *spec, struct error *error)
{
	vmm->spec = spec;
	if (launch->is_errand) {
		vmm->flags = VMM_UNRECORDED;
		workload_idle_spec(zone->config, spec);
		return 0;
	}
	if (launch->bundle) {
		vmm->flags =
			VMM_DISPOSABLE | VMM_UNLOGGED | bundle_stream_flags(launch->bundle->params);
		if (bundle_describe(launch->bundle, zone, spec, error))
			return -1;
	} else {
		describe_own_work(zone, launch, vmm, spec);
	}
	vmm->spool_fd = audit_open_spool(zone, AUDIT_VMM);
	if (vmm->spool_fd >= 0)
		spec_add(spec, ALCOVE_SPEC_REPORT_PROGRAMS, "");
	return grants_add_to_spec(zone, spec, error);
}

/* A template has the supplied kernel, and only the devices that every zone has. */
static bool must_boot(const struct zone *zone, bool is_errand)
{
	bool asks_to_boot = json_is_true(zone->config, "cold") || json_get(zone->config, "kernel");

	return mounts_count_volumes(zone->config) || (asks_to_boot && !is_errand);
}

static int prepare_identity(struct vmm_launch *vmm, struct launched *launched, struct error *error)
{
	int pair[2];

	if (vmm->origin == VMM_COPY
		    ? digest_parse(vmm->template->kernel_digest, &launched->kernel, error)
		    : measure_kernel(&vmm->kernel_fd, &launched->kernel, error))
		return -1;
	if (vmm_identity_pair(pair, error))
		return -1;
	launched->identity_link = pair[0];
	vmm->identity_fd = pair[1];
	return 0;
}

static int launch_admitted(struct zone *zone, const struct launch *launch, struct zone_size size,
			   int slot, struct launched *launched, struct error *error)
{
	struct label_text label = label_format(zone->id, slot, launch->is_errand);
	scoped_spec struct spec spec = {0};
	__attribute__((cleanup(templates_close))) struct vmm_template template = VMM_NO_TEMPLATE;
	__attribute__((cleanup(close_files))) struct vmm_launch vmm = {
		.helpers = host.helpers,
		.label = label.text,
		.device_fd = host.device_fd,
		.folder_fd = -1,
		.cgroup_fd = cgroup_create(zone->cgroup, size, error),
		.kernel_fd = -1,
		.image_fd = -1,
		.disk_fd = -1,
		.stream_fd = launch->stream_fd,
		.identity_fd = -1,
		.spool_fd = -1,
		.uid = host.settings.first_uid + (uid_t)slot,
		.vcpus = size.vcpus,
		.memory_bytes = size.memory_bytes,
		.log_bytes = host.settings.log_bytes,
		.rates = rates_read(json_get(zone->config, "rates"), host.settings.rates),
		.template = &template,
	};

	if (vmm.cgroup_fd < 0 ||
	    (!launch->is_errand && dedicated_is_wanted(zone->config) &&
	     dedicated_grant(zone->id, size.vcpus, error)) ||
	    open_files(zone, launch->is_errand, &vmm, error) ||
	    launch_mounts_open(zone->config, &vmm, error) ||
	    describe_work(zone, launch, &vmm, &spec, error))
		return -1;
	if (!must_boot(zone, launch->is_errand) && templates_open(size, &template))
		vmm.origin = VMM_COPY;
	if (!launch->is_errand && identity_is_enabled() && prepare_identity(&vmm, launched, error))
		return -1;
	return vmm_launch(&vmm, &launched->process, error);
}

void launch_await_readiness(const struct zone *zone, bool is_errand)
{
	if (!must_boot(zone, is_errand))
		templates_await(size_of(zone, is_errand));
	shortage_await_memory();
}

int launch_vmm(struct zone *zone, const struct launch *launch, struct launched *launched,
	       struct error *error)
{
	struct zone_size size = size_of(zone, launch->is_errand);
	struct alcove_host_info info;

	if (zone_require_config(zone, launch->is_errand ? CONFIG_PARTLY_UNKNOWN : CONFIG_WHOLE,
				error) ||
	    host_read_info(&info, error) || (!launch->is_errand && shortage_check_disk(error)))
		return -1;

	int slot = admission_enter(size, &info, &host.settings, error);

	if (slot < 0)
		return -1;
	shortage_watch();
	if (!launch_admitted(zone, launch, size, slot, launched, error))
		return slot;
	launch_clean_up(zone, slot);
	return -1;
}

void launch_clean_up(const struct zone *zone, int slot)
{
	struct error error;

	if (dedicated_is_wanted(zone->config) || zone->config_state == CONFIG_GUESSED)
		dedicated_withdraw(zone->id);
	if (cgroup_remove(zone->cgroup, &error))
		warnx("%s", error.message);
	admission_leave(slot);
}
