#include "agent/image_tool.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/host.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "base/units.h"

#define TOOL_NAME "alcove-image"
#define EXIT_NO_SUCH_IMAGE 3
#define MAX_OUTPUT_BYTES (16 * MIB)

enum {
	TOOL_INPUT_FD = 3,
	TOOL_FD_COUNT
};

static char **make_arguments(const cJSON *words)
{
	char **arguments = memory_zeroed(((size_t)cJSON_GetArraySize(words) + 4) * sizeof(char *));
	size_t count = 0;

	arguments[count++] = TOOL_NAME;
	arguments[count++] = "--store";
	arguments[count++] = HOST_IMAGE_STORE;
	for (const cJSON *word = words->child; word; word = word->next)
		arguments[count++] = word->valuestring;
	return arguments;
}

static int run(const cJSON *words, const int fds[TOOL_FD_COUNT], int client_fd, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" TOOL_NAME, host.helpers);
	scoped_memory char **arguments = make_arguments(words);
	struct spawn spawn = {.path = path,
			      .arguments = arguments,
			      .environment = environ,
			      .fds = fds,
			      .fd_count = TOOL_FD_COUNT};
	int status = spawn_run(&spawn, client_fd, -1, error);

	if (status < 0)
		error->code = EIO;
	return status;
}

static char *read_back(int fd, struct error *error)
{
	size_t length;

	lseek(fd, 0, SEEK_SET);

	char *text = file_read_fd(fd, MAX_OUTPUT_BYTES, &length, error);

	if (text && length && text[length - 1] == '\n')
		text[length - 1] = '\0';
	return text;
}

static void report_failure(int status, const char *complaint, struct error *error)
{
	static const char prefix[] = TOOL_NAME ": ";
	bool is_missing = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_SUCH_IMAGE;

	if (!strncmp(complaint, prefix, strlen(prefix)))
		complaint += strlen(prefix);
	if (WIFSIGNALED(status))
		error_set(error, EIO, TOOL_NAME " died of signal %d", WTERMSIG(status));
	else
		error_set(error, is_missing ? ESRCH : EIO, "%s", complaint);
}

cJSON *image_tool_run(const cJSON *words, int input_fd, int client_fd, struct error *error)
{
	scoped_fd int output = memfd_create("output", MFD_CLOEXEC);
	scoped_fd int complaints = memfd_create("complaints", MFD_CLOEXEC);
	int status =
		output < 0 || complaints < 0
			? error_from_errno(error, "cannot make a memory file")
			: run(words, (int[]){-1, output, complaints, input_fd}, client_fd, error);

	if (status < 0)
		return NULL;

	scoped_memory char *text = read_back(status ? complaints : output, error);
	cJSON *value = text && !status ? json_parse(text, error) : NULL;

	if (text && status)
		report_failure(status, text, error);
	else if (!value)
		error_wrap(error, "the output of " TOOL_NAME);
	return value;
}

cJSON *image_tool_ask_registry(const char *verb, const char *name, const struct request *request,
			       struct error *error)
{
	const char *all[] = {verb, name, "--settings", SETTINGS_PATH, "--fd", IMAGE_TOOL_INPUT};
	scoped_json cJSON *words = cJSON_CreateStringArray(all, request->has_dialogue ? 6 : 4);
	int socket = request->reader.socket;

	return image_tool_run(words, request->has_dialogue ? socket : -1, socket, error);
}
