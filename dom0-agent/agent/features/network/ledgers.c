#include "agent/features/network/ledgers.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define FOLDER "ledgers"
#define REMOVED_ZONES_KEPT 100
#define FIRST_FORMAT_BYTES offsetof(struct ledger, cut)
#define scoped_glob __attribute__((cleanup(globfree)))

static char *path_of(const struct zone *zone)
{
	return memory_printf("%s/" FOLDER "/%s.%s", host.state_folder, zone->id, zone->name);
}

static char *id_in(const char *path)
{
	return memory_printf("%.*s", ZONE_ID_LENGTH, basename(path));
}

static bool is_removed(const char *path)
{
	scoped_memory char *id = id_in(path);

	return faccessat(host.zones_fd, id, F_OK, 0) < 0 && errno == ENOENT;
}

/* Each new one pushes out the oldest. */
static void prune(void)
{
	scoped_glob glob_t found = {0};
	const char *oldest = NULL;
	time_t oldest_time = 0;
	size_t count = 0;
	struct stat status;
	scoped_memory char *pattern = host_state_path(FOLDER "/*");

	glob(pattern, GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (!is_removed(found.gl_pathv[i]) || stat(found.gl_pathv[i], &status))
			continue;
		if (!count++ || status.st_mtime < oldest_time) {
			oldest = found.gl_pathv[i];
			oldest_time = status.st_mtime;
		}
	}
	if (count >= REMOVED_ZONES_KEPT)
		unlink(oldest);
}

/* One without a version was never used. Taking a damaged one for that would refill its budgets. */
static int read_open_file(int fd, const char *path, struct ledger *ledger, struct error *error)
{
	ssize_t length = pread(fd, ledger, sizeof(*ledger), 0);

	if (length < 0)
		return error_from_errno(error, "cannot read %s", path);
	if (ledger->version > LEDGER_VERSION)
		return error_set(error, EPROTONOSUPPORT, "%s is damaged, or needs a newer agent",
				 path);
	if (ledger->version && length < (ssize_t)FIRST_FORMAT_BYTES)
		return error_set(error, EIO, "%s is cut short", path);
	return 0;
}

int ledgers_open(const struct zone *zone, struct error *error)
{
	scoped_memory char *path = path_of(zone);
	scoped_memory struct ledger *ledger = memory_zeroed(sizeof(*ledger));
	scoped_memory char *folder_path = host_state_path(FOLDER);
	scoped_fd int folder = file_open_folder(folder_path, error);
	scoped_fd int fd = folder < 0 ? -1 : file_create(AT_FDCWD, path, O_RDWR);

	if (fd < 0)
		return error_from_errno(error, "cannot open %s", path);
	if (read_open_file(fd, path, ledger, error))
		return -1;
	if (!ledger->version)
		prune();
	/* With its blocks taken now, a full disk does not keep the gateway from writing to it. */
	if (file_allocate(fd, sizeof(*ledger)) ||
	    (!ledger->version &&
	     pwrite(fd, &(uint64_t){LEDGER_VERSION}, sizeof(ledger->version), 0) < 0))
		return error_from_errno(error, "cannot write %s", path);
	return take_fd(&fd);
}

/* To be freed. All zero if there is none, and NULL if it cannot be read. */
static struct ledger *read_ledger(const char *path, struct error *error)
{
	struct ledger *ledger = memory_zeroed(sizeof(*ledger));
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno != ENOENT)
		error_from_errno(error, "cannot open %s", path);
	else if (fd < 0 || !read_open_file(fd, path, ledger, error))
		return ledger;
	free(ledger);
	return NULL;
}

struct ledger *ledgers_load(const struct zone *zone, struct error *error)
{
	scoped_memory char *path = path_of(zone);

	return read_ledger(path, error);
}

struct ledger *ledgers_read(const struct zone *zone)
{
	struct error ignored;

	return ledgers_load(zone, &ignored) ?: memory_zeroed(sizeof(struct ledger));
}

uint64_t ledgers_take_cut_count(const struct zone *zone)
{
	scoped_memory char *path = path_of(zone);
	scoped_memory struct ledger *ledger = ledgers_read(zone);
	scoped_fd int fd = ledger->cut ? open(path, O_WRONLY | O_CLOEXEC) : -1;

	if (fd >= 0)
		(void)!pwrite(fd, &(uint64_t){0}, sizeof(ledger->cut),
			      offsetof(struct ledger, cut));
	return ledger->cut;
}

uint64_t ledgers_count_uses(const struct grant_uses grants[GATEWAY_MAX_GRANTS], const char *secret)
{
	for (size_t i = 0; i < GATEWAY_MAX_GRANTS; i++)
		if (!strncmp(grants[i].name, secret, GRANT_NAME_BYTES))
			return grants[i].count;
	return 0;
}

void ledgers_describe_counters(const struct zone *zone, cJSON *object)
{
	struct error error;
	scoped_memory struct ledger *ledger = ledgers_load(zone, &error);

	if (!ledger) {
		json_set_string(object, "error", error.message);
		return;
	}
	json_set_integer(object, "connections", (int64_t)ledger->connections);
	json_set_integer(object, "bytes_out", (int64_t)ledger->bytes_out);
	json_set_integer(object, "bytes_in", (int64_t)ledger->bytes_in);
	json_set_integer(object, "malformed", (int64_t)ledger->malformed);
	json_set_integer(object, "denied", (int64_t)ledger->denied);
	json_set_integer(object, "requests", (int64_t)ledger->requests);
	json_set_integer(object, "echoes", (int64_t)ledger->echoes);
}

/* The gateway may be subverted, or halfway through writing it. */
static bool is_sound(struct denial *denial)
{
	denial->host[sizeof(denial->host) - 1] = '\0';
	return denial->count && ledger_protocol_name(denial->protocol) &&
	       ledger_reason_name(denial->reason) &&
	       !denial->host[strspn(denial->host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")];
}

static cJSON *describe(const char *path, const struct denial *denial)
{
	scoped_memory char *id = id_in(path);
	struct rule_text rule = ledger_rule_for(denial);
	struct address_text address = ledger_address_of(denial);
	cJSON *object = cJSON_CreateObject();

	json_set_string(object, "time", timestamp_format(denial->time_ms).text);
	json_set_string(object, "type", "denial");
	json_set_string(object, "zone", id);
	json_set_string(object, "name", strchr(basename(path), '.') + 1);
	json_set_bool(object, "removed", is_removed(path));
	json_set_string(object, "protocol", ledger_protocol_name(denial->protocol));
	json_set_string(object, "host", denial->host);
	json_set(object, "port",
		 denial->port ? cJSON_CreateNumber(denial->port) : cJSON_CreateNull());
	json_set_string(object, "reason", ledger_reason_name(denial->reason));
	json_set_integer(object, "count", (int64_t)denial->count);
	json_set_string(object, "rule", rule.text[0] ? rule.text : NULL);
	json_set_string(object, "address", address.text[0] ? address.text : NULL);
	json_set_string(object, "limit", ledger_limit_name(denial->limit));
	return object;
}

static int compare_numbers(const void *left, const void *right)
{
	const struct question *one = left, *other = right;

	return (one->number > other->number) - (one->number < other->number);
}

uint64_t ledgers_list_questions(const struct zone *zone, uint64_t after, cJSON *list)
{
	scoped_memory char *path = path_of(zone);
	scoped_memory struct ledger *ledger = ledgers_read(zone);
	struct question *questions = ledger->questions;

	qsort(questions, LEDGER_QUESTIONS, sizeof(*questions), compare_numbers);
	for (struct question *each = questions; each < questions + LEDGER_QUESTIONS; each++) {
		if (each->number <= after || each->number > ledger->asked ||
		    !is_sound(&each->denial) || !ledger_rule_for(&each->denial).text[0])
			continue;

		cJSON *item = describe(path, &each->denial);

		json_set_string(item, "type", "pending");
		json_set_integer(item, "number", (int64_t)each->number);
		json_set_string(item, "expires", timestamp_format(each->expires_ms).text);
		cJSON_AddItemToArray(list, item);
	}
	return ledger->asked;
}

static int compare_times(const void *left, const void *right)
{
	return strcmp(json_string(*(cJSON *const *)left, "time", ""),
		      json_string(*(cJSON *const *)right, "time", ""));
}

cJSON *ledgers_list_denials(const char *reference, int64_t since_ms, cJSON *problems)
{
	scoped_glob glob_t found = {0};
	size_t count = 0;
	bool is_known = !*reference;
	scoped_memory char *pattern = host_state_path(FOLDER "/*.*");

	glob(pattern, GLOB_NOSORT, NULL, &found);

	scoped_memory cJSON **items =
		memory_zeroed((found.gl_pathc * LEDGER_DENIALS + 1) * sizeof(cJSON *));

	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i], *file = basename(path);

		if (strncmp(file, reference, strlen(reference)) != 0 &&
		    strcmp(strchr(file, '.') + 1, reference) != 0)
			continue;

		struct error error;
		scoped_memory struct ledger *ledger = read_ledger(path, &error);

		is_known = true;
		if (!ledger) {
			json_append_string(problems, error.message);
			continue;
		}
		for (struct denial *each = ledger->denials; each < ledger->denials + LEDGER_DENIALS;
		     each++)
			if (is_sound(each) && each->time_ms >= since_ms)
				items[count++] = describe(path, each);
	}
	cJSON *list = is_known ? cJSON_CreateArray() : NULL;

	qsort(items, count, sizeof(cJSON *), compare_times);
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(list, items[i]);
	return list;
}
