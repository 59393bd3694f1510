#include "cli/mcp/sandbox.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/byte_queue.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/denials.h"
#include "cli/mcp/standing.h"
#include "protocol/config_keys.h"

#define MAX_CHECKPOINTS 16
#define MAX_TOLD_DENIALS 10
/* The zone enforces a time-out, but may be paused, or hostile. */
#define TIMEOUT_GRACE_MS 30000

struct checkpoint {
	char *name;
	struct call binding; /* its result names the snapshot */
	cJSON *standing;
};

static struct {
	const cJSON *config;
	char *zone_name;
	struct call binding;
	unsigned int snapshots_made;

	/* Held over a rollback, and taken before the lock. */
	pthread_mutex_t rollback_lock;
	/* Under that. The last standing of a zone that a rollback removed and could not replace. */
	cJSON *lost;

	pthread_mutex_t lock;
	/* Only the thread that takes checkpoints changes these, under the lock. */
	char *id;
	struct checkpoint checkpoints[MAX_CHECKPOINTS]; /* oldest first */
	size_t checkpoint_count;
	/* Under the lock. */
	cJSON *told; /* the count of each denial */
} sandbox = {.rollback_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

static cJSON *name_zone(void)
{
	cJSON *params = cJSON_CreateObject();

	pthread_mutex_lock(&sandbox.lock);
	json_set_string(params, "zone", sandbox.id);
	pthread_mutex_unlock(&sandbox.lock);
	return params;
}

/* Takes the params over. Returns the result, or NULL. */
static cJSON *ask(const char *method, cJSON *params, struct error *error)
{
	scoped_json cJSON *taken = params;
	scoped_call struct call call = {0};

	return client_call(&call, method, taken, error) ? NULL : cJSON_Duplicate(call.result, true);
}

static void adopt(const char *id)
{
	pthread_mutex_lock(&sandbox.lock);
	free(sandbox.id);
	sandbox.id = memory_printf("%s", id ?: "");
	cJSON_Delete(sandbox.told);
	sandbox.told = cJSON_CreateObject();
	pthread_mutex_unlock(&sandbox.lock);
}

int sandbox_open(cJSON *config, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();

	sandbox.config = config;
	cJSON_AddItemReferenceToObject(params, "config", config);
	json_set_bool(params, "bound", true);
	if (client_call(&sandbox.binding, "run", params, error))
		return -1;
	adopt(json_string(sandbox.binding.result, "id", ""));

	scoped_json cJSON *zone = ask("inspect", name_zone(), error);

	sandbox.zone_name = memory_printf("%s", json_string(zone, "name", ""));
	return zone ? 0 : -1;
}

static const char *snapshot_of(const struct checkpoint *checkpoint)
{
	return json_string(checkpoint->binding.result, "snapshot", "");
}

static void ask_about_snapshot(const char *method, const struct checkpoint *checkpoint)
{
	cJSON *params = cJSON_CreateObject();

	json_set_string(params, "name", snapshot_of(checkpoint));
	cJSON_Delete(ask(method, params, &(struct error){0}));
}

/* The agent would do as much once this process has gone, but whoever waits for it should see it. */
void sandbox_close(void)
{
	/* For good, so that no rollback begins after this. */
	pthread_mutex_lock(&sandbox.rollback_lock);
	pthread_mutex_lock(&sandbox.lock);
	for (size_t i = 0; i < sandbox.checkpoint_count; i++)
		if (sandbox.lost)
			(void)fprintf(
				stderr,
				"alcove: a rollback failed, so a checkpoint is kept; see 'alcove snapshot restore %s'\n",
				snapshot_of(&sandbox.checkpoints[i]));
		else
			ask_about_snapshot("snapshot.remove", &sandbox.checkpoints[i]);
	pthread_mutex_unlock(&sandbox.lock);

	/* After the snapshots, which would hold its anonymous volumes. */
	scoped_json cJSON *result = ask("dismiss", name_zone(), &(struct error){0});
	const char *kept = json_string(result, "kept", NULL);

	if (kept)
		(void)fprintf(stderr,
			      "alcove: zone %s is kept for its changes; see 'alcove changes %s'\n",
			      kept, kept);
}

/* Ends with the empty frame. */
static struct byte_queue frame_input(const char *input)
{
	struct byte_queue frames = {0};

	for (size_t left = strlen(input), step = 1; step; left -= step, input += step) {
		step = MIN(left, STREAM_MAX_PAYLOAD_BYTES);

		struct stream_header header = {STREAM_STDIN, (uint32_t)step};

		byte_queue_append(&frames, &header, sizeof(header));
		if (step)
			byte_queue_append(&frames, input, step);
	}
	return frames;
}

/* A command that stops reading has failed, and its exit says why. */
static void send_some(int stream, struct byte_queue *unsent)
{
	ssize_t sent =
		send(stream, byte_queue_front(unsent), unsent->length, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		byte_queue_drop(unsent, (size_t)sent);
	else if (errno != EAGAIN && errno != EINTR)
		byte_queue_clear(unsent);
}

/* Both ways at once, since a command may read no more until its output has been taken. */
static int converse(int stream, struct byte_queue *unsent, struct command *command,
		    struct error *error)
{
	struct pollfd wanted[] = {{.fd = stream}, {.fd = command->cancel_fd, .events = POLLIN}};
	uint64_t end_ms = clock_monotonic_ms() + (uint64_t)command->timeout_ms + TIMEOUT_GRACE_MS;
	struct stream_frame frame;

	for (uint64_t now_ms; (now_ms = clock_monotonic_ms()) < end_ms;) {
		wanted[0].events = unsent->length ? POLLIN | POLLOUT : POLLIN;
		if (poll(wanted, 2, (int)(end_ms - now_ms)) <= 0)
			continue;
		if (wanted[1].revents)
			return error_set(error, ECANCELED, "the call was cancelled");
		if (wanted[0].revents & POLLOUT)
			send_some(stream, unsent);
		if (wanted[0].revents == POLLOUT)
			continue;
		if (stream_receive(stream, &frame) <= 0)
			return error_set(error, ECONNRESET,
					 "the zone ended, or the connection to it was lost");
		if (vmm_exit_from_frame(&frame, &command->exit))
			return 0;
		excerpt_add(frame.header.type == STREAM_STDOUT ? &command->output
							       : &command->errors,
			    frame.payload, frame.header.length);
	}
	return error_set(error, ETIMEDOUT, "the zone did not end the command in time");
}

int sandbox_run(struct command *command, struct error *error)
{
	scoped_json cJSON *params = name_zone();
	scoped_call struct call call = {0};

	for (const char *const *word = command->words; *word; word++)
		json_append_string(json_ensure_array(params, CONFIG_KEY(command)), *word);
	if (command->workdir)
		json_set_string(params, CONFIG_KEY(workdir), command->workdir);
	json_set_bool(params, CONFIG_KEY(interactive), command->input);
	json_set_integer(params, CONFIG_KEY(timeout_ms), command->timeout_ms);
	json_set_bool(params, "bound", true);
	if (client_open_stream(&call, "exec", params, error))
		return -1;

	struct byte_queue unsent =
		command->input ? frame_input(command->input) : (struct byte_queue){0};
	int result = converse(client_stream(&call), &unsent, command, error);

	byte_queue_clear(&unsent);
	return result;
}

void sandbox_release_command(struct command *command)
{
	excerpt_release(&command->output);
	excerpt_release(&command->errors);
}

/* By counts and not by times, which another host's clock would upset. */
void sandbox_print_denials(FILE *text)
{
	scoped_json cJSON *result = ask("denials", name_zone(), &(struct error){0});
	int fresh = 0;

	if (!result)
		return;

	cJSON *told = cJSON_CreateObject();

	pthread_mutex_lock(&sandbox.lock);
	for (const cJSON *denial = json_first(result, "denials"); denial; denial = denial->next) {
		scoped_memory char *line = denials_describe(denial);
		int64_t count = json_integer(denial, "count", 1);

		json_set_integer(told, line, count);
		if (count > json_integer(sandbox.told, line, 0) && fresh++ < MAX_TOLD_DENIALS)
			(void)fprintf(text, "[denied by the sandbox's policy: %s]\n", line);
	}
	cJSON_Delete(sandbox.told);
	sandbox.told = told;
	pthread_mutex_unlock(&sandbox.lock);
	if (fresh)
		(void)fputs("[No tool can change the policy. If this is needed, tell the user what "
			    "was denied, and the remedy in brackets, which is for the host.]\n",
			    text);
}

static struct checkpoint *find_checkpoint(const char *name)
{
	for (size_t i = sandbox.checkpoint_count; i--;)
		if (!name || !strcmp(sandbox.checkpoints[i].name, name))
			return &sandbox.checkpoints[i];
	return NULL;
}

/* Under the lock. */
static void forget(struct checkpoint *checkpoint)
{
	ask_about_snapshot("snapshot.remove", checkpoint);
	client_close(&checkpoint->binding);
	cJSON_Delete(checkpoint->standing);
	free(checkpoint->name);
	for (sandbox.checkpoint_count--;
	     checkpoint < sandbox.checkpoints + sandbox.checkpoint_count; checkpoint++)
		checkpoint[0] = checkpoint[1];
}

/* The answer with the revision comes first, so that the revision vouches for both. */
static cJSON *read_standing(struct error *error)
{
	scoped_json cJSON *network = ask("network", name_zone(), error);
	scoped_json cJSON *zone = network ? ask("inspect", name_zone(), error) : NULL;

	if (!zone)
		return NULL;
	if (!cJSON_IsArray(json_get(network, "rules"))) {
		error_set(error, EIO, "the zone's rules cannot be read");
		return NULL;
	}

	cJSON *standing = cJSON_CreateObject();

	json_set(standing, "zone", cJSON_Duplicate(zone, true));
	json_set(standing, "network", cJSON_Duplicate(network, true));
	return standing;
}

int sandbox_checkpoint(const char *name, struct error *error)
{
	struct checkpoint *replaced = find_checkpoint(name), made = {0};
	scoped_json cJSON *params = name_zone();
	scoped_memory char *snapshot =
		memory_printf("mcp-%.12s-%u", sandbox.id, ++sandbox.snapshots_made);

	if (!replaced && sandbox.checkpoint_count == MAX_CHECKPOINTS)
		return error_set(error, ENOSPC,
				 "there are %d checkpoints; reuse a name, such as '%s'",
				 MAX_CHECKPOINTS, sandbox.checkpoints[0].name);
	json_set_string(params, "name", snapshot);
	json_set_bool(params, "bound", true);
	if (!(made.standing = read_standing(error)) ||
	    client_call(&made.binding, "snapshot.create", params, error)) {
		client_close(&made.binding);
		cJSON_Delete(made.standing);
		return -1;
	}
	made.name = memory_printf("%s", name);
	pthread_mutex_lock(&sandbox.lock);
	if (replaced)
		forget(replaced);
	sandbox.checkpoints[sandbox.checkpoint_count++] = made;
	pthread_mutex_unlock(&sandbox.lock);
	return 0;
}

static int restore(const struct checkpoint *checkpoint, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	cJSON *ports = json_get(sandbox.config, CONFIG_KEY(publish));

	json_set_string(params, "snapshot", snapshot_of(checkpoint));
	json_set_string(params, "name", sandbox.zone_name);
	json_set_bool(params, "bound", true);
	if (ports)
		cJSON_AddItemReferenceToObject(params, CONFIG_KEY(publish), ports);
	client_close(&sandbox.binding);
	if (client_call(&sandbox.binding, "snapshot.restore", params, error))
		return error_wrap(
			error,
			"the zone is gone until a rollback succeeds, and the checkpoints are kept");
	adopt(cJSON_GetStringValue(json_first(sandbox.binding.result, "ids")));
	return 0;
}

/* What the operator has allowed since the checkpoint. */
static void grant_again(const cJSON *then, const cJSON *now)
{
	scoped_json cJSON *grants = standing_list_grants(then, now);

	for (cJSON *params; (params = cJSON_DetachItemFromArray(grants, 0));) {
		json_set_string(params, "zone", sandbox.id);
		cJSON_Delete(ask("allow", params, &(struct error){0}));
	}
}

/* Only if that is still its standing. */
static int remove_zone(const cJSON *standing, struct error *error)
{
	cJSON *params = name_zone();

	json_set_bool(params, "force", true);
	json_set_integer(params, "revision",
			 json_integer(json_get(standing, "network"), "revision", 0));

	scoped_json cJSON *removed = ask("remove", params, error);

	return removed ? 0 : -1;
}

/* The old zone goes first, since the new one takes its name and its ports. */
static int roll_back(const struct checkpoint *checkpoint, struct error *error)
{
	scoped_json cJSON *now =
		sandbox.lost ? cJSON_Duplicate(sandbox.lost, true) : read_standing(error);

	if (!now || standing_check_return(checkpoint->standing, now, error) ||
	    (!sandbox.lost && remove_zone(now, error)))
		return -1;
	cJSON_Delete(sandbox.lost);
	sandbox.lost = NULL;
	if (!restore(checkpoint, error)) {
		grant_again(checkpoint->standing, now);
		return 0;
	}
	sandbox.lost = cJSON_Duplicate(now, true);
	/* They may now hold the only copy of changes to review. */
	for (size_t i = 0; i < sandbox.checkpoint_count; i++)
		ask_about_snapshot("snapshot.unbind", &sandbox.checkpoints[i]);
	return -1;
}

int sandbox_roll_back(const char *name, struct error *error)
{
	const struct checkpoint *checkpoint = find_checkpoint(name);

	if (!checkpoint)
		return error_set(error, ESRCH, "there is no such checkpoint");
	pthread_mutex_lock(&sandbox.rollback_lock);

	int result = roll_back(checkpoint, error);

	pthread_mutex_unlock(&sandbox.rollback_lock);
	return result;
}
