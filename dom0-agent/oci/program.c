#include "oci/program.h"

#include <string.h>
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

int program_run(const cJSON *command, const char *input, struct error *error)
{
	const char *path = json_string(command, "path", "");
	scoped_memory char **arguments = list_strings(json_get(command, "args"), path);
	scoped_memory char **variables = list_strings(json_get(command, "env"), NULL);
	scoped_fd int given = spawn_memory_file(input, strlen(input), error),
		      output = spawn_memory_file(NULL, 0, error);
	struct spawn spawn = {.path = path,
			      .arguments = arguments,
			      .environment = *variables ? variables : environ,
			      .fds = (int[]){given, output, output},
			      .fd_count = 3};
	int timeout_ms = (int)json_integer(command, "timeout", -1) * 1000;
	int status = given < 0 || output < 0 ? -1 : spawn_run(&spawn, -1, timeout_ms, error);
	char said[QUOTED_BYTES] = "";

	if (status <= 0)
		return status;
	(void)!pread(output, said, sizeof(said) - 1, 0);
	return error_set(error, EIO, "%s %d, output: %s",
			 WIFEXITED(status) ? "exit status" : "signal",
			 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), said);
}
