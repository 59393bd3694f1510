#include "image/registry/dialogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/api.h"

/* A credential helper may be asking a person for a passphrase. */
#define ANSWER_TIMEOUT_MS 120000

void dialogue_report(int socket, const char *step, const struct descriptor *blob, uint64_t bytes)
{
	if (socket < 0)
		return;

	scoped_json cJSON *message = cJSON_CreateObject();
	cJSON *progress = json_ensure_object(message, "progress");

	json_set_string(progress, "step", step);
	json_set_string(progress, "digest", blob->digest.text);
	json_set_integer(progress, "bytes", (int64_t)bytes);
	json_set_integer(progress, "total_bytes", (int64_t)blob->size);

	scoped_memory char *text = cJSON_PrintUnformatted(message);
	scoped_memory char *line = memory_printf("%s\n", text);

	/* A Unix socket takes so short a message whole or not at all. */
	send(socket, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
}

cJSON *dialogue_ask_credentials(int socket, const char *registry, struct error *error)
{
	if (socket < 0)
		return cJSON_CreateObject();

	scoped_json cJSON *question = cJSON_CreateObject();
	struct api_reader reader = api_reader_open(fcntl(socket, F_DUPFD_CLOEXEC, 0));
	cJSON *answer = NULL;

	json_set_string(question, "credentials_for", registry);
	if (api_write(socket, question, NULL, 0))
		error_from_errno(error, "cannot ask the client for credentials");
	else if (!(answer = api_read(&reader, MIB, ANSWER_TIMEOUT_MS, error)))
		error_wrap(error, "the client's credentials");
	api_reader_close(&reader);
	return answer;
}
