/* The methods for private networks. */
#include "agent/api/request.h"
#include "agent/lifecycle/members.h"
#include "agent/lifecycle/suspension.h"
#include "agent/model/membership.h"

static const char *name_in(const struct request *request)
{
	return json_string(request->params, "name", "");
}

static int create(struct request *request, struct error *error)
{
	return networks_create(name_in(request), json_string(request->params, "subnet", NULL),
			       error);
}

static int list(struct request *request, struct error *error)
{
	(void)error;
	return request_answer(request, CONFIG_KEY(networks), networks_list());
}

static int remove_network(struct request *request, struct error *error)
{
	return networks_remove(name_in(request), error);
}

/* A zone that is to wake for its peers must go to sleep knowing of them. */
static int connect_zone(struct request *request, struct zone *zone, struct error *error)
{
	struct joining joining = {0};

	request_decode(request, &joining);
	return suspension_attend(zone, request->caller.socket, error)
		       ?: members_connect(zone, joining, error);
}

static int disconnect_zone(struct request *request, struct zone *zone, struct error *error)
{
	return members_disconnect(zone, name_in(request), error);
}

/* clang-format off */
#define NAME_PARAM(...) {"name", __VA_ARGS__, .is_required = true, .check = membership_check_network}
/* clang-format on */

static const struct field create_params[] = {
	NAME_PARAM(FIELD_STRING), {"subnet", FIELD_STRING, .check = membership_check_subnet}, {0}};
static const struct field remove_params[] = {NAME_PARAM(FIELD_STRING), {0}};
static const struct field disconnect_params[] = {ZONE_PARAM, NAME_PARAM(FIELD_STRING), {0}};

static const struct field connect_params[] = {
	ZONE_PARAM,
	NAME_PARAM(INTO(struct joining, network)),
	{"aliases", INTO_LIST(struct joining, aliases), .check = membership_check_alias},
	{0},
};

const struct method network_methods[] = {
	{"network.create", create_params, .call = create},
	{"network.list", no_params, .call = list, .recording = RECORD_NEVER},
	{"network.remove", remove_params, .call = remove_network},
	{"network.connect", connect_params, .call_on = connect_zone, .is_ruling = true},
	{"network.disconnect", disconnect_params, .call_on = disconnect_zone, .is_ruling = true},
	{0},
};
