/*
 * The verbs that make containers and start them. An engine puts a container into a pod by naming
 * the namespaces of another's process, which here is a stand-in. Such a container joins the other's
 * zone.
 */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/values.h"
#include "oci/bundle.h"
#include "oci/cgroup.h"
#include "oci/container.h"
#include "oci/hooks.h"
#include "oci/log.h"
#include "oci/stand_in.h"
#include "oci/systemd.h"
#include "oci/teardown.h"
#include "oci/verb.h"

static char *namespace_of(const cJSON *container, const char *name)
{
	return memory_printf("/proc/%d/ns/%s", (int)json_integer(container, "pid", 0), name);
}

static const cJSON *find_owner(const cJSON *container, const char *path, const char *name)
{
	for (; container; container = container->next) {
		scoped_memory char *own = namespace_of(container, name);

		if (!strcmp(own, path) && json_get(container, "zone") &&
		    !container_is(container, "stopped"))
			break;
	}
	return container;
}

static bool has_network_of(const cJSON *container, const char *path)
{
	scoped_memory char *own = namespace_of(container, "net");
	struct stat one, other;

	return !stat(own, &one) && !stat(path ?: "/proc/self/ns/net", &other) &&
	       one.st_ino == other.st_ino;
}

/* If it joins a zone, adds the "zone" and "joins" of container.create to params. */
static int pod_find(const cJSON *bundle, cJSON *params, struct error *error)
{
	static const struct {
		const char *type, *name;
	} shareable[] = {{"network", "net"}, {"pid", "pid"}, {"ipc", "ipc"}, {"uts", "uts"}};
	scoped_json cJSON *containers = NULL;
	const cJSON *sibling = NULL;

	for (size_t i = 0; i < ARRAY_LENGTH(shareable); i++) {
		const char *path = bundle_namespace_path(bundle, shareable[i].type);

		if (!path || strncmp(path, "/proc/", strlen("/proc/")) != 0)
			continue;
		containers = containers ?: containers_list();

		const cJSON *owner = find_owner(containers->child, path, shareable[i].name);

		if (!owner)
			continue;
		if (sibling &&
		    !cJSON_Compare(json_get(sibling, "zone"), json_get(owner, "zone"), true))
			return error_set(error, ENOTSUP,
					 "a container cannot share namespaces with two zones");
		sibling = owner;
		json_set_string(params, "zone", json_string(owner, "zone", ""));
		json_set_integer(json_ensure_object(params, "joins"), shareable[i].type,
				 json_integer(owner, "process", 0));
	}
	if (sibling && !has_network_of(sibling, bundle_namespace_path(bundle, "network")))
		return error_set(
			error, ENOTSUP,
			"containers that share any namespace are in one zone, so they must share the network too");
	return 0;
}

static void keep(cJSON *json, const char *key, const cJSON *value)
{
	if (value)
		json_set(json, key, cJSON_Duplicate(value, true));
}

static int prepare_host(const struct stand_in_plan *plan, const cJSON *options,
			struct container *container, struct stand_in *stand_in, struct error *error)
{
	const cJSON *system = json_get(plan->bundle, "linux");
	bool uses_systemd = json_is_true(options, "systemd_cgroup");

	if (cgroup_prepare(container->json, json_string(system, "cgroupsPath", ""), uses_systemd,
			   error) ||
	    stand_in_make(plan, stand_in, error))
		return -1;
	container_set_stand_in(container->json, stand_in->pid);
	if (container_save(container, error) ||
	    (uses_systemd && systemd_start_scope(container->json, stand_in->pid, error)))
		return -1;
	return cgroup_limit(container->json, json_get(system, "resources"), error);
}

struct creation {
	const cJSON *params;
	struct answer answer;
	struct error error;
	int result;
};

static void *ask_for_container(void *argument)
{
	struct creation *creation = argument;
	scoped_fd int mount_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

	creation->result = agent_call("container.create", creation->params, mount_namespace,
				      &creation->answer, &creation->error);
	return NULL;
}

/* Docker sets the network up in a hook, which takes longer than the zone and has no need of it. */
static int ask_while_hooks_run(cJSON *json, const cJSON *bundle, const struct stand_in *stand_in,
			       struct creation *creation, struct error *error)
{
	scoped_json cJSON *check = cJSON_CreateObject();
	pthread_t asker;

	json_set(check, "bundle", cJSON_CreateObjectReference(bundle->child));
	if (agent_call("container.check", check, -1, NULL, error))
		return -1;
	keep(json, "hooks", json_get(bundle, "hooks"));
	if (pthread_create(&asker, NULL, ask_for_container, creation))
		return error_set(error, EAGAIN, "cannot start a thread");

	bool has_failed = stand_in_await_root(stand_in, error) ||
			  hooks_run(json, "prestart", error) ||
			  hooks_run(json, "createRuntime", error);

	pthread_join(asker, NULL);
	return has_failed ? -1 : 0;
}

static int create_in_zone(cJSON *json, const cJSON *bundle, const struct stand_in *stand_in,
			  cJSON *params, struct error *error)
{
	scoped_memory char *cgroup =
		memory_printf("%s/" CGROUP_ZONE_CHILD, json_string(json, "cgroup", ""));
	struct creation creation = {params, ANSWER_NONE, .result = 0};
	int result;

	keep(params, "id", json_get(json, "id"));
	json_set(params, "bundle", cJSON_CreateObjectReference(bundle->child));
	json_set_string(params, "cgroup", cgroup);
	json_set_integer(params, "stand_in", stand_in->pid);
	stand_in_describe(stand_in, params);
	if (json_first(bundle, "hooks")) {
		result = ask_while_hooks_run(json, bundle, stand_in, &creation, error);
	} else {
		ask_for_container(&creation);
		result = stand_in_await_root(stand_in, error);
	}

	scoped_answer struct answer answer = creation.answer;

	if (creation.result) {
		*error = creation.error;
		return -1;
	}
	keep(json, "zone", json_get(answer.result, "zone"));
	keep(json, "process", json_get(answer.result, "process"));
	return result ?: stand_in_connect(stand_in, &answer, error);
}

static int build(const cJSON *options, bool is_detached, struct container *container,
		 struct stand_in *stand_in, struct error *error)
{
	const char *given = json_string(options, "bundle", ".");
	scoped_memory char *folder = realpath(given, NULL);

	if (!folder)
		return error_from_errno(error, "cannot open the bundle %s", given);

	scoped_json cJSON *bundle = bundle_read(folder, error), *params = cJSON_CreateObject();
	cJSON *json = container->json;
	struct stand_in_plan plan = {json, bundle, json_get(bundle, "process"),
				     json_string(options, "console_socket", NULL),
				     .is_detached = is_detached};

	if (!bundle)
		return -1;
	for (const cJSON *each = json_first(options, "annotations"); each; each = each->next)
		keep(json_ensure_object(bundle, "annotations"), each->string, each);
	json_set_string(json, "bundle", folder);
	json_set_string(json, "created", timestamp_format(timestamp_now()).text);
	keep(json, "rootfs", json_get(json_get(bundle, "root"), "path"));
	keep(json, "annotations", json_get(bundle, "annotations"));
	keep(json, "settings", plan.settings);
	if (pod_find(bundle, params, error))
		return -1;
	plan.owns_network = !json_get(params, "zone") && bundle_namespace_path(bundle, "network");
	if (prepare_host(&plan, options, container, stand_in, error) ||
	    create_in_zone(json, bundle, stand_in, params, error))
		return -1;
	json_set_string(json, "phase", "created");
	return container_save(container, error)
		       ? -1
		       : stand_in_write_pid(stand_in, json_string(options, "pid_file", NULL),
					    error);
}

static int give_up(const struct container *container, const struct stand_in *stand_in)
{
	struct error error;

	if (teardown_run(container, &error))
		log_message("warning", error.message);
	if (stand_in->pid > 0)
		waitpid(stand_in->pid, NULL, WNOHANG);
	return -1;
}

static int release(struct container *container, struct error *error)
{
	cJSON *json = container->json;
	scoped_json cJSON *params = container_target(json);
	scoped_memory char *path =
		memory_printf("/proc/%d/ns/net", (int)json_integer(json, "pid", 0));
	scoped_fd int network = open(path, O_RDONLY | O_CLOEXEC);

	if (!hooks_run(json, "startContainer", error) &&
	    !agent_call("container.start", params, network, NULL, error)) {
		json_set_string(json, "phase", "running");
		if (!container_save(container, error) && !hooks_run(json, "poststart", error))
			return 0;
	}
	teardown_kill(json);
	return -1;
}

static int create(const struct invocation *invocation, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;
	scoped_stand_in struct stand_in stand_in = STAND_IN_NONE;

	if (container_create(invocation->operands[0], &container, error))
		return -1;
	return build(invocation->params, true, &container, &stand_in, error)
		       ? give_up(&container, &stand_in)
		       : 0;
}

static int start(const struct invocation *invocation, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;

	if (container_lock(invocation->operands[0], &container, error))
		return -1;

	const char *status = container_status(container.json);

	if (!strcmp(status, "created"))
		return release(&container, error);
	if (!strcmp(status, "stopped"))
		return error_set(error, EBUSY, "cannot start a container that has stopped");
	if (!strcmp(status, "running"))
		return error_set(error, EBUSY, "cannot start an already running container");
	return error_set(error, EBUSY, "cannot start a container in the %s state", status);
}

static int run(const struct invocation *invocation, struct error *error)
{
	const char *id = invocation->operands[0];
	bool is_detached = json_is_true(invocation->params, "detach");
	scoped_container struct container container = CONTAINER_NONE;
	scoped_stand_in struct stand_in stand_in = STAND_IN_NONE;

	if (container_create(id, &container, error))
		return -1;
	if (build(invocation->params, is_detached, &container, &stand_in, error) ||
	    release(&container, error))
		return give_up(&container, &stand_in);
	if (is_detached)
		return 0;

	bool has_terminal = json_is_true(json_get(container.json, "settings"), "terminal");

	container_close(&container);

	int code = stand_in_await(&stand_in, has_terminal);

	/* Another verb may have deleted it meanwhile, and the id may be in use again. */
	if (!json_is_true(invocation->params, "keep") && !container_lock(id, &container, error) &&
	    json_integer(container.json, "pid", 0) == stand_in.pid)
		give_up(&container, &STAND_IN_NONE);
	return code;
}

/* clang-format off */
#define CREATE_OPTIONS PROCESS_OPTIONS, \
	{"bundle", 'b', "PATH", "bundle", value_string, "The bundle's folder (default .)", false}, \
	{"no-pivot", 0, NULL, "no_pivot", NULL, NULL, false}, \
	{"no-new-keyring", 0, NULL, "no_new_keyring", NULL, NULL, false}
/* clang-format on */

static const struct cli_option create_options[] = {CREATE_OPTIONS, {0}};

static const struct cli_option run_options[] = {
	CREATE_OPTIONS,
	DETACH_OPTION,
	{"keep", 0, NULL, "keep", NULL, "Do not delete it when it ends", false},
	{"no-subreaper", 0, NULL, "no_subreaper", NULL, NULL, false},
	{0},
};

const struct verb create_verbs[] = {
	{"create", "ID", "Create a container, whose command waits for start", create_options, 1, 1,
	 create},
	{"start", "ID", "Let a created container's command run", NULL, 1, 1, start},
	{"run", "ID", "Create a container, start it, and wait for it", run_options, 1, 1, run},
	{0},
};
