#include "agent/image_tool.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "agent/host.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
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

static pid_t spawn(const cJSON *words, const int fds[TOOL_FD_COUNT], struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" TOOL_NAME, host.helpers);
	scoped_memory char **arguments = make_arguments(words);
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	for (int i = 0; i < TOOL_FD_COUNT; i++)
		if (fds[i] >= 0)
			posix_spawn_file_actions_adddup2(&actions, fds[i], i);

	int failure = posix_spawn(&pid, path, &actions, NULL, arguments, environ);

	posix_spawn_file_actions_destroy(&actions);
	if (failure)
		return error_set(error, EIO, "cannot run %s: %s", path, strerror(failure));
	return pid;
}

static int await_status(pid_t pid, int client_fd)
{
	scoped_fd int pidfd = pidfd_open(pid, 0);
	struct pollfd wanted[] = {{.fd = pidfd, .events = POLLIN}, {.fd = client_fd}};
	int status = -1;

	if (pidfd >= 0 && TEMP_FAILURE_RETRY(poll(wanted, 2, -1)) > 0 && !wanted[0].revents)
		kill(pid, SIGKILL);
	(void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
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
	pid_t pid = output < 0 || complaints < 0
			    ? error_from_errno(error, "cannot make a memory file")
			    : spawn(words, (int[]){-1, output, complaints, input_fd}, error);

	if (pid < 0)
		return NULL;

	int status = await_status(pid, client_fd);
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
