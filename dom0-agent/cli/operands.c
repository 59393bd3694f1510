#include "cli/operands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/client.h"
#include "cli/verb.h"

#define CALLS_AT_ONCE 32

struct pending {
	struct call call;
	int result;
	struct error error;
};

void each_zone_print_name(const char *operand, const cJSON *result)
{
	(void)result;
	puts(operand);
}

static bool finish(struct pending *pending, const struct invocation *invocation,
		   const char *operand, zone_printer *print)
{
	bool is_done = !pending->result && !client_receive(&pending->call, &pending->error);

	if (is_done)
		print(operand, pending->call.result);
	/* For "rm -f", a zone that is not there is the wanted outcome. */
	else if (pending->error.code == ESRCH && json_is_true(invocation->params, "force"))
		is_done = true;
	else
		verb_complain(&pending->error);
	(void)fflush(stdout);
	client_close(&pending->call);
	return is_done;
}

int each_zone_call(const struct invocation *invocation, const char *method, zone_printer *print)
{
	static struct pending calls[CALLS_AT_ONCE];
	int code = EXIT_SUCCESS;

	for (int sent = 0, done = 0; done < invocation->operand_count; done++) {
		for (; sent < invocation->operand_count && sent - done < CALLS_AT_ONCE; sent++) {
			struct pending *next = &calls[sent % CALLS_AT_ONCE];

			json_set_string(invocation->params, "zone", invocation->operands[sent]);
			next->result = client_send(&next->call, method, invocation->params, -1,
						   &next->error);
		}
		if (!finish(&calls[done % CALLS_AT_ONCE], invocation, invocation->operands[done],
			    print))
			code = EXIT_FAILURE;
	}
	return code;
}

const struct cli_option named_list_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only names", true},
	JSON_OPTION,
	{0},
};

const struct cli_option named_remove_options[] = {
	{"force", 'f', NULL, "force", NULL, "One that is not there is no error", true},
	{0},
};

int named_call(const char *method, cJSON *params, const char *name, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(params, "name", name);
	if (client_call(&call, method, params, error))
		return -1;
	puts(name);
	return 0;
}

int named_list(const struct invocation *invocation, const char *method, const char *key,
	       void (*print_table)(const cJSON *first), struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, method, NULL, error))
		return -1;

	const cJSON *item = json_first(call.result, key);

	if (json_is_true(invocation->local, "json"))
		verb_print_json(json_get(call.result, key));
	else if (!json_is_true(invocation->local, "quiet"))
		print_table(item);
	else
		for (; item; item = item->next)
			puts(json_string(item, "name", ""));
	return 0;
}

int named_remove(const struct invocation *invocation, const char *method, struct error *error)
{
	int code = EXIT_SUCCESS;

	for (char **name = invocation->operands; *name; name++) {
		if (!named_call(method, invocation->params, *name, error) ||
		    (error->code == ESRCH && json_is_true(invocation->local, "force")))
			continue;
		verb_complain(error);
		code = EXIT_FAILURE;
	}
	return code;
}
