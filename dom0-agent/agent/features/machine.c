/*
 * The machine that a run gets: its cgroup, its cores, its kernel, the workload that it is to start,
 * and the spool in which its VMM leaves events for the audit log. Each is a thin row over host/,
 * model/ or audit/.
 */
#include <err.h>
#include <fcntl.h>
#include <sys/param.h>

#include "agent/audit/audit.h"
#include "agent/features/holding.h"
#include "agent/host/cgroup.h"
#include "agent/host/cores.h"
#include "agent/host/host.h"
#include "agent/host/templates.h"
#include "agent/model/workload.h"
#include "agent/zone/store.h"
#include "base/timestamp.h"

static int make_cgroup(struct launch *launch, struct error *error)
{
	launch->vmm.cgroup_fd =
		launch_keep(launch, cgroup_create(launch->zone->cgroup, launch->size, error));
	return launch->vmm.cgroup_fd < 0 ? -1 : 0;
}

/* The last agent may have died before it applied a fraction of a CPU. */
static void adopt_cgroup(struct zone *zone, const struct labelled_zone *seen)
{
	struct error error;

	(void)seen;
	if (cgroup_limit_cpus(zone->cgroup, zone->config->size.cpus, &error))
		warnx("zone %s: %s", zone->name, error.message);
}

/* This ends every helper that is left. */
static void remove_cgroup(struct zone *zone)
{
	struct error error;

	if (cgroup_remove(zone->cgroup, &error))
		warnx("%s", error.message);
}

const struct holding cgroup_holding = {
	.serves_copies = true,
	.needs_config = true,
	.acquire = make_cgroup,
	.adopt = adopt_cgroup,
	.release = remove_cgroup,
};

static int take_cores(struct launch *launch, struct error *error)
{
	if (launch->zone->config->isolation != ISOLATION_DEDICATED)
		return 0;
	return dedicated_grant(launch->zone->id, launch->size.vcpus, error);
}

static void give_cores_back(struct zone *zone)
{
	if (zone->config->isolation == ISOLATION_DEDICATED || zone->config_state == CONFIG_GUESSED)
		dedicated_withdraw(zone->id);
}

const struct holding cores_holding = {.acquire = take_cores, .release = give_cores_back};

/* A template has the supplied kernel. */
static bool must_boot(const struct zone_config *config, bool is_for_copy)
{
	return (config->cold || config->kernel) && !is_for_copy;
}

static void await_template(const struct zone *zone, struct zone_size size, bool is_for_copy)
{
	if (!must_boot(zone->config, is_for_copy))
		templates_await(size);
}

static int choose_saved(struct launch *launch, struct vmm_template *own, struct error *error)
{
	struct vmm_launch *vmm = &launch->vmm;

	vmm->origin = launch->start->origin;
	vmm->template = launch->start->saved ?: own;
	if (launch->start->saved)
		return 0;
	vmm->flags |= VMM_SUSPENSION;
	own->state_fd = launch_keep(
		launch, openat(vmm->folder_fd, STORE_SUSPENDED_NAME, O_RDWR | O_CLOEXEC));
	return own->state_fd < 0 ? error_from_errno(error, "cannot open the zone's state") : 0;
}

/* A copy does without the zone's own kernel: files must come out even if that fails. */
static int choose_kernel(struct launch *launch, struct error *error)
{
	const struct zone_config *config = launch->zone->config;
	struct vmm_template *template = launch->own;

	if (start_goes_on(launch->start))
		return choose_saved(launch, template, error);
	if (!must_boot(config, launch->start->is_for_copy)) {
		const struct image *image = config->engine.cgroup ? NULL : &launch->zone->image;
		bool is_copy =
			templates_open(launch->size, image, &launch->vmm, &launch->spec, template);

		launch->vmm.origin = is_copy ? VMM_COPY : VMM_BOOT;
		launch->vmm.template = template;
		launch_keep(launch, template->zone_fd);
		launch_keep(launch, template->state_fd);
	} else if (config->kernel && !launch->start->is_for_copy) {
		/* Without blocking, since a path that a client gave may name a FIFO. */
		launch->vmm.kernel_fd = launch_keep(
			launch, open(config->kernel, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
		if (launch->vmm.kernel_fd < 0)
			return error_from_errno(error, "the zone's kernel: cannot open %s",
						config->kernel);
	}
	if (spec_find(&launch->spec, ALCOVE_SPEC_TRUST) &&
	    !(launch->vmm.origin == VMM_COPY && template->has_host_roots))
		host_add_roots(&launch->spec);
	return 0;
}

const struct holding kernel_holding = {
	.serves_copies = true,
	.own_bytes = sizeof(struct vmm_template),
	.await = await_template,
	.acquire = choose_kernel,
};

/* A suspension counts, like a pause. */
static uint64_t time_left_ms(const struct zone *zone)
{
	int64_t used_ms = zone->status.state == ZONE_SUSPENDED
				  ? timestamp_now() - zone->status.started_ms
				  : 0;
	int64_t left_ms = (int64_t)zone->config->timeout_ms - MAX(used_ms, 0);

	return zone->config->timeout_ms ? (uint64_t)MAX(left_ms, 1) : 0;
}

static int describe_workload(struct launch *launch, struct error *error)
{
	const struct zone_config *config = launch->zone->config;
	const struct start *start = launch->start;
	struct vmm_launch *vmm = &launch->vmm;

	if (start->describe)
		return start->describe(start->bundle, launch->zone, &launch->spec, &vmm->flags,
				       error);
	if (start->is_for_copy) {
		vmm->flags = VMM_UNRECORDED;
		workload_idle_spec(config, &launch->spec);
		return 0;
	}
	if (config->process.interactive)
		vmm->flags = VMM_STDIN |
			     (start->ends_input && !config->process.tty ? VMM_STDIN_ONCE : 0);
	if (config_is_disposable(config)) {
		vmm->flags |= VMM_DISPOSABLE;
		spec_add(&launch->spec, ALCOVE_SPEC_DISPOSABLE, "");
	}
	vmm->timeout_ms = time_left_ms(launch->zone);
	if (!start_goes_on(start))
		workload_main_spec(config, &launch->zone->image, start->window, &launch->spec);
	else if (start->has_new_hostname)
		spec_add(&launch->spec, ALCOVE_SPEC_HOSTNAME, config->hostname);
	return 0;
}

const struct holding workload_holding = {.serves_copies = true, .acquire = describe_workload};

static int open_spool(struct launch *launch, struct error *error)
{
	(void)error;
	launch->vmm.spool_fd =
		launch_keep(launch, audit_open_spool(&launch->zone->subject, AUDIT_VMM));
	if (launch->vmm.spool_fd >= 0)
		spec_add(&launch->spec, ALCOVE_SPEC_REPORT_PROGRAMS, "");
	return 0;
}

static void adopt_spools(struct zone *zone, const struct labelled_zone *seen)
{
	(void)seen;
	audit_adopt(&zone->subject);
}

static void empty_spools(struct zone *zone)
{
	audit_end_run(&zone->subject);
}

const struct holding audit_holding = {
	.acquire = open_spool,
	.adopt = adopt_spools,
	.release = empty_spools,
};
