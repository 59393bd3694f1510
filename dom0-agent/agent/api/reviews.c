/*
 * The methods for review mounts. The client reads the zone's export and writes the host's files,
 * with its own rights, so the agent only connects the two and keeps the record.
 */
#include <errno.h>

#include "agent/api/copies.h"
#include "agent/audit/audit.h"
#include "agent/features/review.h"
#include "agent/model/mounts.h"

static int connect_client(struct request *request, struct zone *zone, struct file_copy copy,
			  struct error *error)
{
	if (!config_has_reviews(zone->config))
		return error_set(
			error, EINVAL,
			"zone %s has no review mount; give it one with -v HOST:PATH:review",
			zone->name);
	if (copies_begin(request, zone, &copy, error))
		return -1;

	int shown = review_open_shown(zone, error);

	if (shown >= 0) {
		request_give_fd(request, shown);
		mounts_describe_reviews(zone->config, request->result);
		json_set_string(request->result, "name", zone->name);
		json_set_integer(request->result, "own_run", (int64_t)copy.own_run);
		return copies_finish(request, zone, &copy, error);
	}
	if (copy.own_run)
		operation_end_copy(zone, &copy, &(struct error){0});
	return -1;
}

static int show(struct request *request, struct zone *zone, struct error *error)
{
	return connect_client(request, zone, (struct file_copy){0}, error);
}

static int apply(struct request *request, struct zone *zone, struct error *error)
{
	return connect_client(request, zone, (struct file_copy){.is_inward = true}, error);
}

static int discard(struct request *request, struct zone *zone, struct error *error)
{
	struct file_copy copy = {.is_inward = true, .only_discards = true};

	return connect_client(request, zone, copy, error);
}

static int note(struct request *request, struct zone *zone, struct error *error)
{
	cJSON *details = cJSON_Duplicate(request->params, true);
	uint64_t own_run = (uint64_t)json_integer(request->params, "own_run", 0);

	(void)error;
	if (own_run && own_run == zone->run.serial && !zone_has_run(zone) &&
	    !json_integer(details, "remaining", 1))
		review_note_none_left(zone);
	cJSON_DeleteItemFromObject(details, "zone");
	cJSON_DeleteItemFromObject(details, "own_run");
	audit_record(&zone->subject, "changes", details);
	return 0;
}

static const char *const actions[] = {"found", "shown", "applied", "discarded", NULL};
static const char *const statuses[] = {"A", "M", "D", NULL};

static const struct field change_fields[] = {
	{"status", FIELD_STRING, .choices = statuses, .is_required = true},
	{"path", FIELD_STRING, .is_required = true},
	{0},
};

static const struct field note_params[] = {
	ZONE_PARAM,
	{"own_run", FIELD_INTEGER, .max = UNITS_MAX},
	{"action", FIELD_STRING, .choices = actions, .is_required = true},
	{"count", FIELD_INTEGER, .max = UNITS_MAX, .is_required = true},
	{"remaining", FIELD_INTEGER, .max = UNITS_MAX, .is_required = true},
	{"is_whole", .type = FIELD_BOOL},
	{"changes", FIELD_OBJECT, FIELD_LIST, .members = change_fields},
	{0},
};

const struct method review_methods[] = {
	{"changes", zone_params, .call_on = show},
	{"apply", zone_params, .call_on = apply},
	{"discard", zone_params, .call_on = discard},
	{"changes.note", note_params, .call_on = note, .recording = RECORD_NO_PARAMS},
	{0},
};
