/* The verbs that keep and drop credentials for a registry. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/credentials.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "policy/registry_name.h"

static int read_registry(const struct invocation *invocation, char name[REGISTRY_NAME_BYTES],
			 struct error *error)
{
	return registry_name_parse(invocation->operand_count ? invocation->operands[0]
							     : REGISTRY_DEFAULT,
				   name, error);
}

static void set_line(cJSON *credentials, const char *key, char *text)
{
	size_t length = strlen(text);

	while (length && strchr("\r\n", text[length - 1]))
		text[--length] = '\0';
	json_set_string(credentials, key, text);
}

static int read_password(cJSON *credentials, struct error *error)
{
	size_t length;
	scoped_memory char *text = file_read_fd(STDIN_FILENO, 64 * KIB, &length, error);

	if (!text)
		return error_wrap(error, "the password");
	set_line(credentials, "password", text);
	return 0;
}

static void prompt_for_missing(cJSON *credentials)
{
	char user[256], *password;

	if (!json_get(credentials, "username")) {
		(void)fputs("Username: ", stderr);
		if (!fgets(user, sizeof(user), stdin))
			return;
		set_line(credentials, "username", user);
	}
	if (!json_get(credentials, "password") && (password = getpass("Password: ")))
		set_line(credentials, "password", password);
}

static int complete(cJSON *credentials, bool uses_stdin, struct error *error)
{
	if (uses_stdin && json_get(credentials, "password"))
		return error_set(error, EINVAL, "give either --password or --password-stdin");
	if (uses_stdin && read_password(credentials, error))
		return -1;
	if (!uses_stdin && isatty(STDIN_FILENO))
		prompt_for_missing(credentials);
	if (!*json_string(credentials, "username", "") ||
	    !*json_string(credentials, "password", ""))
		return error_set(error, EINVAL,
				 "a name and a password are needed; give --username and "
				 "--password-stdin, or use a terminal");
	return 0;
}

static int login(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {.credentials = invocation->params};
	scoped_json cJSON *params = cJSON_CreateObject();
	char name[REGISTRY_NAME_BYTES];

	if (read_registry(invocation, name, error) ||
	    complete(invocation->params, json_is_true(invocation->local, "stdin"), error))
		return -1;
	json_set_string(params, "name", name);
	if (client_call(&call, "image.login", params, error))
		return -1;

	/* Its mirror, if it has one. */
	const char *registry = json_string(call.result, "registry", name);

	if (credentials_save(registry, invocation->params, error))
		return -1;
	printf("Logged in to %s\n", registry);
	return 0;
}

static int logout(struct invocation *invocation, struct error *error)
{
	char name[REGISTRY_NAME_BYTES];
	int had_any = read_registry(invocation, name, error) ? -1 : credentials_forget(name, error);

	if (had_any < 0)
		return -1;
	printf(had_any ? "Logged out of %s\n" : "Not logged in to %s\n", name);

	scoped_json cJSON *left = credentials_find(name, error);

	if (left && left->child)
		(void)fprintf(stderr,
			      "alcove: Docker's credentials still apply; see 'docker logout %s'\n",
			      name);
	return 0;
}

static const struct cli_option login_options[] = {
	{"username", 'u', "NAME", "username", value_string, "The account", false},
	{"password", 'p', "PASSWORD", "password", value_string,
	 "Its password or token, which other users can then see in ps", false},
	{"password-stdin", 0, NULL, "stdin", NULL, "Read that from standard input", true},
	{0},
};

const struct verb login_verbs[] = {
	{
		.name = "login",
		.operands = "[REGISTRY]",
		.summary = "Check and save credentials for a registry",
		.examples = "alcove login registry.example.com\n"
			    "alcove login -u ci --password-stdin registry.example.com <token\n",
		.options = login_options,
		.max_operands = 1,
		.run = login,
	},
	{
		.name = "logout",
		.operands = "[REGISTRY]",
		.summary = "Forget the saved credentials for a registry",
		.examples = "alcove logout registry.example.com\n",
		.max_operands = 1,
		.run = logout,
	},
	{0},
};
