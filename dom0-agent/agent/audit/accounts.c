#include "agent/audit/accounts.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/queue.h>

#include "agent/audit/intake.h"
#include "agent/host/host.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define ROUND_MS 60000
#define BELLS_AT_ONCE 256

struct account {
	struct subject subject;
	int watches[AUDIT_HELPERS]; /* of inotify; 0 while that helper has no spool */
	struct intake intakes[SPOOL_KINDS];
	bool has_rung, has_backlog;
	uint64_t next_round_ms;
	/* For what the agent records itself. */
	struct allowance allowance;
	const char *omitted_type;
	uint64_t omitted_count;
	LIST_ENTRY(account) link;
};

static const char *const spool_names[AUDIT_HELPERS] = {
	[AUDIT_VMM] = "vmm.spool",
	[AUDIT_GATEWAY] = "gateway.spool",
};

/* So that a subverted VMM cannot speak for the gateway. */
static const enum audit_helper witnesses[SPOOL_KINDS] = {
	[SPOOL_ALLOWED] = AUDIT_GATEWAY, [SPOOL_DENIED] = AUDIT_GATEWAY,
	[SPOOL_SECRET] = AUDIT_GATEWAY,	 [SPOOL_PROCESS] = AUDIT_VMM,
	[SPOOL_ENDING] = AUDIT_VMM,
};

static struct audit_log *the_log;
static uint64_t per_hour;
static int bells_fd;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, account) accounts;

int accounts_start(struct audit_log *log, uint64_t records_per_hour, struct error *error)
{
	the_log = log;
	per_hour = records_per_hour;
	bells_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	return bells_fd < 0 ? error_from_errno(error, "cannot watch the audit spools") : bells_fd;
}

static struct account *find(const struct subject *zone)
{
	struct account *account = LIST_FIRST(&accounts);

	while (account && strcmp(account->subject.id, zone ? zone->id : "") != 0)
		account = LIST_NEXT(account, link);
	return account;
}

static struct account *find_or_add(const struct subject *zone)
{
	struct account *account = find(zone);

	if (!account) {
		account = memory_zeroed(sizeof(*account));
		account->subject = zone ? *zone : (struct subject){0};
		account->next_round_ms = clock_monotonic_ms() + ROUND_MS;
		LIST_INSERT_HEAD(&accounts, account, link);
	}
	return account;
}

static char *path_of(const char *id, enum audit_helper helper)
{
	return memory_printf("%s/%s", id, spool_names[helper]);
}

static int open_spool(const char *id, enum audit_helper helper, int flags)
{
	scoped_memory char *path = path_of(id, helper);

	return openat(host.zones_fd, path, O_RDWR | O_CLOEXEC | flags, 0600);
}

static void take(struct account *account, enum intake_scope scope)
{
	struct intake_order order = {the_log, &account->subject, per_hour, clock_monotonic_ms(),
				     scope};

	account->has_rung = account->has_backlog = false;
	for (enum audit_helper helper = 0; helper < AUDIT_HELPERS; helper++) {
		scoped_fd int fd =
			account->watches[helper] ? open_spool(account->subject.id, helper, 0) : -1;

		for (enum spool_kind kind = 0; fd >= 0 && kind < SPOOL_KINDS; kind++)
			if (witnesses[kind] == helper)
				account->has_backlog |=
					intake_take(&account->intakes[kind], fd, kind, &order);
	}
	if (scope == INTAKE_NEWS)
		return;
	account->next_round_ms = order.now_ms + ROUND_MS;
	if (account->omitted_count)
		intake_tell_omitted(&order, account->omitted_type, account->omitted_count);
	account->omitted_count = 0;
}

/* The agent's own write to a spool rings too, which brings it back for what came meanwhile. */
static void hear_bells(void)
{
	struct inotify_event bells[BELLS_AT_ONCE]; /* of files, so they have no names */
	struct account *account;

	for (ssize_t bytes; (bytes = read(bells_fd, bells, sizeof(bells))) > 0;)
		for (size_t i = 0; i < (size_t)bytes / sizeof(*bells); i++)
			LIST_FOREACH(account, &accounts, link)
				account->has_rung |= (bells[i].mask & IN_Q_OVERFLOW) ||
						     bells[i].wd == account->watches[AUDIT_VMM] ||
						     bells[i].wd == account->watches[AUDIT_GATEWAY];
}

static bool owes_round(const struct account *account)
{
	return account->has_backlog || account->omitted_count;
}

bool accounts_tend(void)
{
	struct account *account;
	bool has_more = false;

	pthread_mutex_lock(&lock);
	hear_bells();
	LIST_FOREACH(account, &accounts, link) {
		if (owes_round(account) && account->next_round_ms <= clock_monotonic_ms())
			take(account, INTAKE_ROUND);
		else if (account->has_rung)
			take(account, INTAKE_NEWS);
		has_more |= owes_round(account);
	}
	pthread_mutex_unlock(&lock);
	return has_more;
}

/* With its blocks taken now, a full disk cannot fault the helper's mapping. */
static int prepare_spool(int fd, struct error *error)
{
	uint64_t version = 0;

	if (pread(fd, &version, sizeof(version), 0) > 0 && version)
		return version == SPOOL_VERSION
			       ? 0
			       : error_set(error, EPROTO, "its audit spool is of another release");
	if (file_allocate(fd, sizeof(struct spool_file)) ||
	    pwrite(fd, &(uint64_t){SPOOL_VERSION}, sizeof(version), 0) < 0)
		return error_from_errno(error, "cannot make its audit spool");
	return 0;
}

int accounts_open_spool(const struct subject *zone, enum audit_helper helper, bool may_create,
			struct error *error)
{
	scoped_fd int fd = open_spool(zone->id, helper, may_create ? O_CREAT : 0);

	if (fd < 0)
		return error_from_errno(error, "cannot open its audit spool");
	if (prepare_spool(fd, error))
		return -1;

	scoped_memory char *path = memory_printf("/proc/self/fd/%d", fd);

	pthread_mutex_lock(&lock);

	int watch = inotify_add_watch(bells_fd, path, IN_MODIFY);

	if (watch < 0)
		error_from_errno(error,
				 "cannot watch its audit spool (fs.inotify.max_user_watches)");
	else
		find_or_add(zone)->watches[helper] = watch;
	pthread_mutex_unlock(&lock);
	return watch < 0 ? -1 : take_fd(&fd);
}

void accounts_expect_ending(const struct subject *zone)
{
	pthread_mutex_lock(&lock);

	struct account *account = find(zone);

	if (account)
		account->intakes[SPOOL_ENDING].expected_count++;
	pthread_mutex_unlock(&lock);
}

void accounts_catch_up(const struct subject *zone)
{
	struct account *account;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(account, &accounts, link)
		if (!zone || !strcmp(account->subject.id, zone->id))
			take(account, INTAKE_ALL);
	pthread_mutex_unlock(&lock);
}

static void end_run(struct account *account)
{
	take(account, INTAKE_ALL);
	for (enum audit_helper helper = 0; helper < AUDIT_HELPERS; helper++) {
		scoped_memory char *path = path_of(account->subject.id, helper);

		/* The watch goes with the file. */
		if (account->watches[helper])
			unlinkat(host.zones_fd, path, 0);
		account->watches[helper] = 0;
	}
	for (enum spool_kind kind = 0; kind < SPOOL_KINDS; kind++)
		intake_forget_places(&account->intakes[kind]);
}

/* The account stays, so that a zone gains no allowance by restarting. */
void accounts_end_run(const struct subject *zone)
{
	pthread_mutex_lock(&lock);

	struct account *account = find(zone);

	if (account)
		end_run(account);
	pthread_mutex_unlock(&lock);
}

void accounts_close(const struct subject *zone)
{
	pthread_mutex_lock(&lock);

	scoped_memory struct account *account = find(zone);

	if (account) {
		end_run(account);
		LIST_REMOVE(account, link);
	}
	pthread_mutex_unlock(&lock);
}

void accounts_record(const struct subject *zone, const char *type, const cJSON *details)
{
	pthread_mutex_lock(&lock);

	struct account *account = find_or_add(zone);

	if (allowance_spend(&account->allowance, per_hour, 1, clock_monotonic_ms())) {
		audit_log_append(the_log, &account->subject, type, details);
	} else {
		account->omitted_type = type;
		account->omitted_count++;
	}
	pthread_mutex_unlock(&lock);
}
