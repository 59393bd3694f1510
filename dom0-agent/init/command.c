#include "init/command.h"

#include <limits.h>
#include <string.h>

#include "init/identity.h"
#include "init/trust.h"
#include "init/workload_api.h"
#include "lib/memory.h"
#include "lib/scope.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void put_variables(const struct spec *spec)
{
	enum alcove_spec_tag tag;
	size_t position = 0;

	for (const char *value; (value = spec_next(spec, &position, &tag));) {
		if (tag == ALCOVE_SPEC_ENV)
			putenv((char *)value);
		else if (tag == ALCOVE_SPEC_TRUST)
			trust_set_variables();
	}
}

void command_set_environment(const struct spec *container, const struct spec *own, const char *home)
{
	char hostname[HOST_NAME_MAX + 1] = "";

	gethostname(hostname, sizeof(hostname));
	clearenv();
	setenv("PATH", DEFAULT_PATH, true);
	setenv("HOSTNAME", hostname, true);
	if (spec_find(own, ALCOVE_SPEC_TERMINAL))
		setenv("TERM", "xterm", true);
	if (identity_is_present())
		setenv("SPIFFE_ENDPOINT_SOCKET", WORKLOAD_API_ADDRESS, true);
	put_variables(container);
	if (own != container)
		put_variables(own);
	setenv("HOME", home, false);
}

static char **list_arguments(const struct spec *spec)
{
	size_t count = 0;

	for (size_t position = 0; spec_next_of(spec, &position, ALCOVE_SPEC_ARG);)
		count++;
	char **arguments = memory_zeroed((count + 1) * sizeof(*arguments));

	for (size_t i = 0, position = 0; i < count; i++)
		arguments[i] = (char *)spec_next_of(spec, &position, ALCOVE_SPEC_ARG);
	return arguments;
}

/* Unlike execvp(), this never hands a file of unknown format to the shell. Returns an errno. */
static int search_path(char *const *arguments)
{
	scoped_memory char *copy = memory_printf("%s", getenv("PATH") ?: "");
	char *rest = copy;
	int failure = ENOENT;

	for (const char *folder; (folder = strsep(&rest, ":"));) {
		scoped_memory char *path =
			memory_printf("%s/%s", *folder ? folder : ".", arguments[0]);

		execv(path, arguments);
		if (errno == EACCES) {
			/* It may be the folder that is closed to this user. */
			if (access(path, F_OK) == 0)
				failure = EACCES;
		} else if (errno != ENOENT && errno != ENOTDIR) {
			return errno;
		}
	}
	return failure;
}

int command_run(const struct spec *own, struct error *error)
{
	scoped_memory char **arguments = list_arguments(own);
	const char *name = arguments[0] ?: "";
	int failure = ENOENT;

	if (strchr(name, '/')) {
		execv(name, arguments);
		failure = errno;
	} else if (*name) {
		failure = search_path(arguments);
	}
	if (failure != ENOENT)
		error_set(error, failure, "cannot run \"%.150s\": %s", name, strerror(failure));
	else if (!strchr(name, '/'))
		error_set(error, failure, "cannot run \"%.150s\": command not found in $PATH",
			  name);
	else if (access(name, F_OK) == 0)
		error_set(error, failure, "cannot run \"%.150s\": its interpreter was not found",
			  name);
	else
		error_set(error, failure, "cannot run \"%.150s\": no such file or directory", name);
	return failure == ENOENT ? ALCOVE_CODE_NOT_FOUND : ALCOVE_CODE_CANNOT_RUN;
}
