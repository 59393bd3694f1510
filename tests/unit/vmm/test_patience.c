/* How long a zone is waited for, on made-up clocks; and how it waits for memory. */
#include "base/units.h"
#include "fake_zone.h"
#include "vmm/session/patience.h"

#define LIMIT_MS 10000
#define FOR_EVER_MS (24ULL * 3600 * 1000)

/* Adds the same to the sample at each step, and returns when patience ran out. */
static uint64_t lasts_ms(struct patience_sample step)
{
	struct patience_sample now = {.is_served = step.is_served, .is_held_up = step.is_held_up};
	struct patience patience = patience_begin(LIMIT_MS, GIB, now);

	do {
		now.time_ms += step.time_ms ?: PATIENCE_STEP_MS;
		now.cpu_ms += step.cpu_ms;
		now.preemptions += step.preemptions;
		now.work_bytes += step.work_bytes;
	} while (patience_lasts(&patience, now) && now.time_ms < FOR_EVER_MS);
	return now.time_ms;
}

#define LASTS_MS(...) lasts_ms((struct patience_sample){__VA_ARGS__})

TEST(a_zone_that_idles_or_spins_gets_just_the_limit)
{
	assert_int_equal(LASTS_MS(0), LIMIT_MS);
	assert_int_equal(LASTS_MS(.cpu_ms = 1000, .preemptions = 1), LIMIT_MS);
	assert_int_equal(LASTS_MS(.cpu_ms = 250, .is_held_up = true), LIMIT_MS);
}

TEST(a_slow_host_is_not_held_against_the_zone)
{
	assert_int_equal(LASTS_MS(.cpu_ms = 50, .preemptions = 1), 5 * LIMIT_MS);
	assert_int_equal(LASTS_MS(.time_ms = 60000), 60000 * 20);
	assert_int_equal(LASTS_MS(.is_served = true), FOR_EVER_MS);
	assert_int_equal(LASTS_MS(.is_held_up = true), FOR_EVER_MS);
}

TEST(work_earns_time_until_there_has_been_more_than_can_be_true)
{
	const uint64_t all_written_ms = 1024 * 1000;

	assert_in_range(LASTS_MS(.work_bytes = MIB / 4), all_written_ms, all_written_ms + LIMIT_MS);
	assert_in_range(LASTS_MS(.work_bytes = GIB, .is_served = true), LIMIT_MS, 2 * LIMIT_MS);
	assert_in_range(LASTS_MS(.work_bytes = 4 * KIB), LIMIT_MS, 2 * LIMIT_MS);
	assert_int_equal(LASTS_MS(.preemptions = 1), 10 * LIMIT_MS);
}

TEST(an_overdraft_is_forgiven_only_to_end_or_to_give_cache_back)
{
	struct shortage shortage = {0};
	int forgiven = 0;

	assert_int_equal(shortage_await_memory(&shortage, false), 0);
	for (int trim = 0; trim < 2; trim++) {
		shortage.memory_waiters = 1;
		shortage_allow_trim(&shortage);
		while (shortage_await_memory(&shortage, false) == ALCOVE_RUN_FORGIVE)
			forgiven++;
		assert_int_equal(forgiven, 4);
	}
	shortage.is_ending = true;
	assert_int_equal(shortage_await_memory(&shortage, false), ALCOVE_RUN_FORGIVE);
	assert_int_equal(shortage_await_memory(&shortage, true), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_zone_that_idles_or_spins_gets_just_the_limit),
		cmocka_unit_test(a_slow_host_is_not_held_against_the_zone),
		cmocka_unit_test(work_earns_time_until_there_has_been_more_than_can_be_true),
		cmocka_unit_test(an_overdraft_is_forgiven_only_to_end_or_to_give_cache_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
