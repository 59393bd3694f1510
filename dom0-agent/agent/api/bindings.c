#include "agent/api/bindings.h"

#include <err.h>
#include <poll.h>

#include "agent/audit/audit.h"
#include "agent/lifecycle/operations.h"
#include "agent/zone/snapshots.h"
#include "agent/zone/zones.h"
#include "base/scope.h"

static void abandon(const char *id)
{
	struct error error;
	scoped_zone struct zone *zone = id ? zones_acquire(id, &error) : NULL;

	if (!zone || zone->is_unbound)
		return;
	audit_record(&zone->subject, "abandoned", NULL);
	if (operation_dismiss(zone, &error))
		warnx("%s", error.message);
}

void bindings_undo(const struct request *request)
{
	struct error ignored;

	if (!request->is_binding)
		return;
	abandon(json_string(request->result, "id", NULL));
	for (const cJSON *id = json_first(request->result, "ids"); id; id = id->next)
		abandon(id->valuestring);
	if (json_get(request->result, "snapshot"))
		snapshots_abandon(json_string(request->result, "snapshot", ""), &ignored);
}

void bindings_hold(const struct request *request)
{
	struct pollfd gone = {.fd = request->reader.socket, .events = POLLRDHUP};

	if (request->is_binding && TEMP_FAILURE_RETRY(poll(&gone, 1, -1)) > 0)
		bindings_undo(request);
}

static int unbind(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	(void)error;
	zone->is_unbound = true;
	return 0;
}

static int dismiss(struct request *request, struct zone *zone, struct error *error)
{
	zone->is_unbound = true;
	if (operation_dismiss(zone, error))
		return -1;
	if (!zone->is_removed)
		json_set_string(request->result, "kept", zone->name);
	return 0;
}

const struct method binding_methods[] = {
	{"unbind", zone_params, .call_on = unbind},
	{"dismiss", zone_params, .call_on = dismiss, .is_ruling = true},
	{0},
};
