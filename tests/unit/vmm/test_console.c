#include <linux/serial_reg.h>

#include "fake_zone.h"
#include "protocol/vmm_start.h"

static struct zone_log_writer writer;

static void open_log(void)
{
	int fds[] = {fake_file(NULL, 0), fake_file(NULL, 0)};

	assert_int_equal(zone_log_resume(&writer, fds, 1 << 20, &zone.error), 0);
	zone.machine.console.log = &writer;
}

static const char *logged(void)
{
	static char text[2 * STREAM_MAX_PAYLOAD_BYTES];
	struct zone_log_reader reader = {.fds = {writer.end.fds[0], writer.end.fds[1]}};
	struct zone_log_record record;
	char *end = text;

	while (zone_log_read(&reader, &record, end, &zone.error) > 0)
		end += record.length;
	*end = '\0';
	return text;
}

static int access_port(int offset, bool is_write, uint64_t *rax)
{
	struct alcove_exit exit = {.reason = ALCOVE_EXIT_PORT,
				   .address = VMM_SERIAL_PORT + offset,
				   .is_write = is_write,
				   .size = 1,
				   .gpr = {*rax}};
	struct alcove_finish finish;
	int result = machine_serve(&zone.machine, &exit, &finish, &zone.error);

	*rax = finish.value;
	return result;
}

static int print_early(const char *text)
{
	for (; *text; text++)
		if (access_port(UART_TX, true, &(uint64_t){*text}) < 0)
			return -1;
	return 0;
}

TEST(both_consoles_share_one_log)
{
	struct fake_queue queue;
	uint64_t rax = 0xabcdef;

	open_log();
	access_port(UART_LSR, false, &rax);
	assert_int_equal(rax, 0xabcd00 | UART_LSR_THRE | UART_LSR_TEMT);
	access_port(UART_LCR, true, &(uint64_t){UART_LCR_DLAB});
	print_early("a divisor, not text");
	access_port(UART_LCR, true, &(uint64_t){UART_LCR_WLEN8});
	print_early("early\r\n");
	fake_queue_open(&queue, SLOT_CONSOLE, 1);
	fake_queue_offer(&queue, &(struct vring_desc){.addr = fake_place("late", 4), .len = 4}, 1);
	fake_queue_notify(&queue);
	console_close(&zone.machine.console, "the end");
	assert_string_equal(logged(), "early\nlate\nalcove: the end\n");
}

TEST(a_long_line_is_kept_whole)
{
	char line[3 * CONSOLE_LINE_BYTES] = "";

	memset(line, 'x', sizeof(line) - 2);
	line[sizeof(line) - 2] = '\n';
	open_log();
	print_early(line);
	assert_string_equal(logged(), line);
}

TEST(an_early_panic_ends_the_zone_with_its_cause)
{
	assert_int_equal(print_early("[ 0.1] Kernel panic - not syncing: no memory\r\ntrace\n"), 0);
	assert_int_equal(print_early("[ 0.2] ---[ end Kernel panic - not syncing: no memory ]\n"),
			 -1);
	assert_string_equal(zone.error.message, "Kernel panic - not syncing: no memory");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(both_consoles_share_one_log),
		FAKE_TEST(a_long_line_is_kept_whole),
		FAKE_TEST(an_early_panic_ends_the_zone_with_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
