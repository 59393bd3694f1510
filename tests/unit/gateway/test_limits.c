/* Which connections count against a zone's limit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/array.h"
#include "gateway/broker/seats.h"

#define LIMIT 2

static struct seats seats;
static struct seat each[3 * SEATS_MAX_ASIDE];
static size_t evicted;
static const struct seat *delivering;

static void evict_in_order(void *owner)
{
	assert_ptr_equal(owner, &each[evicted++]);
	seats_leave(&seats, owner);
}

static bool is_delivering(const void *owner)
{
	return owner == delivering;
}

static int empty(void **state)
{
	(void)state;
	seats = (struct seats){.each = TAILQ_HEAD_INITIALIZER(seats.each),
			       .is_delivering = is_delivering,
			       .evict = evict_in_order};
	delivering = NULL;
	evicted = 0;
	return 0;
}

static bool take(size_t index, uint64_t now_ms)
{
	each[index].owner = &each[index];
	return seats_take(&seats, &each[index], LIMIT, now_ms);
}

static void open_ones_count_however_idle(void **state)
{
	(void)state;
	assert_true(take(0, 0) && take(1, 0));
	assert_false(take(2, UINT32_MAX));
	seats_leave(&seats, &each[0]);
	assert_true(take(2, UINT32_MAX));
}

static void those_that_the_peer_closed_never_fill_it_and_stay_bounded(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(each); i++) {
		assert_true(take(i, 0));
		seats_note(&seats, &each[i], CLOSED_BY_PEER, true, 0);
		assert_int_equal(seats.counted + seats.aside, i + 1 - evicted);
		assert_in_range(i + 1 - evicted, 1, SEATS_MAX_ASIDE + LIMIT);
		assert_true(!evicted || i >= SEATS_MAX_ASIDE);
	}
}

static void one_that_is_in_use_half_open_counts_until_it_falls_idle(void **state)
{
	(void)state;
	assert_true(take(0, 0) && take(1, 0));
	seats_note(&seats, &each[0], CLOSED_BY_ZONE, true, 0);
	assert_false(take(2, SEATS_PATIENCE_MS - 1));
	assert_true(take(2, SEATS_PATIENCE_MS));

	seats_note(&seats, &each[0], CLOSED_BY_ZONE, true, SEATS_PATIENCE_MS);
	seats_leave(&seats, &each[2]);
	assert_false(take(2, SEATS_PATIENCE_MS));

	seats_note(&seats, &each[1], CLOSED_BY_PEER, false, SEATS_PATIENCE_MS);
	seats_note(&seats, &each[1], CLOSED_BY_PEER, true, SEATS_PATIENCE_MS);
	assert_false(take(2, SEATS_PATIENCE_MS));
}

static void one_with_bytes_for_a_slow_reader_counts_however_idle(void **state)
{
	(void)state;
	assert_true(take(0, 0) && take(1, 0));
	seats_note(&seats, &each[0], CLOSED_BY_ZONE, true, 0);
	delivering = &each[0];
	assert_false(take(2, UINT32_MAX));
	delivering = NULL;
	assert_true(take(2, UINT32_MAX));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(open_ones_count_however_idle, empty),
		cmocka_unit_test_setup(those_that_the_peer_closed_never_fill_it_and_stay_bounded,
				       empty),
		cmocka_unit_test_setup(one_that_is_in_use_half_open_counts_until_it_falls_idle,
				       empty),
		cmocka_unit_test_setup(one_with_bytes_for_a_slow_reader_counts_however_idle, empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
