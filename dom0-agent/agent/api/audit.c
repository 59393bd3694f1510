/* The methods that read, sum up and verify the audit log, and the one for metrics. */
#include <sys/socket.h>

#include "agent/api/metrics.h"
#include "agent/api/request.h"
#include "agent/audit/audit.h"
#include "agent/audit/redact.h"
#include "agent/audit/report/report.h"
#include "agent/audit/report/signature.h"
#include "agent/audit/report/usage.h"
#include "agent/audit/verify.h"
#include "agent/zone/zones.h"
#include "base/scope.h"

#define BATCH_BYTES (64 * KIB)

struct export
{
	int socket;
	const char *zone;	     /* a name or the start of an id; NULL for all records */
	struct timestamp_text since; /* empty for all records */
	bool knows_zone;
	struct byte_queue batch;
};

static int flush(struct export *export, struct error *error)
{
	for (struct byte_queue *batch = &export->batch; batch->length;) {
		ssize_t count = TEMP_FAILURE_RETRY(
			send(export->socket, byte_queue_front(batch), batch->length, MSG_NOSIGNAL));

		if (count < 0)
			return error_from_errno(error, "cannot send the records");
		byte_queue_drop(batch, (size_t)count);
	}
	return 0;
}

static bool is_of_zone(const struct record_head *record, const char *zone)
{
	return record->subject.id[0] && (!strcmp(record->subject.name, zone) ||
					 !strncmp(record->subject.id, zone, strlen(zone)));
}

static int look_for_zone(void *context, const struct line_reader *reader, struct error *error)
{
	struct export *export = context;
	struct record_head record;

	(void)error;
	export->knows_zone = export->knows_zone || (record_parse(reader->line, &record) &&
						    is_of_zone(&record, export->zone));
	return 0;
}

/* So that a misspelt name does not pass for a zone that has been quiet. */
static int require_zone(struct export *export, const struct audit_snapshot *snapshot,
			struct error *error)
{
	if (audit_snapshot_visit(snapshot, look_for_zone, export, error))
		return -1;
	return export->knows_zone
		       ? 0
		       : error_set(error, ESRCH, "the audit log has no record of zone '%s'",
				   export->zone);
}

/* Not the segments' seals: a copy that was cut at one of them would look whole. */
static bool is_wanted(const struct export *export, const char *line)
{
	struct record_head record;
	struct seal seal;

	if (!export->zone && !export->since.text[0])
		return !seal_parse(line, &seal);
	return record_parse(line, &record) && strcmp(record.time.text, export->since.text) >= 0 &&
	       (!export->zone || is_of_zone(&record, export->zone));
}

static int export_line(void *context, const struct line_reader *reader, struct error *error)
{
	struct export *export = context;

	if (!is_wanted(export, reader->line))
		return 0;
	byte_queue_append(&export->batch, reader->line, reader->length);
	byte_queue_append(&export->batch, "\n", 1);
	return export->batch.length < BATCH_BYTES ? 0 : flush(export, error);
}

/* The last line is the seal, by which a client knows that it has all. */
static int send_records(struct export *export, const struct audit_snapshot *snapshot,
			struct error *error)
{
	/* A person may read it in a pager. */
	setsockopt(export->socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0},
		   sizeof(struct timeval));

	int result = audit_snapshot_visit(snapshot, export_line, export, error);

	if (!result) {
		byte_queue_append(&export->batch, snapshot->seal_line, strlen(snapshot->seal_line));
		result = flush(export, error);
	}
	byte_queue_clear(&export->batch);
	return result;
}

static int read_log(struct request *request, struct error *error)
{
	const char *reference = json_string(request->params, "zone", NULL);
	scoped_memory char *id = reference ? zones_find_id(reference, error) : NULL;
	struct export export = {.socket = request->reader.socket, .zone = id ?: reference};
	scoped_snapshot struct audit_snapshot snapshot = {0};

	if (reference && !id && (error->code != ESRCH || !*reference))
		return -1;
	audit_catch_up(NULL);
	if (audit_log_snapshot(&host_audit_log, &snapshot, error))
		return -1;
	if (json_get(request->params, "since_ms")) {
		export.since = timestamp_format(json_integer(request->params, "since_ms", 0));
		if (reference && !id && require_zone(&export, &snapshot, error))
			return -1;
	}
	/* After the snapshot, so that no copy which has lost its seal ends where the log does. */
	request_record(request, NULL);
	json_set_bool(request->result, "recording", audit_is_enabled());
	if (request_reply(request))
		return 0;
	return send_records(&export, &snapshot, error) && error->code != EPIPE ? -1 : 0;
}

/* Returns the zone's state, or NULL if there is no such zone now. */
static const char *find_existing(const char *reference, struct subject *subject,
				 struct error *error)
{
	scoped_zone struct zone *zone = zones_acquire(reference, error);

	if (!zone)
		return NULL;
	*subject = zone->subject;
	return status_state_name(zone->status.state);
}

/* Of the zone that the request names, which may have been removed. Returns its state, or NULL. */
static const char *open_history(const struct request *request, struct audit_snapshot *snapshot,
				struct subject *zone, struct error *error)
{
	const char *reference = json_string(request->params, "zone", "");
	struct subject existing = {0};
	const char *state = find_existing(reference, &existing, error);

	if (!state && error->code != ESRCH)
		return NULL;
	if (state)
		audit_catch_up(&existing);
	if (audit_log_snapshot(&host_audit_log, snapshot, error) ||
	    report_find_zone(snapshot, reference, state ? &existing : NULL, zone, error))
		return NULL;
	return strcmp(zone->id, existing.id) ? "removed" : state;
}

static int show_report(struct request *request, struct error *error)
{
	scoped_snapshot struct audit_snapshot snapshot = {0};
	struct subject zone;
	const char *state = open_history(request, &snapshot, &zone, error);
	scoped_json cJSON *report =
		state ? report_make(&snapshot, host_audit_log.key, &zone, state, error) : NULL;

	if (!report)
		return -1;
	return request_answer_text(request, "text",
				   signature_sign_report(host_audit_log.key, report,
							 json_is_true(request->params, "json"),
							 error));
}

static int take_usage(void *usage, const struct line_reader *reader, struct error *error)
{
	(void)error;
	usage_take(usage, reader->line);
	return 0;
}

static int suggest_policy(struct request *request, struct error *error)
{
	scoped_snapshot struct audit_snapshot snapshot = {0};
	struct subject subject;
	struct error ignored;

	if (!audit_is_enabled())
		return error_set(error, ENOTSUP,
				 "a policy is made from the audit log, which is turned off");
	if (!open_history(request, &snapshot, &subject, error))
		return -1;

	struct usage *usage = usage_begin(&subject);
	int result = audit_snapshot_visit(&snapshot, take_usage, usage, error);
	scoped_zone struct zone *zone = zones_acquire(subject.id, &ignored);

	usage_end(usage, zone ? zone->config->document : NULL, request->result);
	return result;
}

static int verify(struct request *request, struct error *error)
{
	const char *text = json_string(request->params, "key", NULL);
	scoped_seal_key EVP_PKEY *given = text ? seal_parse_key(text, false, error) : NULL;
	scoped_snapshot struct audit_snapshot snapshot = {0};
	int fd = request->reader.fds[0];

	if (text && !given)
		return error_wrap(error, "the key");
	if (audit_log_snapshot(&host_audit_log, &snapshot, error))
		return -1;
	if (fd < 0)
		return verify_log(&snapshot, given ?: host_audit_log.key, request->result, error);
	return verify_file(fd, given ? NULL : &snapshot, given ?: host_audit_log.key,
			   request->result, error);
}

static int show_key(struct request *request, struct error *error)
{
	return request_answer_text(request, "text",
				   seal_format_key(host_audit_log.key, false, error));
}

static int show_digest(struct request *request, struct error *error)
{
	(void)error;
	json_set(request->result, "text",
		 redact_digest(json_get(request->params, "command"), host_audit_log.key));
	return 0;
}

static int show_metrics(struct request *request, struct error *error)
{
	return request_answer_text(request, "text", metrics_render(error));
}

static const struct field read_params[] = {
	{"zone", .type = FIELD_STRING}, {"since_ms", FIELD_INTEGER, .max = TIMESTAMP_MAX_MS}, {0}};
static const struct field report_params[] = {ZONE_PARAM, {"json", .type = FIELD_BOOL}, {0}};
static const struct field verify_params[] = {{"key", .type = FIELD_STRING}, {0}};
static const struct field digest_params[] = {
	{"command", FIELD_STRING, FIELD_LIST, .is_required = true}, {0}};

const struct method audit_methods[] = {
	{"audit", read_params, .call = read_log, .recording = RECORD_ITSELF},
	{"report", report_params, .call = show_report},
	{"policy.suggest", zone_params, .call = suggest_policy},
	{"audit.verify", verify_params, .call = verify, .recording = RECORD_NEVER},
	{"audit.key", no_params, .call = show_key, .recording = RECORD_NEVER},
	/* A guess at a label's value has no name by which it could be masked. */
	{"audit.digest", digest_params, .call = show_digest, .recording = RECORD_NO_PARAMS},
	{"metrics", no_params, .call = show_metrics, .recording = RECORD_NEVER},
	{0},
};
