#include "cli/named.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/client.h"
#include "cli/verb.h"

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
