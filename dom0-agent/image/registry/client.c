#include "image/registry/client.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/registry/auth.h"
#include "protocol/api.h"

/* In a row that got no further. A token may expire on its way, and a redirect need another. */
#define MAX_RENEWALS 4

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
		enum registry_use use, struct error *error)
{
	*client = (struct client){.dialogue = -1,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .credentials = cJSON_CreateObject(),
				  .authorizations = cJSON_CreateObject()};
	return policy_load(&client->policy, settings_path, registry, use, error) ? -1
										 : http_init(error);
}

void client_close(struct client *client)
{
	policy_release(&client->policy);
	cJSON_Delete(client->credentials);
	cJSON_Delete(client->authorizations);
}

/* Notes which renewal's authorization it sent. */
static int send_request(struct client *client, const char *path, struct transfer *transfer,
			unsigned int *renewal, struct error *error)
{
	const struct policy *policy = &client->policy;
	/* containerd tells a mirror whose image it wants. */
	bool names_origin = *policy->origin && client->repository;
	scoped_memory char *origin = http_escape(names_origin ? policy->origin : "");
	scoped_memory char *url =
		strstr(path, "://")
			? memory_printf("%s", path)
			: memory_printf("%s://%s%s/%s%s%s",
					client->is_plain_http ? "http" : "https", policy->host,
					policy->root, path, names_origin ? "?ns=" : "", origin);

	pthread_mutex_lock(&client->lock);

	scoped_json cJSON *authorizations = cJSON_Duplicate(client->authorizations, true);

	*renewal = client->renewals;
	pthread_mutex_unlock(&client->lock);
	transfer->url = url;
	transfer->authorizations = authorizations;
	transfer->is_first_contact = !client->has_made_contact;

	int result = http_perform(&client->policy, transfer, error);

	transfer->url = NULL;
	transfer->authorizations = NULL;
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

static const char *name_answerer(const struct client *client, const struct transfer *transfer)
{
	return transfer->answerer.is_own ? client->policy.name : transfer->answerer.host;
}

/* Needs the lock. A login's client would give its new password to any host that is named. */
static const cJSON *find_credentials(struct client *client, const struct transfer *transfer,
				     struct error *error)
{
	const char *name = name_answerer(client, transfer);
	char normal[REGISTRY_NAME_BYTES];
	bool may_ask = client->repository || transfer->answerer.is_own;

	if (json_get(client->credentials, name))
		return json_get(client->credentials, name);
	if (registry_name_parse(name, normal, error))
		return NULL;

	cJSON *credentials = ask_credentials(may_ask ? client->dialogue : -1, normal, error);

	if (credentials)
		json_set(client->credentials, name, credentials);
	return credentials;
}

/* Needs the lock. Returns 1 if it got a new authorization, and 0 if the old one is all there is. */
static int renew(struct client *client, const struct transfer *transfer, struct error *error)
{
	const cJSON *credentials = find_credentials(client, transfer, error);
	const char *old = json_string(client->authorizations, transfer->answerer.text, "");
	bool was_basic = !strncmp(old, "Basic ", strlen("Basic "));
	scoped_memory char *authorization =
		credentials
			? auth_answer(&client->policy, name_answerer(client, transfer),
				      transfer->challenge, credentials, client->repository, error)
			: NULL;

	if (!authorization)
		return -1;
	json_set_string(client->authorizations, transfer->answerer.text, authorization);
	client->renewals++;
	return !was_basic;
}

/* Returns 1 if the request is worth another try, 0 if not, or -1. */
static int authenticate(struct client *client, const struct transfer *transfer,
			unsigned int refused_renewal, int *own_renewals, struct error *error)
{
	int result = 1;

	pthread_mutex_lock(&client->lock);
	if (client->renewals == refused_renewal)
		result = ++*own_renewals > MAX_RENEWALS ? 0 : renew(client, transfer, error);
	pthread_mutex_unlock(&client->lock);
	return result;
}

static int advise(struct client *client, const struct transfer *transfer, struct error *error)
{
	const char *name = name_answerer(client, transfer);

	if (error->code != EACCES || !client->repository ||
	    !(transfer->answerer.is_own || transfer->challenge))
		return -1;
	pthread_mutex_lock(&client->lock);

	bool has_credentials = json_first(client->credentials, name);

	pthread_mutex_unlock(&client->lock);
	return error_set(error, EACCES, "%s; check the name, or %s with 'alcove login %s'",
			 error->message, has_credentials ? "renew your credentials" : "sign in",
			 name);
}

int client_ask(struct client *client, const char *path, struct transfer *transfer,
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
		outcome = transfer->challenge
				  ? authenticate(client, transfer, renewal, &own_renewals, error)
				  : 0;
	} while (outcome > 0);
	if (!outcome)
		http_report_status(transfer, name_answerer(client, transfer), error);
	return advise(client, transfer, error);
}
