/* Who gives back cache while the pool is short, and who is taken for the cause. */
#include <stdio.h>

#include "agent/host/pressure.h"
#include "base/units.h"
#include "check.h"

#define POOL_BYTES (3200 * MIB)
#define LOW_BYTES (90 * MIB)
#define WAIT_MS 60000

static struct pressure pressure;
static struct labelled_zone zones[3];
static const struct census census = {zones, 3};
static uint64_t now_ms;
static char trimmed[16];

static void trim(const struct labelled_zone *zone)
{
	trimmed[strlen(trimmed)] = zone->id_prefix[0];
}

static void grow(int slot, uint64_t to_bytes)
{
	zones[slot].resident_bytes = to_bytes;
	zones[slot].faults++;
}

/* Zones a, b and c, of which a is a large one that has long been there. */
static int set_up(void **state)
{
	(void)state;
	pressure = (struct pressure){
		.pool_bytes = POOL_BYTES, .tight_bytes = 500 * MIB, .wait_ms = WAIT_MS};
	now_ms = 1000000;
	for (int slot = 0; slot < 3; slot++)
		zones[slot] = (struct labelled_zone){.id_prefix = {(char)('a' + slot)},
						     .slot = slot,
						     .resident_bytes = 10 * MIB};
	grow(0, 2000 * MIB);
	pressure_note_calm(&pressure, &census, now_ms);
	return 0;
}

/* Returns the cause's name, or 0. */
static char respond_after(uint64_t ms, uint64_t free_bytes)
{
	memset(trimmed, 0, sizeof(trimmed));

	const struct labelled_zone *cause =
		pressure_respond(&pressure, &census, free_bytes, now_ms += ms, trim);

	return cause ? cause->id_prefix[0] : '\0';
}

static void the_largest_give_their_cache_first_and_only_once(void **state)
{
	(void)state;
	grow(1, 800 * MIB);
	respond_after(250, 400 * MIB);
	assert_string_equal(trimmed, "a");
	respond_after(250, 400 * MIB);
	assert_string_equal(trimmed, "b");
	respond_after(WAIT_MS, 400 * MIB);
	assert_string_equal(trimmed, "");
	zones[1].resident_bytes = 100 * MIB;
	respond_after(250, 400 * MIB);
	grow(1, 200 * MIB);
	respond_after(250, 400 * MIB);
	assert_string_equal(trimmed, "b");
	respond_after(250, LOW_BYTES);
	assert_string_equal(trimmed, "a");
}

static void the_cause_is_who_grew_and_only_after_it_has_stood_still(void **state)
{
	(void)state;
	grow(1, 1000 * MIB);
	grow(2, 100 * MIB);
	assert_int_equal(respond_after(250, 200 * MIB), 0);
	assert_int_equal(respond_after(2 * WAIT_MS, 200 * MIB), 0);
	assert_int_equal(respond_after(WAIT_MS - 1, LOW_BYTES), 0);
	grow(1, 1010 * MIB);
	assert_int_equal(respond_after(1, LOW_BYTES), 0);
	grow(0, 2002 * MIB);
	assert_int_equal(respond_after(WAIT_MS, LOW_BYTES), 'b');
}

static void a_slots_next_run_inherits_nothing(void **state)
{
	(void)state;
	grow(1, 500 * MIB);
	respond_after(250, LOW_BYTES);
	zones[0].faults = 0;
	zones[0].resident_bytes = 600 * MIB;
	assert_int_equal(respond_after(WAIT_MS, LOW_BYTES), 0);
	assert_int_equal(respond_after(WAIT_MS, LOW_BYTES), 'a');
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(the_largest_give_their_cache_first_and_only_once, set_up),
		cmocka_unit_test_setup(the_cause_is_who_grew_and_only_after_it_has_stood_still,
				       set_up),
		cmocka_unit_test_setup(a_slots_next_run_inherits_nothing, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
