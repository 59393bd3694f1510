#include "oci/hooks.h"

#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "oci/agent.h"
#include "oci/container.h"
#include "protocol/stream.h"
#include "protocol/vmm.h"

#define QUOTED_BYTES 512

static char **list_strings(const cJSON *array, const char *fallback)
{
	char **strings = memory_zeroed(((size_t)cJSON_GetArraySize(array) + 2) * sizeof(char *)),
	     **next = strings;

	*next = (char *)fallback;
	for (const cJSON *item = array ? array->child : NULL; item; item = item->next)
		*next++ = item->valuestring;
	return strings;
}

/* A failure's message has what the program wrote. */
static int run_on_host(const cJSON *hook, const char *input, struct error *error)
{
	const char *path = json_string(hook, "path", "");
	scoped_memory char **arguments = list_strings(json_get(hook, "args"), path);
	scoped_memory char **variables = list_strings(json_get(hook, "env"), NULL);
	scoped_fd int given = spawn_memory_file(input, strlen(input), error),
		      output = spawn_memory_file(NULL, 0, error);
	struct spawn spawn = {.path = path,
			      .arguments = arguments,
			      .environment = *variables ? variables : environ,
			      .fds = (int[]){given, output, output},
			      .fd_count = 3};
	int timeout_ms = (int)json_integer(hook, "timeout", -1) * 1000;
	int status = given < 0 || output < 0 ? -1 : spawn_run(&spawn, -1, timeout_ms, error);
	char said[QUOTED_BYTES] = "";

	if (status <= 0)
		return status;
	(void)!pread(output, said, sizeof(said) - 1, 0);
	return error_set(error, EIO, "%s %d, output: %s",
			 WIFEXITED(status) ? "exit status" : "signal",
			 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), said);
}

static int await_exit(int stream, int seconds, struct error *error)
{
	static struct stream_frame frame;
	uint64_t deadline_ms = clock_monotonic_ms() + (uint64_t)seconds * 1000;
	struct vmm_exit exit;

	do {
		uint64_t now_ms = clock_monotonic_ms();

		if (seconds && (now_ms >= deadline_ms ||
				!poll(&(struct pollfd){.fd = stream, .events = POLLIN}, 1,
				      (int)(deadline_ms - now_ms))))
			return error_set(error, ETIMEDOUT, "it ran past its timeout of %d s",
					 seconds);
		if (stream_receive(stream, &frame) <= 0)
			return error_set(error, EIO, "the zone has ended");
	} while (frame.header.type != STREAM_EXIT);
	if (!vmm_exit_from_frame(&frame, &exit))
		return error_set(error, EPROTO, "the zone's VMM sent a malformed frame");
	return exit.code ? error_set(error, EIO, "exit status %u", exit.code) : 0;
}

static int run_inside(const cJSON *json, const cJSON *hook, const char *state, struct error *error)
{
	scoped_json cJSON *params = container_target(json);
	cJSON *settings = cJSON_Duplicate(json_get(json, "settings"), true);
	cJSON *arguments = cJSON_CreateArray();
	const cJSON *name = json_first(hook, "args");
	scoped_answer struct answer answer = ANSWER_NONE;

	json_append_string(arguments, json_string(hook, "path", ""));
	for (const cJSON *word = name ? name->next : NULL; word; word = word->next)
		json_append_string(arguments, word->valuestring);
	json_set(settings, "args", arguments);
	if (json_first(hook, "env"))
		json_set(settings, "env", cJSON_Duplicate(json_get(hook, "env"), true));
	json_set_bool(settings, "terminal", false);
	json_set(params, "settings", settings);
	json_set_bool(params, "stdin", true);
	if (agent_call("container.exec", params, -1, &answer, error))
		return -1;
	for (size_t left = strlen(state), length = 1; length; state += length, left -= length)
		stream_send(answer.stream, STREAM_STDIN, state,
			    length = left < STREAM_MAX_PAYLOAD_BYTES ? left
								     : STREAM_MAX_PAYLOAD_BYTES);
	return await_exit(answer.stream, (int)json_integer(hook, "timeout", 0), error);
}

int hooks_run(const cJSON *json, const char *kind, struct error *error)
{
	int position = 0;

	for (const cJSON *hook = json_first(json_get(json, "hooks"), kind); hook;
	     hook = hook->next, position++) {
		scoped_json cJSON *state = container_describe(json);
		scoped_memory char *text = cJSON_PrintUnformatted(state);

		if (strcmp(kind, "startContainer") ? run_on_host(hook, text, error)
						   : run_inside(json, hook, text, error))
			return error_wrap(error, "error running %s hook #%d", kind, position);
	}
	return 0;
}
