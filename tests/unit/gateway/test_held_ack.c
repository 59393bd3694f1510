/* Which acknowledgements wait, and what takes their place. */
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "gateway/stack/held_ack.h"

static struct held_ack held;

static bool is_kept(uint8_t port, uint8_t flags, uint8_t payload_bytes, bool may_wait)
{
	uint8_t frame[54 + UINT8_MAX] = {
		[12] = 8, [17] = 40 + payload_bytes, [23] = IPPROTO_TCP, [37] = port, [47] = flags};

	return held_ack_offer(&held, frame, 54 + (size_t)payload_bytes, may_wait);
}

static void only_a_bare_answer_waits_and_only_its_own_connection_replaces_it(void **state)
{
	(void)state;
	assert_false(is_kept(1, TH_ACK, 0, false));
	assert_false(is_kept(1, TH_ACK, 1, true));
	assert_false(is_kept(1, TH_ACK | TH_FIN, 0, true));
	assert_int_equal(held.length, 0);

	assert_true(is_kept(1, TH_ACK, 0, true));
	assert_false(is_kept(2, TH_ACK, 0, true));
	assert_int_equal(held.frame[37], 1);
	assert_int_equal(held.length, 54);
	assert_false(is_kept(1, TH_ACK, 100, false));
	assert_int_equal(held.length, 0);

	assert_true(is_kept(1, TH_ACK, 0, true));
	assert_false(is_kept(1, TH_ACK, 0, true));
	assert_int_equal(held.length, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_bare_answer_waits_and_only_its_own_connection_replaces_it)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
