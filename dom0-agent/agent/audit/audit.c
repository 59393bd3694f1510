#include "agent/audit/audit.h"

#include <err.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "agent/host/host.h"
#include "agent/host/threads.h"
#include "base/scope.h"
#include "protocol/api.h"

#define TICK_MS 1000
/* As seldom as ext4 commits by itself, since a sync holds up the starts that run beside it. */
#define TICKS_PER_COMMIT 5

struct audit_log host_audit_log;

static bool is_enabled;
static int bells_fd, appended_fd;

/* Sleeps while there is nothing to do, and otherwise works in batches. */
static void *tend_for_ever(void *unused)
{
	struct pollfd wanted[] = {{.fd = bells_fd, .events = POLLIN},
				  {.fd = appended_fd, .events = POLLIN}};
	bool has_more = false, has_warned = false;
	struct error error;

	for (unsigned int tick = 1;; tick++) {
		if (!has_more && !audit_log_count(&host_audit_log).uncommitted)
			poll(wanted, 2, -1);
		poll(NULL, 0, TICK_MS);
		eventfd_read(appended_fd, &(eventfd_t){0});
		has_more = accounts_tend();
		if (tick % TICKS_PER_COMMIT)
			continue;

		bool has_failed = audit_log_commit(&host_audit_log, &error);

		if (has_failed && !has_warned)
			warnx("%s", error.message);
		has_warned = has_failed;
	}
	return unused;
}

/* Even with recording turned off, so that nobody can open a hole in the log unseen. */
static void record_agent(bool will_record)
{
	scoped_json cJSON *details = cJSON_CreateObject();

	json_set_string(details, "agent_version", ALCOVE_VERSION);
	json_set_string(details, "boot_id", host.boot_id);
	json_set_bool(details, "recording", will_record);
	json_set_integer(details, "unsigned_records", (int64_t)host_audit_log.recovered_count);
	audit_log_append(&host_audit_log, &(struct subject){0}, "agent-started", details);
}

int audit_start(struct error *error)
{
	const struct audit_settings *settings = &host.settings.audit;

	if (audit_log_open(&host_audit_log, host.state_folder, settings->max_bytes, error))
		return -1;
	record_agent(settings->is_enabled);
	if (audit_log_commit(&host_audit_log, error))
		warnx("%s", error->message);
	if (!settings->is_enabled)
		return 0;
	bells_fd = accounts_start(&host_audit_log, settings->records_per_hour, error);
	if (bells_fd < 0)
		return -1;
	appended_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (appended_fd < 0)
		return error_from_errno(error, "cannot start the audit log");
	is_enabled = true;
	return thread_start(tend_for_ever, NULL, error);
}

bool audit_is_enabled(void)
{
	return is_enabled;
}

static void wake_tender(void)
{
	eventfd_write(appended_fd, 1);
}

uint64_t audit_record(const struct subject *zone, const char *type, cJSON *details)
{
	uint64_t seq = 0;

	if (is_enabled) {
		seq = audit_log_append(&host_audit_log, zone ?: &(struct subject){0}, type,
				       details);
		wake_tender();
	}
	cJSON_Delete(details);
	return seq;
}

void audit_record_exec(const struct subject *zone, uint64_t command_seq, uint32_t process)
{
	cJSON *details = cJSON_CreateObject();

	json_set_integer(details, "command_seq", (int64_t)command_seq);
	json_set_integer(details, "process", process);
	audit_record(zone, "exec-started", details);
	accounts_expect_ending(zone);
}

static void record_unless_too_many(const struct subject *zone, const char *type, cJSON *details)
{
	if (is_enabled) {
		accounts_record(zone, type, details);
		wake_tender();
	}
	cJSON_Delete(details);
}

void audit_record_identity(const struct subject *zone, cJSON *details)
{
	record_unless_too_many(zone, "identity", details);
}

void audit_record_stranger(cJSON *details)
{
	record_unless_too_many(NULL, "access-denied", details);
}

void audit_catch_up(const struct subject *zone)
{
	if (!is_enabled)
		return;
	accounts_catch_up(zone);
	wake_tender();
}

static void record_blind_spot(const struct subject *zone, enum audit_helper helper,
			      const struct error *error)
{
	cJSON *details = cJSON_CreateObject();

	warnx("zone %s: %s", zone->name, error->message);
	json_set_string(details, "helper", helper == AUDIT_VMM ? "vmm" : "gateway");
	json_set_string(details, "error", error->message);
	audit_record(zone, "unwatched", details);
}

int audit_open_spool(const struct subject *zone, enum audit_helper helper)
{
	struct error error;
	int fd = is_enabled ? accounts_open_spool(zone, helper, true, &error) : -1;

	if (is_enabled && fd < 0)
		record_blind_spot(zone, helper, &error);
	return fd;
}

void audit_adopt(const struct subject *zone)
{
	struct error error;

	for (enum audit_helper helper = 0; is_enabled && helper < AUDIT_HELPERS; helper++) {
		scoped_fd int fd = accounts_open_spool(zone, helper, false, &error);

		if (fd < 0 && error.code != ENOENT)
			record_blind_spot(zone, helper, &error);
	}
	audit_catch_up(zone);
}

void audit_end_run(const struct subject *zone)
{
	if (is_enabled)
		accounts_end_run(zone);
}

void audit_forget(const struct subject *zone)
{
	if (is_enabled)
		accounts_close(zone);
}
