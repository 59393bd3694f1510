#include "oci/program.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"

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

static pid_t start(const cJSON *command, int input, int output, struct error *error)
{
	const char *path = json_string(command, "path", "");
	scoped_memory char **arguments = list_strings(json_get(command, "args"), path);
	scoped_memory char **variables = list_strings(json_get(command, "env"), NULL);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_adddup2(&actions, fd ? output : input, fd);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	errno = posix_spawn(&pid, path, &actions, &attributes, arguments,
			    *variables ? variables : environ);
	if (errno)
		pid = error_from_errno(error, "cannot run %s", path);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

int program_run(const cJSON *command, const char *input, struct error *error)
{
	int seconds = (int)json_integer(command, "timeout", -1), status = -1;
	scoped_fd int given = spawn_memory_file(input, strlen(input), error),
		      output = spawn_memory_file(NULL, 0, error);
	pid_t pid = given < 0 || output < 0 || lseek(given, 0, SEEK_SET)
			    ? -1
			    : start(command, given, output, error);
	char said[QUOTED_BYTES] = "";

	if (pid < 0)
		return -1;

	scoped_fd int pidfd = pidfd_open(pid, 0);
	bool is_late =
		poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, seconds * 1000) == 0;

	if (is_late)
		kill(pid, SIGKILL);
	waitpid(pid, &status, 0);
	if (is_late)
		return error_set(error, ETIMEDOUT, "it ran past its timeout of %d s", seconds);
	if (!status)
		return 0;
	(void)!pread(output, said, sizeof(said) - 1, 0);
	return error_set(error, EIO, "%s %d, output: %s",
			 WIFEXITED(status) ? "exit status" : "signal",
			 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), said);
}
