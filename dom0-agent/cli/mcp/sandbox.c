#include "cli/mcp/sandbox.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/client.h"
#include "cli/denials.h"
#include "protocol/config_keys.h"

#define MAX_CHECKPOINTS 16
#define MAX_TOLD_DENIALS 10
/* The zone enforces a time-out, but may be paused, or hostile. */
#define TIMEOUT_GRACE_MS 30000

struct checkpoint {
	char *name;
	struct call binding; /* its result names the snapshot */
	cJSON *rules;
};

static struct {
	const cJSON *config;
	char *zone_name;
	struct call binding;
	unsigned int snapshots_made;

	pthread_mutex_t lock;
	/* Only the thread that takes checkpoints changes these, under the lock. */
	char *id;
	struct checkpoint checkpoints[MAX_CHECKPOINTS]; /* oldest first */
	size_t checkpoint_count;
	/* Under the lock. */
	cJSON *told; /* the count of each denial */
} sandbox = {.lock = PTHREAD_MUTEX_INITIALIZER};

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

static void remove_snapshot(const struct checkpoint *checkpoint)
{
	cJSON *params = cJSON_CreateObject();

	json_set_string(params, "name", json_string(checkpoint->binding.result, "snapshot", ""));
	cJSON_Delete(ask("snapshot.remove", params, &(struct error){0}));
}

/* The agent would do as much once this process has gone, but whoever waits for it should see it. */
void sandbox_close(void)
{
	scoped_json cJSON *result = ask("dismiss", name_zone(), &(struct error){0});
	const char *kept = json_string(result, "kept", NULL);

	if (kept)
		(void)fprintf(stderr,
			      "alcove: zone %s is kept for its changes; see 'alcove changes %s'\n",
			      kept, kept);
	pthread_mutex_lock(&sandbox.lock);
	for (size_t i = 0; i < sandbox.checkpoint_count; i++)
		remove_snapshot(&sandbox.checkpoints[i]);
	pthread_mutex_unlock(&sandbox.lock);
}

/* A command that stops reading has failed, and its exit says why. */
static void send_input(int stream, const char *input)
{
	for (size_t left = strlen(input), step = 1; step; left -= step, input += step) {
		step = MIN(left, STREAM_MAX_PAYLOAD_BYTES);
		if (stream_send(stream, STREAM_STDIN, input, step))
			return;
	}
}

static int collect(int stream, struct command *command, struct error *error)
{
	struct pollfd wanted[] = {{.fd = stream, .events = POLLIN},
				  {.fd = command->cancel_fd, .events = POLLIN}};
	uint64_t end_ms = clock_monotonic_ms() + (uint64_t)command->timeout_ms + TIMEOUT_GRACE_MS;
	struct stream_frame frame;

	for (uint64_t now_ms; (now_ms = clock_monotonic_ms()) < end_ms;) {
		if (poll(wanted, 2, (int)(end_ms - now_ms)) <= 0)
			continue;
		if (wanted[1].revents)
			return error_set(error, ECANCELED, "the call was cancelled");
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
	if (command->input)
		send_input(client_stream(&call), command->input);
	return collect(client_stream(&call), command, error);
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
	remove_snapshot(checkpoint);
	client_close(&checkpoint->binding);
	cJSON_Delete(checkpoint->rules);
	free(checkpoint->name);
	for (sandbox.checkpoint_count--;
	     checkpoint < sandbox.checkpoints + sandbox.checkpoint_count; checkpoint++)
		checkpoint[0] = checkpoint[1];
}

static cJSON *read_rules(struct error *error)
{
	scoped_json cJSON *network = ask("network", name_zone(), error);

	if (network && !cJSON_IsArray(json_get(network, "rules")))
		error_set(error, EIO, "the zone's rules cannot be read");
	return cJSON_DetachItemFromObject(network, "rules");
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
	if (!(made.rules = read_rules(error)) ||
	    client_call(&made.binding, "snapshot.create", params, error)) {
		client_close(&made.binding);
		cJSON_Delete(made.rules);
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

/* INT64_MAX for never. */
static int64_t expiry_of(const cJSON *rule)
{
	const char *expires = json_string(rule, "expires", NULL);

	return expires ? timestamp_parse(expires) : INT64_MAX;
}

static bool is_among(const cJSON *rule, const cJSON *rules)
{
	for (const cJSON *each = rules->child; each; each = each->next)
		if (cJSON_Compare(json_get(rule, "rule"), json_get(each, "rule"), true))
			return expiry_of(each) >= expiry_of(rule);
	return false;
}

/* A rollback must not undo what the operator, or the policy, has done to hold the zone in. */
static int check_rollback(const struct checkpoint *checkpoint, const cJSON *rules,
			  struct error *error)
{
	scoped_json cJSON *zone = ask("inspect", name_zone(), error);
	const char *state = json_string(zone, "state", "");

	if (!zone)
		return -1;
	if (!strcmp(state, "paused") ||
	    (!strcmp(state, "shutoff") && strcmp(json_string(zone, "reason", ""), "oom") != 0))
		return error_set(error, EPERM,
				 "the zone is %s, and only its operator can undo that", state);
	for (const cJSON *rule = checkpoint->rules->child; rule; rule = rule->next)
		if (expiry_of(rule) > timestamp_now() && !is_among(rule, rules))
			return error_set(error, EPERM,
					 "the checkpoint has the rule %s, which was revoked since",
					 json_string(rule, "rule", ""));
	return 0;
}

static int restore(const struct checkpoint *checkpoint, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	cJSON *ports = json_get(sandbox.config, CONFIG_KEY(publish));

	json_set_string(params, "snapshot",
			json_string(checkpoint->binding.result, "snapshot", ""));
	json_set_string(params, "name", sandbox.zone_name);
	json_set_bool(params, "bound", true);
	if (ports)
		cJSON_AddItemReferenceToObject(params, CONFIG_KEY(publish), ports);
	client_close(&sandbox.binding);
	if (client_call(&sandbox.binding, "snapshot.restore", params, error))
		return error_wrap(error, "the zone is gone, and the server must be restarted");
	adopt(cJSON_GetStringValue(json_first(sandbox.binding.result, "ids")));
	return 0;
}

/* What the operator has allowed since the checkpoint. */
static void grant_again(const cJSON *rule, const cJSON *restored)
{
	for (; rule; rule = rule->next) {
		int64_t life_ms = expiry_of(rule) - timestamp_now();

		if (life_ms <= 0 || is_among(rule, restored))
			continue;

		cJSON *params = name_zone();

		json_set_string(params, "rule", json_string(rule, "rule", ""));
		if (expiry_of(rule) < INT64_MAX)
			json_set_integer(params, "duration_ms", life_ms);
		cJSON_Delete(ask("allow", params, &(struct error){0}));
	}
}

/* The old zone goes first, since the new one takes its name and its ports. */
int sandbox_roll_back(const char *name, struct error *error)
{
	const struct checkpoint *checkpoint = find_checkpoint(name);

	if (!checkpoint)
		return error_set(error, ESRCH, "there is no such checkpoint");

	scoped_json cJSON *rules = read_rules(error);

	if (!rules || check_rollback(checkpoint, rules, error))
		return -1;

	cJSON *params = name_zone();

	json_set_bool(params, "force", true);

	scoped_json cJSON *removed = ask("remove", params, error);

	if (!removed || restore(checkpoint, error))
		return -1;
	grant_again(rules->child, checkpoint->rules);
	return 0;
}
