/* The methods for forks, snapshots and suspension. */
#include "agent/lifecycle/forks.h"
#include "agent/api/request.h"
#include "agent/lifecycle/suspension.h"
#include "agent/model/words.h"
#include "agent/zone/control.h"
#include "agent/zone/snapshots.h"

static struct brood decode_brood(struct request *request)
{
	request->is_binding = json_is_true(request->params, "bound");
	return (struct brood){json_integer(request->params, "count", 1),
			      json_string(request->params, CONFIG_KEY(name), NULL),
			      json_get(request->params, CONFIG_KEY(publish)),
			      request->caller.socket, json_ensure_array(request->result, "ids")};
}

static int fork_zone(struct request *request, struct zone *zone, struct error *error)
{
	struct brood brood = decode_brood(request);

	return forks_make(zone, &brood, error);
}

static int suspend(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	return suspension_begin(zone, 0, error);
}

static int resume(struct request *request, struct zone *zone, struct error *error)
{
	return suspension_end(zone, request->caller.socket, error)
		       ?: control_require_running(zone, error);
}

static int create_snapshot(struct request *request, struct zone *zone, struct error *error)
{
	const char *name = json_string(request->params, "name", "");

	if (forks_take_snapshot(zone, name, request->caller.socket, error))
		return -1;
	json_set_string(request->result, "snapshot", name);
	request->is_binding = json_is_true(request->params, "bound");
	return 0;
}

static int restore_snapshot(struct request *request, struct error *error)
{
	struct brood brood = decode_brood(request);

	return forks_restore(json_string(request->params, "snapshot", ""), &brood, error);
}

static int list_snapshots(struct request *request, struct error *error)
{
	(void)error;
	return request_answer(request, "snapshots", snapshots_list());
}

static int remove_snapshot(struct request *request, struct error *error)
{
	return snapshots_remove(json_string(request->params, "name", ""), error);
}

static int unbind_snapshot(struct request *request, struct error *error)
{
	return snapshots_unbind(json_string(request->params, "name", ""), error);
}

/* clang-format off */
#define SNAPSHOT_PARAM(key) {key, FIELD_STRING, .is_required = true, .check = words_check_name}
#define BROOD_PARAMS {"count", FIELD_INTEGER, .min = 1, .max = FORKS_MAX}, \
		     {"name", FIELD_STRING, .check = words_check_name}, \
		     {"publish", FIELD_STRING, .shape = FIELD_LIST}, BOUND_PARAM
/* clang-format on */

static const struct field fork_params[] = {ZONE_PARAM, BROOD_PARAMS, {0}};
static const struct field create_params[] = {ZONE_PARAM, SNAPSHOT_PARAM("name"), BOUND_PARAM, {0}};
static const struct field restore_params[] = {SNAPSHOT_PARAM("snapshot"), BROOD_PARAMS, {0}};
static const struct field name_params[] = {SNAPSHOT_PARAM("name"), {0}};

const struct method fork_methods[] = {
	{"fork", fork_params, .call_on = fork_zone},
	{"suspend", zone_params, .call_on = suspend, .is_ruling = true},
	{"resume", zone_params, .call_on = resume},
	{"snapshot.create", create_params, .call_on = create_snapshot},
	{"snapshot.restore", restore_params, .call = restore_snapshot},
	{"snapshot.list", no_params, .call = list_snapshots, .recording = RECORD_NEVER},
	{"snapshot.remove", name_params, .call = remove_snapshot},
	{"snapshot.unbind", name_params, .call = unbind_snapshot},
	{0},
};
