#include "gateway/broker/broker.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scope.h"
#include "base/timestamp.h"
#include "gateway/broker/mappings.h"

#define MAX_REPORTED_PORTS 64

struct broker broker;

static const struct roster_peer *peer_of(const struct destination *destination)
{
	return destination->peer ? roster_find_id(broker.roster, destination->peer) : NULL;
}

enum verdict broker_decide(const struct destination *destination)
{
	if (destination->peer)
		return peer_of(destination) ? VERDICT_BY_ADDRESS : VERDICT_NO_MEMBER;
	return policy_decide(&broker.settings, destination, timestamp_now());
}

/* Only as far as each list goes, which leaves the pages of the rest untouched. */
static bool read_list(int file, size_t offset, void *list, size_t head_bytes, const uint32_t *count,
		      size_t item_bytes, size_t max_count)
{
	if (pread(file, list, head_bytes, (off_t)offset) != (ssize_t)head_bytes ||
	    *count > max_count)
		return false;

	size_t bytes = head_bytes + *count * item_bytes;

	return pread(file, list, bytes, (off_t)offset) == (ssize_t)bytes;
}

static bool read_rules(int file, size_t offset, struct gateway_rules *rules)
{
	return read_list(file, offset, rules, offsetof(struct gateway_rules, each), &rules->count,
			 sizeof(struct rule), GATEWAY_MAX_RULES) &&
	       rules->version == GATEWAY_PROTOCOL_VERSION;
}

static bool read_settings(size_t start, size_t end)
{
	return pread(GATEWAY_FD_SETTINGS, (char *)&broker.settings + start, end - start,
		     (off_t)start) == (ssize_t)(end - start);
}

bool broker_read_authority(int file, size_t offset)
{
	struct gateway_grants *grants = &broker.settings.grants;

	explicit_bzero(grants->each, grants->count * sizeof(struct grant));
	return read_rules(file, offset, &broker.settings.rules) &&
	       read_rules(file, offset + offsetof(struct gateway_authority, refusals),
			  &broker.settings.refusals) &&
	       read_list(file, offset + offsetof(struct gateway_authority, grants), grants,
			 offsetof(struct gateway_grants, each), &grants->count,
			 sizeof(struct grant), GATEWAY_MAX_GRANTS);
}

static void guard_files(void)
{
	struct spool_file *spool = broker.spool.file;

	mappings_guard((struct mapping){GATEWAY_FD_LEDGER,
					broker.ledger,
					sizeof(*broker.ledger),
					{{0, sizeof(*broker.ledger)}}});
	if (spool)
		mappings_guard((struct mapping){
			GATEWAY_FD_SPOOL,
			spool,
			sizeof(*spool),
			{{offsetof(struct spool_file, places), sizeof(spool->places)},
			 {offsetof(struct spool_file, added), sizeof(spool->added)}}});
}

int broker_load(struct error *error)
{
	size_t fixed_bytes = offsetof(struct gateway_settings, rules);

	broker.door = (struct broker_door){-1, -1};
	if (!read_settings(0, fixed_bytes) ||
	    !read_settings(offsetof(struct gateway_settings, ask_ms), sizeof(broker.settings)) ||
	    !broker_read_authority(GATEWAY_FD_SETTINGS, fixed_bytes))
		return error_set(error, EPROTO, "the agent is of another release; restart it");
	broker.ledger = mmap(NULL, sizeof(*broker.ledger), PROT_READ | PROT_WRITE, MAP_SHARED,
			     GATEWAY_FD_LEDGER, 0);
	if (broker.ledger == MAP_FAILED)
		return error_from_errno(error, "cannot map the ledger");
	if (broker.settings.has_budget &&
	    (broker.budget = mmap(NULL, sizeof(*broker.budget), PROT_READ | PROT_WRITE, MAP_SHARED,
				  GATEWAY_FD_BUDGET, 0)) == MAP_FAILED)
		return error_from_errno(error, "cannot map the budget");
	close(GATEWAY_FD_SETTINGS);
	if (spool_open(&broker.spool, GATEWAY_FD_SPOOL, error))
		return -1;
	guard_files();
	return 0;
}

void broker_name_host(const struct destination *destination, char host[HOST_NAME_BYTES])
{
	const struct roster_peer *peer = peer_of(destination);

	if (peer)
		roster_name_peer(peer, host);
	else
		(void)snprintf(host, HOST_NAME_BYTES, "%s",
			       destination->name[0] ? destination->name
						    : address_format(&destination->address).text);
}

static void report(enum spool_kind kind, const struct destination *destination, uint8_t reason,
		   const char *request, const char *secret)
{
	struct spool_event event = {
		.protocol = destination->protocol, .reason = reason, .port = destination->port};

	broker_name_host(destination, event.host);
	(void)snprintf(event.secret, sizeof(event.secret), "%s", secret ?: "");
	(void)snprintf(event.text, sizeof(event.text), "%s", request ?: "");
	spool_add(&broker.spool, kind, &event);
}

static const char *network_of(const struct destination *destination)
{
	const struct roster_peer *peer = peer_of(destination);

	return peer ? broker.roster->networks[peer->network].name : NULL;
}

void broker_report_allowed(const struct destination *destination, const char *request)
{
	report(SPOOL_ALLOWED, destination, 0, request, network_of(destination));
}

/* A peer that scans the zone's ports must not use up the zone's share of the log. */
static uint16_t port_to_report(uint16_t port)
{
	static uint16_t reported[MAX_REPORTED_PORTS];

	for (size_t i = 0; i < MAX_REPORTED_PORTS; i++)
		if (!reported[i] || reported[i] == port)
			return reported[i] = port;
	return 0;
}

void broker_report_caller(const struct destination *peer)
{
	struct destination shown = *peer;

	shown.port = port_to_report(peer->port);
	report(SPOOL_ALLOWED, &shown, true, NULL, network_of(peer));
}

void broker_report_denied(const struct destination *destination, enum denial_reason reason,
			  const char *request, const char *secret)
{
	report(SPOOL_DENIED, destination, reason, request, secret);
}

void broker_report_secret(const struct destination *destination, const char *request,
			  const char *secret)
{
	report(SPOOL_SECRET, destination, 0, request, secret);
}
