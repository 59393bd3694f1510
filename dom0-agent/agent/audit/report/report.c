#include "agent/audit/report/report.h"

#include <errno.h>

#include "agent/audit/report/history.h"
#include "agent/audit/verify.h"

#define REPORT_VERSION 1

struct search {
	const char *reference;
	struct subject by_name, by_id;
	bool has_existed, is_ambiguous;
};

/* A creation that failed has records too, and a removed zone's last ones may come late. */
static bool shows_owner_of_name(const char *type)
{
	return !strcmp(type, "defined") || !strcmp(type, "started") || !strcmp(type, "stopped");
}

static int consider(void *context, const struct line_reader *reader, struct error *error)
{
	struct search *search = context;
	struct record_head record;
	const struct subject *zone = &record.subject;

	(void)error;
	if (!strstr(reader->line, search->reference) || !record_parse(reader->line, &record) ||
	    !zone->id[0])
		return 0;
	if (!strcmp(zone->name, search->reference) &&
	    (shows_owner_of_name(record.type) || !search->has_existed)) {
		search->by_name = *zone;
		search->has_existed = shows_owner_of_name(record.type);
	}
	if (!strncmp(zone->id, search->reference, strlen(search->reference))) {
		search->is_ambiguous |=
			search->by_id.id[0] && strcmp(search->by_id.id, zone->id) != 0;
		search->by_id = *zone;
	}
	return 0;
}

int report_find_zone(const struct audit_snapshot *snapshot, const char *reference,
		     const struct subject *existing, struct subject *zone, struct error *error)
{
	struct search search = {.reference = reference};
	bool is_exact = existing &&
			(!strcmp(existing->name, reference) || !strcmp(existing->id, reference));

	if (*reference && !is_exact && audit_snapshot_visit(snapshot, consider, &search, error))
		return -1;
	/* A whole id cannot be taken over by a zone that is named after it. */
	if (search.by_name.id[0] && strcmp(search.by_id.id, reference) != 0)
		*zone = search.by_name;
	else if (existing)
		*zone = *existing;
	else if (search.is_ambiguous)
		return error_set(error, EINVAL, "the ids of several zones start with '%s'",
				 reference);
	else if (search.by_id.id[0])
		*zone = search.by_id;
	else
		return error_set(error, ESRCH, "the audit log has no record of zone '%.140s'",
				 reference);
	return 0;
}

static int take_line(void *history, const struct line_reader *reader, struct error *error)
{
	(void)error;
	history_take(history, reader->line);
	return 0;
}

/* By these, the report can be held against a copy of the log. */
static void describe_extent(const struct seal *extent, cJSON *log)
{
	json_set_integer(log, "first", (int64_t)extent->first);
	json_set_integer(log, "last", (int64_t)extent->last.seq);
	json_set_string(log, "hash", extent->last.hash.text);
}

cJSON *report_make(const struct audit_snapshot *snapshot, EVP_PKEY *key, const struct subject *zone,
		   const char *state, struct error *error)
{
	scoped_json cJSON *findings = cJSON_CreateObject();

	/* Otherwise an edit of the log would come out with a good signature. */
	if (verify_log(snapshot, key, findings, error))
		return NULL;

	cJSON *report = cJSON_CreateObject();
	struct history *history = history_begin(zone);
	int result = audit_snapshot_visit(snapshot, take_line, history, error);

	json_set_string(report, "type", "report");
	json_set_integer(report, "version", REPORT_VERSION);
	json_set_string(report, "time", timestamp_format(timestamp_now()).text);
	describe_extent(&snapshot->extent, json_ensure_object(report, "log"));
	json_set_string(report, "zone", zone->id);
	json_set_string(report, "name", zone->name);
	json_set_string(report, "state", state);
	history_end(history, cJSON_GetStringValue(json_first(findings, "problems")), report);
	if (!result)
		return report;
	cJSON_Delete(report);
	return NULL;
}
