/* The verbs that start processes, or join them. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/run_options.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "protocol/config_keys.h"

/* The first operand goes under the key, and the rest are the command. */
static void add_operands(struct invocation *invocation, const char *key)
{
	values_merge_env(invocation);
	json_set_string(invocation->params, key, invocation->operands[0]);
	for (char **word = invocation->operands + 1; *word; word++)
		json_append_string(json_ensure_array(invocation->params, CONFIG_KEY(command)),
				   *word);
}

static cJSON *wrap_config(struct invocation *invocation)
{
	cJSON *params = cJSON_CreateObject();

	add_operands(invocation, CONFIG_KEY(image));
	cJSON_AddItemReferenceToObject(params, "config", invocation->params);
	return params;
}

/* For a command that is left running, and so has a code of its own only if it could not start. */
static int call_detached(struct call *call, const char *method, const cJSON *params,
			 struct error *error)
{
	if (!client_call(call, method, params, error))
		return 0;
	if (!call->exit_code)
		return -1;
	verb_complain(error);
	return call->exit_code;
}

static int call_and_print_id(const char *method, const cJSON *params, struct error *error)
{
	scoped_call struct call call = {0};
	int code = call_detached(&call, method, params, error);

	if (!code)
		puts(json_string(call.result, "id", ""));
	return code;
}

/* The file comes first, so that no zone is made whose id could not be kept. */
static int create_with_id_file(struct call *call, const cJSON *params, const char *path,
			       struct error *error)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return error_from_errno(error, "--cidfile: cannot make %s", path);
	if (client_call(call, "create", params, error)) {
		unlink(path);
		return -1;
	}

	const char *id = json_string(call->result, "id", "");

	return file_write_fd(fd, id, strlen(id))
		       ? error_from_errno(error, "cannot write %s to %s", id, path)
		       : 0;
}

static int create(struct invocation *invocation, struct error *error)
{
	const char *id_file = json_string(invocation->local, "id_file", NULL);
	scoped_json cJSON *params = wrap_config(invocation);
	scoped_call struct call call = {0};

	if (!id_file)
		return call_and_print_id("create", params, error);
	if (create_with_id_file(&call, params, id_file, error))
		return -1;
	puts(json_string(call.result, "id", ""));
	return 0;
}

/* Input needs -i, with or without "-a stdin". */
static int choose_streams(const cJSON *options, struct error *error)
{
	const cJSON *stream = json_first(options, "streams");
	bool shows_output = false, shows_errors = false;

	if (!stream)
		return 0;
	if (json_is_true(options, "detach"))
		return error_set(error, EINVAL, "give either --attach or --detach");
	for (; stream; stream = stream->next) {
		if (!strcasecmp(stream->valuestring, "stdout"))
			shows_output = true;
		else if (!strcasecmp(stream->valuestring, "stderr"))
			shows_errors = true;
		else if (strcasecmp(stream->valuestring, "stdin") != 0)
			return error_set(error, EINVAL, "--attach takes stdin, stdout or stderr");
	}
	if (!shows_output && !shows_errors)
		return error_set(
			error, ENOTSUP,
			"--attach stdin alone is not supported; use -i with --cidfile, and redirect the output");
	if (!shows_output)
		output_mute(STREAM_STDOUT);
	if (!shows_errors)
		output_mute(STREAM_STDERR);
	return 0;
}

static int run(struct invocation *invocation, struct error *error)
{
	const char *id_file = json_string(invocation->local, "id_file", NULL);
	const char *method = id_file ? "start" : "run";
	scoped_json cJSON *params = wrap_config(invocation);
	bool has_input = json_is_true(invocation->params, CONFIG_KEY(interactive));
	bool has_terminal = json_is_true(invocation->params, CONFIG_KEY(tty));
	bool is_detached = json_is_true(invocation->local, "detach");

	if (choose_streams(invocation->local, error) ||
	    (!is_detached && session_check_terminal(has_terminal, has_input, error)))
		return -1;
	if (id_file) {
		scoped_call struct call call = {0};

		if (create_with_id_file(&call, params, id_file, error))
			return -1;
		cJSON_DeleteItemFromObject(params, "config");
		json_set_string(params, "zone", json_string(call.result, "id", ""));
	}
	if (has_terminal)
		session_add_window(params);
	if (is_detached)
		return call_and_print_id(method, params, error);
	json_set_bool(params, "attach", true);
	json_set_bool(params, "stdin", has_input);
	return session_run(&(struct session_request){method, params, invocation->local, has_input},
			   error);
}

static int start(struct invocation *invocation, struct error *error)
{
	cJSON *params = invocation->params;
	bool has_input = json_is_true(params, "stdin");

	if (!has_input && !json_is_true(params, "attach"))
		return each_zone_call(invocation, "start", each_zone_print_name);
	if (invocation->operand_count > 1)
		return error_set(error, EINVAL,
				 "only one zone can be started and attached at once");
	json_set_string(params, "zone", invocation->operands[0]);
	json_set_bool(params, "attach", true);
	session_add_window(params);
	return session_run(&(struct session_request){"start", params, invocation->local, has_input},
			   error);
}

static int exec(struct invocation *invocation, struct error *error)
{
	cJSON *params = invocation->params;
	scoped_call struct call call = {0};

	add_operands(invocation, "zone");
	if (json_is_true(params, "detach"))
		return call_detached(&call, "exec", params, error);
	if (session_check_terminal(json_is_true(params, CONFIG_KEY(tty)),
				   json_is_true(params, CONFIG_KEY(interactive)), error))
		return -1;
	if (json_is_true(params, CONFIG_KEY(tty)))
		session_add_window(params);
	return session_run(&(struct session_request){"exec", params, invocation->local, true},
			   error);
}

static int attach(struct invocation *invocation, struct error *error)
{
	struct session_request request = {"attach", invocation->params, invocation->local,
					  !json_is_true(invocation->local, "no_stdin")};

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	return session_run(&request, error);
}

const struct verb run_verbs[] = {
	{
		.name = "run",
		.operands = "IMAGE [COMMAND [ARG...]]",
		.summary = "Run a command in a new zone",
		.examples =
			"alcove run --rm busybox uname -a\n"
			"alcove run --rm -it busybox sh\n"
			"alcove run -d --name job --cpus 0.5 -m 256m --timeout 10m busybox top -b\n",
		.options = run_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.has_own_exit_code = true,
		.run = run,
	},
	{
		.name = "create",
		.operands = "IMAGE [COMMAND [ARG...]]",
		.summary = "Make a zone without starting it",
		.examples = "alcove create --name job busybox sh /job.sh\n"
			    "alcove cp job.sh job:/ && alcove start -a job\n",
		.options = create_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.has_own_exit_code = true,
		.run = create,
	},
	{
		.name = "start",
		.operands = "ZONE...",
		.summary = "Start zones that are new or stopped",
		.examples = "alcove start web\n"
			    "alcove start -ai shell\n",
		.options = start_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.has_own_exit_code = true,
		.run = start,
	},
	{
		.name = "exec",
		.operands = "ZONE COMMAND [ARG...]",
		.summary = "Run another command in a running zone",
		.examples = "alcove exec web ps\n"
			    "alcove exec -it -u nobody -w /tmp web sh\n",
		.options = exec_options,
		.min_operands = 2,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.has_own_exit_code = true,
		.run = exec,
	},
	{
		.name = "attach",
		.operands = "ZONE",
		.summary = "Join the streams of a zone's main process",
		.examples = "alcove run -dit --name shell busybox sh && alcove attach shell\n"
			    "alcove attach --no-stdin --sig-proxy=false web\n",
		.options = attach_options,
		.min_operands = 1,
		.max_operands = 1,
		.has_own_exit_code = true,
		.run = attach,
	},
	{0},
};
