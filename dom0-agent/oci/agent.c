#include "oci/agent.h"

#include <alcove/init.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "protocol/api.h"

static const char *relative_path;

int agent_keep_in_reach(void)
{
	const char *path = api_socket_path(), *slash = strrchr(path, '/');
	scoped_memory char *copy = memory_printf("%s", path);

	relative_path = slash ? slash + 1 : path;
	return open(dirname(copy), O_PATH | O_CLOEXEC);
}

int agent_call(const char *method, const cJSON *params, int fd, struct answer *answer,
	       struct error *error)
{
	__attribute__((cleanup(api_reader_close))) struct api_reader reader =
		api_reader_open(api_connect(relative_path ?: api_socket_path(), error));
	int exit_code;

	if (reader.socket < 0 || api_send_request(reader.socket, method, params, fd, false, error))
		return -1;

	scoped_json cJSON *reply = api_read(&reader, API_MAX_REQUEST_BYTES, -1, error);
	cJSON *result = api_take_result(reply, &exit_code, error);

	if (exit_code == ALCOVE_CODE_NOT_FOUND)
		return error_wrap(error, "executable file not found in the container");
	if (!result)
		return -1;
	if (answer)
		*answer = (struct answer){result, take_fd(&reader.fds[0])};
	else
		cJSON_Delete(result);
	return 0;
}

void agent_release_answer(struct answer *answer)
{
	cJSON_Delete(answer->result);
	scope_close(&answer->stream);
}
