#include "cli/selftest/selftest.h"

#include <alcove/driver.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/selftest/trial.h"

#define SELF "/proc/self/exe"
#define MAX_TABLE_BYTES (64 << 10)
/* No registry can have this name. It is fixed, so that a run removes what a killed one left. */
#define IMAGE "alcove.invalid/selftest"
/* The guests pass no admission, so they must not be what makes a zone wait for memory. */
#define NEEDED_BYTES (256 * MIB)

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct selftest {
	const char *folder; /* of the guests */
	uint64_t timeout_ms;
	FILE *progress;
	cJSON *findings;
	const char *check; /* that is underway */
	struct error error;
};

static void begin(struct selftest *test, const char *check)
{
	test->check = check;
	if (test->progress) {
		(void)fprintf(test->progress, "%-15s", check);
		(void)fflush(test->progress);
	}
}

/* Takes the check's result, which is 0 or -1, and returns it. */
static int conclude(struct selftest *test, int result, const char *shown)
{
	const char *verdict = result ? "failure" : "ok";
	const char *message = result ? test->error.message : shown;
	cJSON *finding = cJSON_CreateObject();

	json_set_string(finding, "check", test->check);
	json_set_string(finding, "result", verdict);
	json_set_string(finding, "message", message);
	cJSON_AddItemToArray(test->findings, finding);
	if (test->progress) {
		(void)fprintf(test->progress, "%-10s%s\n", verdict, message);
		(void)fflush(test->progress);
	}
	return result;
}

/* The lock keeps two runs from removing each other's image. */
static int claim_driver(int *fd, struct error *error)
{
	*fd = open(ALCOVE_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	if (*fd < 0 && errno == ENOENT)
		return error_set(error, ENOENT,
				 "there is no " ALCOVE_DEVICE_PATH "; see 'alcove host check'");
	if (*fd < 0)
		return error_from_errno(error, "only root can run the guests: " ALCOVE_DEVICE_PATH);
	if (flock(*fd, LOCK_EX | LOCK_NB))
		return error_set(error, EBUSY, "another 'alcove host selftest' is running");
	return 0;
}

static int ask_agent(struct selftest *test, struct call *call)
{
	if (client_send(call, "host.info", NULL, -1, &test->error))
		return -1;
	if (!poll(&(struct pollfd){.fd = call->reader.socket, .events = POLLIN}, 1,
		  (int)MIN(test->timeout_ms, INT_MAX)))
		return error_set(&test->error, ETIMEDOUT, "the agent did not answer within %g s",
				 (double)test->timeout_ms / 1000);
	return client_receive(call, &test->error);
}

static int require_room(const cJSON *info, struct error *error)
{
	uint64_t pool_bytes = (uint64_t)json_integer(info, "pool_bytes", 0);
	uint64_t free_bytes = (uint64_t)json_integer(info, "pool_free_bytes", 0);
	uint64_t needed_bytes = ALCOVE_RESERVE_BYTES(pool_bytes) + NEEDED_BYTES;

	if (free_bytes >= needed_bytes)
		return 0;
	return error_set(error, ENOMEM, "only %s is free for zones, and the test needs %s",
			 units_format_size(free_bytes).text, units_format_size(needed_bytes).text);
}

static int start_guest(struct selftest *test, struct trial *trial, const char *name)
{
	scoped_memory char *runner = memory_printf("%s/run-guest", test->folder);
	scoped_memory char *image = memory_printf("%s/%s.bin", test->folder, name);

	return trial_start(trial, WORDS(runner, image), &test->error);
}

static void check_guest(struct selftest *test, const cJSON *guest)
{
	scoped_trial struct trial trial = {.timeout_ms = test->timeout_ms};

	begin(test, json_string(guest, "name", ""));
	conclude(test,
		 start_guest(test, &trial, test->check)
			 ?: trial_finish(&trial, json_string(guest, "ending", ""), &test->error),
		 json_string(guest, "shows", ""));
}

/* The neighbour looks itself over at its start, and at each line of input. */
static int ask_neighbour(struct trial *neighbour, struct error *error)
{
	/* If it has gone, what it said last tells more than this call's error. */
	(void)send(neighbour->stream, "\n", 1, MSG_NOSIGNAL);
	return trial_expect_line(neighbour, "intact", error)
		       ?: trial_finish(neighbour, "exit 0", error);
}

static void check_guests(struct selftest *test, const cJSON *guests)
{
	scoped_trial struct trial neighbour = {.timeout_ms = test->timeout_ms};

	begin(test, "first_guest");

	bool has_neighbour = !conclude(
		test,
		start_guest(test, &neighbour, "neighbour")
			?: trial_expect_line(&neighbour, "intact", &test->error),
		"A guest starts, fills its memory, and stays as a neighbour of the others");

	for (const cJSON *guest = guests->child; guest; guest = guest->next)
		check_guest(test, guest);
	if (has_neighbour) {
		begin(test, "neighbour");
		conclude(test, ask_neighbour(&neighbour, &test->error),
			 "None of them touched its memory, or sent it an interrupt");
	}
}

static int run_alcove(const char *const *words, const char *line, uint64_t timeout_ms,
		      struct error *error)
{
	scoped_trial struct trial trial = {timeout_ms, .is_shielded = true};

	return trial_start(&trial, words, error) ?: trial_finish(&trial, line, error);
}

/* A short time-out must not be what leaves something behind. */
static int clean_up(const struct selftest *test, const char *const *words, struct error *error)
{
	return run_alcove(words, NULL, MAX(test->timeout_ms, SELFTEST_TIMEOUT_MS), error);
}

/* Of the default size, since a new size's template would stay, and might push another out. */
static int run_zone(struct selftest *test, const char *how)
{
	scoped_memory char *name = memory_printf("alcove-selftest-%" PRIx64, clock_realtime_ns());
	struct error ignored;

	if (!run_alcove(WORDS(SELF, "run", "--rm", "--pull=never", "--name", name, how, IMAGE),
			"done", test->timeout_ms, &test->error))
		return 0;
	/* If the zone stays, the removal of its image fails too, and says so. */
	(void)clean_up(test, WORDS(SELF, "rm", "--force", name), &ignored);
	return -1;
}

static void check_zones(struct selftest *test)
{
	scoped_memory char *archive = memory_printf("%s/image.tar", test->folder);
	const char *const *removal = WORDS(SELF, "image", "rm", IMAGE);

	begin(test, "image_load");
	if (conclude(test,
		     run_alcove(WORDS(SELF, "image", "load", "-t", IMAGE, archive), NULL,
				test->timeout_ms, &test->error),
		     "The agent loads an image")) {
		/* One that came just too late. */
		(void)clean_up(test, removal, &test->error);
		return;
	}
	begin(test, "zone_boot");
	conclude(test, run_zone(test, "--cold"), "A zone boots Linux, and uses its disk and timer");
	begin(test, "zone_start");
	conclude(test, run_zone(test, "--cold=false"), "So does one that starts the usual way");
	begin(test, "image_remove");
	conclude(test, clean_up(test, removal, &test->error), "The zones and the image are gone");
}

/* A guest ends with this process, but an image would stay, so signals wait until it has gone. */
static void check_zones_undisturbed(struct selftest *test)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	check_zones(test);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Where no agent runs, the guests may be what explains it. */
static void check_all(struct selftest *test, const cJSON *guests)
{
	scoped_fd int driver = -1;
	scoped_call struct call info = {0};

	begin(test, "driver");
	if (conclude(test, claim_driver(&driver, &test->error), "The driver is loaded"))
		return;
	begin(test, "agent");

	bool has_agent = !conclude(test, ask_agent(test, &info), "The agent answers");

	if (has_agent) {
		begin(test, "room");
		if (conclude(test, require_room(info.result, &test->error),
			     "Running zones can spare the memory"))
			return;
	}
	check_guests(test, guests);
	if (has_agent)
		check_zones_undisturbed(test);
}

cJSON *selftest_run(uint64_t timeout_ms, FILE *progress, struct error *error)
{
	scoped_memory char *own = realpath(SELF, NULL);
	scoped_memory char *folder =
		memory_printf("%s/lib/alcove/guests", own ? dirname(dirname(own)) : "/usr");
	scoped_memory char *table = memory_printf("%s/guests.json", folder);
	scoped_json cJSON *guests = json_read_file(AT_FDCWD, table, MAX_TABLE_BYTES, error);

	if (!guests) {
		error_wrap(error, "the test needs the files of the package alcove");
		return NULL;
	}
	if (!cJSON_IsArray(guests) || !guests->child) {
		error_set(error, EINVAL, "%s lists no guests", table);
		return NULL;
	}

	struct selftest test = {folder, timeout_ms, progress, .findings = cJSON_CreateArray()};

	check_all(&test, guests);
	return test.findings;
}
