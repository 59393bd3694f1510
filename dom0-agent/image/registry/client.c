#include "image/registry/client.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/registry/auth.h"
#include "protocol/api.h"

/* In a row that got no further. More than one, since a token may expire on its way. */
#define MAX_RENEWALS 3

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

/* Returns an object with "username" and "password", with "identity_token", or empty. */
static cJSON *ask_credentials(int socket, const char *registry, struct error *error)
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

int client_open(struct client *client, const char *settings_path, const char *registry,
		struct error *error)
{
	*client = (struct client){.dialogue = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
	return policy_load(&client->policy, settings_path, registry, error) ? -1 : http_init(error);
}

void client_close(struct client *client)
{
	policy_release(&client->policy);
	cJSON_Delete(client->credentials);
	free(client->authorization);
}

/* Notes which renewal's authorization it sent. */
static int send_request(struct client *client, const char *path, struct transfer *transfer,
			unsigned int *renewal, struct error *error)
{
	scoped_memory char *url =
		memory_printf("%s://%s/v2/%s", client->is_plain_http ? "http" : "https",
			      client->policy.host, path);

	pthread_mutex_lock(&client->lock);

	scoped_memory char *authorization =
		client->authorization ? memory_printf("%s", client->authorization) : NULL;

	*renewal = client->renewals;
	pthread_mutex_unlock(&client->lock);
	transfer->url = url;
	transfer->authorization = authorization;
	transfer->is_first_contact = !client->has_made_contact;

	int result = http_perform(&client->policy, transfer, error);

	transfer->url = transfer->authorization = NULL;
	return result;
}

static int request(struct client *client, const char *path, struct transfer *transfer,
		   unsigned int *renewal, struct error *error)
{
	int result = send_request(client, path, transfer, renewal, error);

	if (client->has_made_contact)
		return result;
	if (result && error->code == ENOTCONN &&
	    policy_allows_plain_http(&client->policy, client->policy.host)) {
		client->is_plain_http = true;
		result = send_request(client, path, transfer, renewal, error);
	}
	client->has_made_contact = true;
	return result;
}

/* Needs the lock. Returns 1 if it got a new authorization, and 0 if the old one is all there is. */
static int renew(struct client *client, const char *challenge, struct error *error)
{
	if (!client->credentials)
		client->credentials = ask_credentials(client->dialogue, client->policy.name, error);
	if (!client->credentials)
		return -1;

	scoped_memory char *old = client->authorization;

	client->authorization = auth_answer(&client->policy, challenge, client->credentials,
					    client->repository, error);
	if (!client->authorization)
		return -1;
	client->renewals++;
	return !old || strncmp(old, "Basic ", strlen("Basic "));
}

/* Returns 1 if the request is worth another try, 0 if not, or -1. */
static int authenticate(struct client *client, const char *challenge, unsigned int refused_renewal,
			int *own_renewals, struct error *error)
{
	int result = 1;

	pthread_mutex_lock(&client->lock);
	if (client->renewals == refused_renewal)
		result = ++*own_renewals > MAX_RENEWALS ? 0 : renew(client, challenge, error);
	pthread_mutex_unlock(&client->lock);
	return result;
}

static int advise(struct client *client, struct error *error)
{
	if (error->code != EACCES || !client->repository)
		return -1;
	pthread_mutex_lock(&client->lock);

	bool has_credentials = client->credentials && client->credentials->child;

	pthread_mutex_unlock(&client->lock);
	return error_set(error, EACCES, "%s; check the name, or %s with 'alcove login %s'",
			 error->message, has_credentials ? "renew your credentials" : "sign in",
			 client->policy.name);
}

int client_get(struct client *client, const char *path, struct transfer *transfer,
	       struct error *error)
{
	uint64_t furthest = transfer->length;
	unsigned int renewal;
	int own_renewals = 0, outcome;

	do {
		if (request(client, path, transfer, &renewal, error))
			return -1;
		if (transfer->status == HTTP_OK)
			return 0;
		if (transfer->length > furthest) {
			furthest = transfer->length;
			own_renewals = 0;
		}
		outcome = transfer->challenge ? authenticate(client, transfer->challenge, renewal,
							     &own_renewals, error)
					      : 0;
	} while (outcome > 0);
	if (!outcome)
		http_report_status(transfer, client->policy.name, error);
	return advise(client, error);
}
