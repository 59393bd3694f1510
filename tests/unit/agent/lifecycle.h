/* Short ways to drive the agent's operations on a fake host. Each zone that they give is locked. */
#ifndef ALCOVE_TESTS_AGENT_LIFECYCLE_H
#define ALCOVE_TESTS_AGENT_LIFECYCLE_H

#include "fake_host.h"

#include "agent/host/host.h"
#include "agent/lifecycle/creation.h"
#include "agent/lifecycle/operations.h"
#include "agent/lifecycle/run.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "agent/zone/zones.h"

#define OWN_WAY (&(struct stop){.seconds = STOP_OWN_SECONDS})
#define lifecycle_test(test) cmocka_unit_test_teardown(test, leave_nothing)

/* For a condition that another thread, with the zone's lock, is to bring about. */
#define await_in(zone, condition) await((let_others_in(zone), (condition)))

#define assert_done(call)                                                                          \
	if (call)                                                                                  \
	fail_msg("%s: %s", #call, error.message)

static struct error error;

static inline void let_others_in(struct zone *zone)
{
	pthread_mutex_unlock(&zone->lock);
	usleep(500);
	pthread_mutex_lock(&zone->lock);
}

/* members are those of its config. The image is a file of the test's, unless they name one. */
static inline struct zone *create(const char *command, const char *members)
{
	scoped_memory char *text = memory_printf("{%s}", members),
			   *words = memory_printf("%s", command);
	scoped_json cJSON *document = json_of(text);

	if (!json_get(document, "image"))
		json_set_string(document, "image", "/dev/null");
	for (char *rest = words; rest;)
		json_append_string(json_ensure_array(document, "command"), strsep(&rest, " "));

	scoped_config struct zone_config *config = config_decode(document, &error);
	struct zone *zone = config ? creation_reserve(config, NULL, &error) : NULL;

	assert_done(!zone || creation_finish(zone, false, &error));
	return zone;
}

static inline int start_and_await(struct zone *zone)
{
	struct start start = {START_FOR(-1)};

	return operation_start(zone, &start, &error) ?: run_await_start(zone, &start, &error);
}

static inline struct zone *run(const char *command, const char *members)
{
	struct zone *zone = create(command, members);

	assert_done(start_and_await(zone));
	return zone;
}

static inline void assert_ended(struct zone *zone, enum vmm_reason reason, int code)
{
	struct zone_status ending;

	assert_done(operation_wait(zone, -1, -1, &ending, &error));
	assert_true(status_has_ended(&ending));
	assert_int_equal(ending.reason, reason);
	assert_int_equal(ending.exit_code, code);
}

static inline void remove_by_force(struct zone *zone)
{
	struct removal removal = {.is_forced = true, .takes_volumes = true, .skips_flush = true};

	assert_done(operation_remove(zone, &removal, &error));
}

static inline int leave_nothing(void **state)
{
	(void)state;
	fake_host.failing = NULL;
	zones_visit(remove_by_force);
	assert_nothing_is_held();
	assert_events(NULL);
	return 0;
}

#endif
