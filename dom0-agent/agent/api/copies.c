#include "agent/api/copies.h"

#include <poll.h>

#include "agent/audit/audit.h"
#include "agent/lifecycle/commit.h"
#include "agent/zone/control.h"
#include "base/scope.h"
#include "protocol/tree/format.h"

int copies_begin(struct request *request, struct zone *zone, struct file_copy *copy,
		 struct error *error)
{
	scoped_fd int stream = request_give_stream(request, error);

	if (stream < 0 || operation_begin_copy(zone, copy, request->caller.socket, stream, error))
		return -1;
	json_set_string(request->result, "id", zone->id);
	json_set_integer(request->result, "process", copy->process);
	audit_record_exec(&zone->subject, request->command_seq, copy->process);
	return 0;
}

static void await_client_done(struct request *request, struct zone *zone)
{
	struct pollfd done = {.fd = request->reader.socket, .events = POLLRDHUP};

	pthread_mutex_unlock(&zone->lock);
	if (request->inline_fd >= 0)
		request_carry_stream(request);
	else
		(void)TEMP_FAILURE_RETRY(poll(&done, 1, -1));
	pthread_mutex_lock(&zone->lock);
}

int copies_finish(struct request *request, struct zone *zone, const struct file_copy *copy,
		  struct error *error)
{
	if (!copy->own_run)
		return 0;
	json_set_bool(request->result, "pending", true);
	if (!request_reply(request))
		await_client_done(request, zone);
	if (operation_end_copy(zone, copy, error))
		return -1;
	json_set_bool(request->result, "pending", false);
	request_reply(request);
	return 0;
}

static int copy_files(struct request *request, struct zone *zone, struct error *error)
{
	struct file_copy copy = {0};

	request_decode(request, &copy);
	return copies_begin(request, zone, &copy, error)
		       ?: copies_finish(request, zone, &copy, error);
}

static int survey(struct request *request, struct zone *zone, const char *subject,
		  struct error *error)
{
	scoped_spec struct spec spec = {0};
	struct file_copy copy = {.errand = &spec};

	if (zone->config->engine.cgroup)
		return error_set(error, ENOTSUP, "zone %s belongs to a container engine; ask there",
				 zone->name);
	spec_add(&spec, ALCOVE_SPEC_SURVEY, subject);
	if (zone_require_config(zone, CONFIG_PARTLY_UNKNOWN, error) ||
	    commit_add_omissions(zone, &spec, error))
		return -1;
	return copies_begin(request, zone, &copy, error)
		       ?: copies_finish(request, zone, &copy, error);
}

static int list_processes(struct request *request, struct zone *zone, struct error *error)
{
	return control_require_running(zone, error) ?: survey(request, zone, "processes", error);
}

static int list_changes(struct request *request, struct zone *zone, struct error *error)
{
	return survey(request, zone, "changes", error);
}

static int export_files(struct request *request, struct zone *zone, struct error *error)
{
	return survey(request, zone, "files", error);
}

static const struct field copy_params[] = {
	ZONE_PARAM,
	{"path", INTO(struct file_copy, path), .is_required = true},
	{"into_zone", INTO(struct file_copy, is_inward)},
	{"tree_version", INTO(struct file_copy, tree_version), .min = 1, .max = TREE_VERSION},
	INLINE_PARAM,
	{0},
};

static const struct field survey_params[] = {ZONE_PARAM, INLINE_PARAM, {0}};

const struct method copy_methods[] = {
	{"copy", copy_params, .call_on = copy_files},
	{"top", survey_params, .call_on = list_processes},
	{"diff", survey_params, .call_on = list_changes},
	{"export", survey_params, .call_on = export_files},
	{0},
};
