#include "agent/engine/containers.h"

#include <err.h>
#include <sys/param.h>

#include "agent/engine/bundle_check.h"
#include "agent/engine/uplink.h"
#include "agent/features/secrets/grants.h"
#include "agent/features/storage.h"
#include "agent/host/host.h"
#include "agent/zone/control.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/scope.h"

/* A container that has not asked for so long has ended. */
#define CLAIM_LIFETIME_MS 15000

static int require_engines(const struct zone *zone, struct error *error)
{
	if (!zone->config->engine.cgroup)
		return error_set(error, EINVAL, "zone %s is not a container engine's", zone->name);
	return control_require_running(zone, error);
}

struct zone_config *containers_make_config(const struct bundle *bundle, struct engine_place place,
					   struct error *error)
{
	struct error ignored;
	scoped_zone struct zone *namesake = zones_acquire(bundle->id, &ignored);
	/* An engine's ids are unique only within one of its namespaces. */
	bool is_free = !words_check_name(bundle->id, &ignored) &&
		       !(namesake && !strcmp(namesake->name, bundle->id));
	struct alcove_host_info info;

	if (host_read_info(&info, error))
		return NULL;
	return annotations_make_config(bundle->document, is_free ? bundle->id : NULL, place, &info,
				       error);
}

static uint32_t stream_flags(const struct bundle *bundle)
{
	return bundle_stream_flags(json_get(bundle->document, "process"), bundle->streams);
}

static int describe_first(const void *bundle, const struct zone *zone, struct spec *spec,
			  uint32_t *flags, struct error *error)
{
	*flags = VMM_DISPOSABLE | VMM_UNLOGGED | stream_flags(bundle);
	return bundle_describe(bundle, zone, spec, error);
}

void containers_describe_first(const struct bundle *bundle, struct start *start)
{
	start->describe = describe_first;
	start->bundle = bundle;
}

static uint32_t add_process(struct zone *zone, uint32_t flags, struct spec *spec, int stream_fd,
			    int *exit_code, struct error *error)
{
	struct vmm_request order = {.verb = VMM_EXEC, .flags = flags | VMM_AWAIT_START};
	struct vmm_reply reply;

	if (grants_add_to_spec(zone, spec, error))
		return 0;
	if (!control_call(zone, &order, stream_fd, spec, &reply, error))
		return reply.process;
	if (error->code == ENOENT || error->code == EACCES)
		*exit_code = error->code == ENOENT ? ALCOVE_CODE_NOT_FOUND : ALCOVE_CODE_CANNOT_RUN;
	return 0;
}

uint32_t containers_add(struct zone *zone, const struct bundle *bundle, int stream_fd,
			int *exit_code, struct error *error)
{
	scoped_spec struct spec spec = {0};
	uint32_t process = 0;

	if (require_engines(zone, error))
		return 0;
	if (!bundle_describe(bundle, zone, &spec, error))
		process = add_process(zone, VMM_NEW_CONTAINER | stream_flags(bundle), &spec,
				      stream_fd, exit_code, error);
	if (!process)
		trees_release(zone, bundle->id);
	return process;
}

uint32_t containers_exec(struct zone *zone, uint32_t container, const cJSON *process,
			 struct bundle_streams streams, int stream_fd, int *exit_code,
			 struct error *error)
{
	scoped_spec struct spec spec = {0};

	if (require_engines(zone, error) || bundle_check_process(process, error) ||
	    bundle_describe_process(process, streams, &spec, error))
		return 0;
	spec_add_format(&spec, ALCOVE_SPEC_CONTAINER, "%u", container);
	return add_process(zone, bundle_stream_flags(process, streams), &spec, stream_fd, exit_code,
			   error);
}

uint32_t containers_dial(struct zone *zone, uint32_t container, uint16_t port, int stream_fd,
			 struct error *error)
{
	struct vmm_request order = {.verb = VMM_EXEC,
				    .flags = VMM_BOUND | VMM_STDIN | VMM_STDIN_ONCE |
					     VMM_AWAIT_START};
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	spec_add_format(&spec, ALCOVE_SPEC_DIAL, "%u", port);
	spec_add_format(&spec, ALCOVE_SPEC_CONTAINER, "%u", container);
	spec_add(&spec, ALCOVE_SPEC_STDIN, "");
	if (require_engines(zone, error) ||
	    control_call(zone, &order, stream_fd, &spec, &reply, error))
		return 0;
	return reply.process;
}

/* The figures are charged to dom0's cgroups, so together they must not exceed what the zone holds.
 */
static uint64_t admit_claim(struct run *run, uint32_t container, uint64_t bytes,
			    uint64_t held_bytes)
{
	struct memory_claim *own = NULL, *oldest = run->claims;
	uint64_t now_ms = clock_monotonic_ms();

	for (struct memory_claim *each = run->claims; each < run->claims + RUN_MAX_CLAIMS; each++) {
		if (each->container == container)
			own = each;
		else if (now_ms - each->time_ms < CLAIM_LIFETIME_MS)
			held_bytes -= MIN(held_bytes, each->kib * KIB);
		if (each->time_ms < oldest->time_ms)
			oldest = each;
	}
	bytes = MIN(bytes, held_bytes);
	*(own ?: oldest) =
		(struct memory_claim){container, (uint32_t)MIN(bytes / KIB, UINT32_MAX), now_ms};
	return bytes;
}

/* usage may be NULL. */
static int adjust(struct zone *zone, uint32_t container, const struct spec *spec,
		  struct alcove_usage *usage, struct error *error)
{
	struct vmm_request order = {.verb = VMM_ADJUST, .process = container};
	struct vmm_reply reply;

	if (require_engines(zone, error) || control_call(zone, &order, -1, spec, &reply, error))
		return -1;
	if (usage) {
		*usage = reply.usage;
		usage->memory_bytes = admit_claim(&zone->run, container, usage->memory_bytes,
						  reply.resident_bytes);
	}
	return 0;
}

static int follow_network(struct zone *zone, uint32_t container, int network_namespace,
			  struct spec *spec, struct error *error)
{
	if (require_engines(zone, error))
		return -1;
	if (container != ALCOVE_MAIN_PROCESS || zone->config->network != NETWORK_ENGINE)
		return 0;
	return uplink_follow(zone, network_namespace, spec, error);
}

/* Only now is the network whole: some engines set it up after the container is created. */
int containers_start(struct zone *zone, uint32_t container, int network_namespace,
		     struct error *error)
{
	scoped_spec struct spec spec = {0};

	if (follow_network(zone, container, network_namespace, &spec, error))
		return -1;
	spec_add(&spec, ALCOVE_SPEC_RELEASE, "");
	return adjust(zone, container, &spec, NULL, error);
}

int containers_follow_network(struct zone *zone, uint32_t container, int network_namespace,
			      struct error *error)
{
	scoped_spec struct spec spec = {0};
	uint64_t serial = zone->run.serial;

	if (!follow_network(zone, container, network_namespace, &spec, error) &&
	    !(spec.length && adjust(zone, container, &spec, NULL, error)))
		return 0;
	/* No engine waits for the outcome. */
	if (error->code != EBUSY && zone_run_goes_on(zone, serial))
		warnx("zone %s: %s", zone->name, error->message);
	return -1;
}

int containers_update(struct zone *zone, uint32_t container, const cJSON *resources,
		      struct error *error)
{
	scoped_spec struct spec spec = {0};

	if (bundle_check_resources(resources, error) ||
	    bundle_describe_resources(resources, zone, container == ALCOVE_MAIN_PROCESS, &spec,
				      error))
		return -1;
	return adjust(zone, container, &spec, NULL, error);
}

int containers_freeze(struct zone *zone, uint32_t container, bool is_frozen, struct error *error)
{
	scoped_spec struct spec spec = {0};

	spec_add_format(&spec, ALCOVE_SPEC_CGROUP, "cgroup.freeze=%d", is_frozen);
	return adjust(zone, container, &spec, NULL, error);
}

int containers_signal(struct zone *zone, uint32_t container, int signal, struct error *error)
{
	scoped_spec struct spec spec = {0};

	spec_add_format(&spec, ALCOVE_SPEC_SIGNAL_ALL, "%d", signal);
	return adjust(zone, container, &spec, NULL, error);
}

int containers_measure(struct zone *zone, uint32_t container, struct alcove_usage *usage,
		       struct error *error)
{
	return adjust(zone, container, &(struct spec){0}, usage, error);
}
