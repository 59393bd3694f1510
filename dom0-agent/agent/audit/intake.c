#include "agent/audit/intake.h"

#include <sys/param.h>

#include "agent/audit/mask.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/ledger.h"
#include "protocol/vmm.h"

#define DROPPED SPOOL_PLACES /* the index of that count */
#define FNV_BASIS 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

static const char *const types[SPOOL_KINDS] = {
	[SPOOL_ALLOWED] = "allowed", [SPOOL_DENIED] = "denied",	    [SPOOL_SECRET] = "secret-used",
	[SPOOL_PROCESS] = "process", [SPOOL_ENDING] = "exec-ended",
};

/* A collision only makes news wait as a repeat would. */
static uint64_t fingerprint(const struct spool_event *event)
{
	const unsigned char *bytes = (const unsigned char *)event;
	uint64_t hash = FNV_BASIS;

	for (size_t i = 0; i < sizeof(*event); i++)
		hash = (hash ^ bytes[i]) * FNV_PRIME;
	return hash;
}

static void add_text(cJSON *details, const char *key, const char *text, size_t capacity)
{
	scoped_memory char *copy = memory_printf("%.*s", (int)capacity, text);

	json_set_string(details, key, *copy ? copy : NULL);
}

static void add_time(cJSON *details, const char *key, int64_t time_ns)
{
	int64_t time_ms = MIN(MAX(time_ns, 0) / (int64_t)NS_PER_MS, timestamp_now());

	json_set_string(details, key, timestamp_format(time_ms).text);
}

static void describe_traffic(cJSON *details, enum spool_kind kind, const struct spool_event *event)
{
	if (kind != SPOOL_SECRET)
		json_set_string(details, "protocol", ledger_protocol_name(event->protocol));
	add_text(details, "host", event->host, sizeof(event->host));
	json_set(details, "port",
		 event->port ? cJSON_CreateNumber(event->port) : cJSON_CreateNull());
	add_text(details, "request", event->text, sizeof(event->text));
	if (kind != SPOOL_ALLOWED)
		add_text(details, "secret", event->secret, sizeof(event->secret));
	if (kind == SPOOL_ALLOWED && event->network[0]) {
		add_text(details, "network", event->network, sizeof(event->network));
		json_set_string(details, "direction", event->is_inbound ? "in" : "out");
	}
	if (kind == SPOOL_DENIED)
		json_set_string(details, "reason", ledger_reason_name(event->reason));
}

/* init cannot give the reason for which the VMM ends a process. */
static void describe_ending(cJSON *details, const struct spool_event *event)
{
	struct vmm_exit exit = {
		.version = VMM_PROTOCOL_VERSION, .reason = event->reason, .code = event->exit_code};
	bool is_valid = vmm_exit_validate(&exit);

	json_set_integer(details, "process", event->process);
	json_set(details, "exit_code",
		 is_valid ? cJSON_CreateNumber(exit.code) : cJSON_CreateNull());
	json_set_string(details, "reason", is_valid ? vmm_reason_name(exit.reason) : NULL);
	json_set_string(details, "reported_by",
			exit.reason == VMM_REASON_DESTROYED ? "host" : "zone");
}

static void record(const struct intake_order *order, enum spool_kind kind,
		   const struct spool_place *place, uint64_t count)
{
	scoped_json cJSON *details = cJSON_CreateObject();

	if (kind == SPOOL_PROCESS) {
		scoped_memory char *program =
			memory_printf("%.*s", (int)sizeof(place->event.text), place->event.text);
		scoped_memory char *masked = mask_text(program);

		json_set_string(details, "reported_by", "zone");
		json_set_string(details, "program", *masked ? masked : NULL);
		json_set_integer(details, "uid", place->event.uid);
	} else if (kind == SPOOL_ENDING) {
		describe_ending(details, &place->event);
	} else {
		describe_traffic(details, kind, &place->event);
	}
	json_set_integer(details, "count", (int64_t)count);
	add_time(details, "first_time", place->first_ns);
	add_time(details, "last_time", place->last_ns);
	audit_log_append(order->log, order->subject, types[kind], details);
}

void intake_tell_omitted(const struct intake_order *order, const char *type, uint64_t count)
{
	scoped_json cJSON *details = cJSON_CreateObject();

	json_set_string(details, "of", type);
	json_set_integer(details, "count", (int64_t)MIN(count, UNITS_MAX));
	audit_log_append(order->log, order->subject, "omitted", details);
}

enum fate {
	FATE_WAIT,
	FATE_RECORD,
	FATE_OMIT,
};

static enum fate decide(struct intake *intake, bool is_repeat, const struct intake_order *order)
{
	if (is_repeat && order->scope != INTAKE_ROUND)
		return order->scope == INTAKE_ALL ? FATE_RECORD : FATE_WAIT;
	if (intake->expected_count) {
		intake->expected_count--;
		return FATE_RECORD;
	}
	if (allowance_spend(&intake->allowance, order->per_hour, is_repeat ? 0.5 : 1,
			    order->now_ms))
		return FATE_RECORD;
	return is_repeat || order->scope == INTAKE_NEWS ? FATE_WAIT : FATE_OMIT;
}

static bool read_at(int fd, void *data, size_t bytes, size_t offset)
{
	return pread(fd, data, bytes, (off_t)offset) == (ssize_t)bytes;
}

static enum fate take_place(struct intake *intake, int fd, enum spool_kind kind, size_t index,
			    uint64_t count, const struct intake_order *order)
{
	struct spool_place place;

	if (index == DROPPED ||
	    !read_at(fd, &place, sizeof(place),
		     offsetof(struct spool_file, places[spool_table(kind)][index])))
		return order->scope == INTAKE_NEWS ? FATE_WAIT : FATE_OMIT;
	if (!intake->fingerprints)
		intake->fingerprints = memory_zeroed(SPOOL_PLACES * sizeof(*intake->fingerprints));

	uint64_t mark = fingerprint(&place.event);
	enum fate fate = decide(intake, intake->fingerprints[index] == mark, order);

	if (fate == FATE_RECORD) {
		intake->fingerprints[index] = mark;
		record(order, kind, &place, count);
	}
	return fate;
}

/* The records come before the counts, so a crash can repeat an event and cannot lose one. */
bool intake_take(struct intake *intake, int spool_fd, enum spool_kind kind,
		 const struct intake_order *order)
{
	size_t taken_offset = offsetof(struct spool_file, taken.of[spool_table(kind)]);
	uint64_t added[SPOOL_PLACES + 1], taken[SPOOL_PLACES + 1], omitted = 0;
	bool has_taken = false, has_left = false;

	if (!read_at(spool_fd, added, sizeof(added),
		     offsetof(struct spool_file, added.of[spool_table(kind)])) ||
	    !read_at(spool_fd, taken, sizeof(taken), taken_offset))
		return false;
	for (size_t i = 0; i <= DROPPED; i++) {
		uint64_t count = MIN(added[i] - taken[i], UNITS_MAX);

		if (!count)
			continue;

		enum fate fate = take_place(intake, spool_fd, kind, i, count, order);

		omitted += fate == FATE_OMIT ? count : 0;
		taken[i] = fate == FATE_WAIT ? taken[i] : added[i];
		*(fate == FATE_WAIT ? &has_left : &has_taken) = true;
	}
	if (omitted)
		intake_tell_omitted(order, types[kind], omitted);
	if (has_taken)
		(void)!pwrite(spool_fd, taken, sizeof(taken), (off_t)taken_offset);
	return has_left;
}

void intake_forget_places(struct intake *intake)
{
	free(intake->fingerprints);
	intake->fingerprints = NULL;
}
