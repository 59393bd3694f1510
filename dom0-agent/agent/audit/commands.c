#include "agent/audit/commands.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/audit.h"
#include "agent/audit/log.h"
#include "agent/audit/mask.h"
#include "agent/audit/redact.h"
#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

/* A list of exceptions, so that a new method is recorded unless someone decides otherwise. */
static const char *const unrecorded_methods[] = {
	"audit.key",   "audit.verify", "container.usage", "denials",	     "events",
	"host.info",   "host.log",     "identity.keys",	  "identity.policy", "image.list",
	"inspect",     "list",	       "metrics",	  "network",	     "resize",
	"secret.list", "stats",	       "version",	  "volume.list",     "wait",
};

static bool is_recorded(const char *method)
{
	for (size_t i = 0; method && i < ARRAY_LENGTH(unrecorded_methods); i++)
		if (!strcmp(method, unrecorded_methods[i]))
			return false;
	return method && audit_is_enabled();
}

/* A guess at a label's value has no name by which it could be masked. */
static cJSON *describe_params(const struct request *request, cJSON *digests)
{
	if (!strcmp(request->method, "audit.digest"))
		return cJSON_CreateObject();
	return redact_params(request->params, host_audit_log.key, digests);
}

/* It names the person behind sudo. */
static cJSON *read_login_uid(pid_t pid)
{
	scoped_memory char *path = memory_printf("/proc/%d/loginuid", pid);
	struct error ignored;
	scoped_memory char *text = file_read_text(AT_FDCWD, path, KIB, &ignored);
	uid_t uid = text ? (uid_t)strtoul(text, NULL, 10) : (uid_t)-1;

	return uid == (uid_t)-1 ? cJSON_CreateNull() : cJSON_CreateNumber(uid);
}

/* method may be NULL. */
static cJSON *describe_call(int socket, const char *method)
{
	cJSON *details = cJSON_CreateObject();
	struct ucred peer;

	if (method)
		json_set_string(details, "method", method);
	if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)})) {
		json_set_integer(details, "uid", peer.uid);
		json_set(details, "login_uid", read_login_uid(peer.pid));
		json_set_integer(details, "pid", peer.pid);
	}
	return details;
}

void commands_record(struct request *request, const struct zone *zone)
{
	if (!is_recorded(request->method))
		return;

	cJSON *details = describe_call(request->reader.socket, request->method);
	scoped_json cJSON *digests = cJSON_CreateObject();
	cJSON *params = describe_params(request, digests);

	/* First, since a long record is clipped at its end. */
	if (digests->child)
		json_set(details, "digests", cJSON_Duplicate(digests, true));
	json_set(details, "params", params);
	request->subject = record_subject(zone);
	/* What the zone has done so far belongs before the command, which may be the answer to it.
	 */
	if (zone && zone->run.is_active)
		audit_catch_up(zone);
	audit_record(zone, "command", details);
}

void commands_record_failure(const struct request *request, const struct error *error)
{
	if (!is_recorded(request->method))
		return;

	cJSON *details = describe_call(request->reader.socket, request->method);
	scoped_memory char *message = mask_text(error->message);

	json_set_string(details, "error", message);
	audit_record_about(&request->subject, "command-failed", details);
}

void commands_record_stranger(int socket)
{
	audit_record_stranger(describe_call(socket, NULL));
}
