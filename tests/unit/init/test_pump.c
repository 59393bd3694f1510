#include <fcntl.h>
#include <signal.h>

#include "../vmm/checks.h"
#include "base/watch.h"
#include "init/pump.h"

#define PUMP_TEST(name) cmocka_unit_test_setup(name, setup)

static struct pump pump;
static int source[2];
static int sink[2];
static uint32_t written;
static uint32_t arrived;

static int setup(void **state)
{
	(void)state;
	written = arrived = 0;
	if (pipe2(source, O_NONBLOCK) || pipe2(sink, O_NONBLOCK))
		return -1;
	fcntl(sink[0], F_SETPIPE_SZ, 4096);
	pump_start(&pump, source[0], sink[1]);
	return 0;
}

static void run_main_loop(void)
{
	struct watch_batch batch;

	do {
		watch_wait(&batch, 0);
		watch_dispatch(&batch);
	} while (batch.count > 0);
}

static void fill_source(void)
{
	while (write(source[1], &written, sizeof(written)) > 0)
		written++;
}

static void empty_sink(void)
{
	for (uint32_t number; read(sink[0], &number, sizeof(number)) > 0; run_main_loop())
		assert_int_equal(number, arrived++);
}

TEST(a_slow_reader_gets_everything_in_order_and_then_the_end)
{
	for (int i = 0; i < 5; i++) {
		fill_source();
		run_main_loop();
	}
	assert_in_range(written * sizeof(written), 65536, 3 * 65536);
	close(source[1]);
	empty_sink();
	assert_int_equal(arrived, written);
	assert_false(pump.is_running);
}

TEST(draining_ends_though_a_writer_goes_on)
{
	fill_source();
	run_main_loop();
	fill_source();
	uint32_t before_drain = written;

	pump_drain(&pump);
	for (uint32_t number; read(sink[0], &number, sizeof(number)) > 0; arrived++) {
		run_main_loop();
		fill_source();
	}
	assert_int_equal(arrived, before_drain);
}

TEST(a_closed_reader_stops_the_pump)
{
	close(sink[0]);
	fill_source();
	run_main_loop();
	assert_false(pump.is_running);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PUMP_TEST(a_slow_reader_gets_everything_in_order_and_then_the_end),
		PUMP_TEST(draining_ends_though_a_writer_goes_on),
		PUMP_TEST(a_closed_reader_stops_the_pump),
	};

	(void)signal(SIGPIPE, SIG_IGN);
	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
