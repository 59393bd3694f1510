#include "agent/lifecycle/commit.h"

#include <string.h>

#include "agent/audit/audit.h"
#include "agent/features/secrets/grants.h"
#include "agent/lifecycle/operations.h"
#include "agent/model/image_config.h"
#include "agent/model/workload.h"
#include "base/scope.h"
#include "base/timestamp.h"

static int describe(const struct zone *zone, const struct commit *commit, cJSON *details,
		    struct error *error)
{
	cJSON *settings = image_config_of_zone(zone->config, &zone->image);
	bool sets_command = false;

	json_set(details, "config", settings);
	json_set_string(details, "created", timestamp_format(timestamp_now()).text);
	json_set_string(details, "created_by", "alcove commit");
	if (commit->author)
		json_set_string(details, "author", commit->author);
	if (commit->message)
		json_set_string(details, "comment", commit->message);
	for_each(change, commit->changes)
		if (image_config_change(settings, *change, &sets_command, error))
			return -1;
	return 0;
}

/* The last of a mount's four parts. */
static const char *path_of(const char *mount)
{
	for (int part = 0; part < 3 && strchr(mount, ' '); part++)
		mount = strchr(mount, ' ') + 1;
	return mount;
}

/* From what a start would be told, since a stopped zone is booted with less. */
int commit_add_omissions(const struct zone *zone, struct spec *spec, struct error *error)
{
	scoped_spec struct spec started = {0};
	enum alcove_spec_tag tag;
	size_t position = 0;

	workload_main_spec(zone->config, &zone->image, (struct alcove_window){0}, &started);
	if (grants_add_to_spec(zone, &started, error))
		return -1;
	for (const char *value; (value = spec_next(&started, &position, &tag));) {
		if (tag == ALCOVE_SPEC_MOUNT)
			spec_add(spec, ALCOVE_SPEC_LEAVE_OUT, path_of(value));
		else if (tag == ALCOVE_SPEC_TRUST)
			spec_add(spec, tag, value);
	}
	spec->too_large |= started.too_large;
	return 0;
}

/* Returns the agent's end of the stream. */
static int begin(struct zone *zone, struct file_copy *copy, int client_fd, struct error *error)
{
	int pair[2];

	if (vmm_stream_pair(pair, error))
		return -1;

	scoped_fd int theirs = pair[0], ours = pair[1];

	return operation_begin_copy(zone, copy, client_fd, theirs, error) ? -1 : take_fd(&ours);
}

cJSON *commit_zone(struct zone *zone, const struct commit *commit, const struct caller *caller,
		   uint64_t command_seq, struct error *error)
{
	scoped_json cJSON *details = cJSON_CreateObject();
	scoped_spec struct spec spec = {0};
	struct file_copy copy = {.errand = &spec};

	if (zone->config->engine.cgroup) {
		error_set(error, ENOTSUP, "zone %s belongs to a container engine; commit it there",
			  zone->name);
		return NULL;
	}
	if (zone_require_config(zone, CONFIG_WHOLE, error) ||
	    describe(zone, commit, details, error) || commit_add_omissions(zone, &spec, error))
		return NULL;
	spec_add(&spec, ALCOVE_SPEC_COMMIT, commit->pauses ? "1" : "0");

	int stream = begin(zone, &copy, caller->socket, error);

	if (stream < 0)
		return NULL;
	audit_record_exec(&zone->subject, command_seq, copy.process);
	pthread_mutex_unlock(&zone->lock);

	cJSON *images =
		images_commit(zone->image.digest, commit->name, stream, details, caller, error);

	close(stream);
	pthread_mutex_lock(&zone->lock);
	/* The run has only read, so nothing is lost if its end goes wrong. */
	if (copy.own_run)
		operation_end_copy(zone, &copy, &(struct error){0});
	if (!images)
		error_wrap(error, "cannot commit zone %s", zone->name);
	return images;
}
