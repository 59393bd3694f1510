#include "init/container/command.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/identity/identity.h"
#include "init/identity/workload_api.h"
#include "init/trust/trust.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void put_variables(const struct spec *spec, const struct spec *container)
{
	enum alcove_spec_tag tag;
	size_t position = 0;

	for (const char *value; (value = spec_next(spec, &position, &tag));) {
		if (tag == ALCOVE_SPEC_ENV)
			putenv((char *)value);
		else if (tag == ALCOVE_SPEC_TRUST)
			trust_set_variables(container);
	}
}

static void set_defaults(const struct spec *own)
{
	char hostname[HOST_NAME_MAX + 1] = "";

	gethostname(hostname, sizeof(hostname));
	setenv("PATH", DEFAULT_PATH, true);
	setenv("HOSTNAME", hostname, true);
	if (spec_find(own, ALCOVE_SPEC_TERMINAL))
		setenv("TERM", "xterm", true);
}

void command_set_environment(const struct spec *container, const struct spec *own, const char *home)
{
	bool is_exact = spec_find(own, ALCOVE_SPEC_EXACT_ENV);

	clearenv();
	if (!is_exact)
		set_defaults(own);
	if (identity_is_present())
		setenv("SPIFFE_ENDPOINT_SOCKET", WORKLOAD_API_ADDRESS, true);
	if (!is_exact && own != container)
		put_variables(container, container);
	put_variables(own, container);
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

static int rehearse(const char *path, char *const *arguments)
{
	struct stat file;

	(void)arguments;
	if (stat(path, &file) < 0 || access(path, X_OK) < 0)
		return -1;
	errno = EACCES;
	return S_ISREG(file.st_mode) ? 0 : -1;
}

/* Unlike execvp(), this never hands a file of unknown format to the shell. Returns an errno. */
static int search_path(char *const *arguments, executor *execute)
{
	scoped_memory char *copy = memory_printf("%s", getenv("PATH") ?: "");
	char *rest = copy;
	int failure = ENOENT;

	for (const char *folder; (folder = strsep(&rest, ":"));) {
		scoped_memory char *path =
			memory_printf("%s/%s", *folder ? folder : ".", arguments[0]);

		if (execute(path, arguments) == 0)
			return 0;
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

static int attempt(const struct spec *own, executor *execute, struct error *error)
{
	scoped_memory char **arguments = list_arguments(own);
	const char *name = arguments[0] ?: "";
	int failure = ENOENT;

	if (strchr(name, '/'))
		failure = execute(name, arguments) < 0 ? errno : 0;
	else if (*name)
		failure = search_path(arguments, execute);
	if (!failure)
		return 0;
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

int command_check(const struct spec *own, struct error *error)
{
	return attempt(own, rehearse, error);
}

void command_find(const struct spec *own, executor *take)
{
	struct error ignored;

	attempt(own, take, &ignored);
}

int command_run(const struct spec *own, struct error *error)
{
	return attempt(own, execv, error);
}
