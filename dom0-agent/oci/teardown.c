#include "oci/teardown.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/scope.h"
#include "oci/agent.h"
#include "oci/cgroup.h"
#include "oci/hooks.h"
#include "oci/log.h"

#define KILL_TIMEOUT_MS 10000

bool teardown_await(const cJSON *json, int timeout_ms)
{
	scoped_fd int pidfd = container_open_stand_in(json);

	return pidfd < 0 ||
	       poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, timeout_ms) > 0;
}

void teardown_kill(const cJSON *json)
{
	scoped_fd int pidfd = container_open_stand_in(json);

	if (pidfd >= 0 && !pidfd_send_signal(pidfd, SIGKILL, NULL, 0))
		teardown_await(json, KILL_TIMEOUT_MS);
}

/* Without an agent, removing the cgroup still ends a zone, and a pod lets go of all when it ends.
 */
static void leave_zone(const cJSON *json)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	struct error ignored;

	json_set_string(params, "zone", json_string(json, "zone", ""));
	if (container_is_first(json))
		json_set_bool(params, "force", true);
	else
		json_set_string(params, "id", json_string(json, "id", ""));
	agent_call(container_is_first(json) ? "remove" : "container.release", params, -1, NULL,
		   &ignored);
}

int teardown_run(const struct container *container, struct error *error)
{
	const cJSON *json = container->json;

	teardown_kill(json);
	if (json_get(json, "zone"))
		leave_zone(json);
	if (cgroup_remove(json, error))
		return -1;
	if (hooks_run(json, "poststop", error))
		log_message("warning", error->message);
	return container_remove(container, error);
}
