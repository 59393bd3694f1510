/* When an idle zone sheds and dozes, and all that must keep it from dozing. */
#include "fake_init.h"
#include "vmm/session/orders.h"
#include "vmm/session/rest.h"

#define HOUR_MS (3600 * 1000ULL)

static void look(void)
{
	assert_int_not_equal(session.rest.look_ms, 0);
	session.rest.look_ms = 1;
	loop_tick(&session);
}

static void begin(uint32_t abilities)
{
	boot();
	while (fake_vsock_receive())
		continue;
	session.abilities = abilities;
	rest_allow(&session);
	look();
}

static void await_question(void)
{
	begin(ALCOVE_READY_DROWSES);
	assert_null(fake_vsock_receive());
	look();
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_DROWSE, 0);
}

static void answer(uint64_t free_ms)
{
	report(ALCOVE_REPORT_DROWSY, 0,
	       &(struct alcove_drowsy){.free_ms = free_ms, .usage.pids = 7},
	       sizeof(struct alcove_drowsy));
	look();
}

static void take_frame(void)
{
	zone.machine.net.device.state.queues[0].next_used++;
}

static void send_signal(void)
{
	assert_int_equal(orders_send(&session, ALCOVE_ORDER_SIGNAL, MAIN, &(int){1}, sizeof(int),
				     &zone.error),
			 0);
}

TEST(a_zone_dozes_until_just_before_its_timer)
{
	await_question();
	answer(HOUR_MS / 2);
	look();
	assert_true(zone.is_dozing && zone.has_shed);
	assert_in_range(loop_timeout_ms(&session), HOUR_MS / 2 - 60000, HOUR_MS / 2 - 1000);
	session.rest.alarm_ms = 1;
	loop_tick(&session);
	assert_false(zone.is_dozing || zone.has_shed);
}

TEST(its_usage_is_known_without_waking_it)
{
	await_question();
	answer(HOUR_MS);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_USAGE}, -1, NULL), 0);
	assert_true(reply.usage.pids == 7 && zone.is_dozing);
}

TEST(an_order_wakes_it_with_its_pages)
{
	await_question();
	answer(HOUR_MS);
	assert_true(zone.is_dozing);
	send_signal();
	assert_false(zone.is_dozing || zone.has_shed);
}

TEST(a_frame_that_crosses_the_answer_keeps_it_awake)
{
	await_question();
	take_frame();
	answer(HOUR_MS);
	assert_false(zone.is_dozing);
}

/* Even one that has not been sent yet, and so counts as no arrival. */
TEST(so_does_an_order)
{
	await_question();
	send_signal();
	answer(HOUR_MS);
	assert_false(zone.is_dozing);
}

TEST(one_that_refuses_still_sheds_and_is_asked_less_often)
{
	await_question();
	answer(1000);
	assert_true(zone.has_shed && !zone.is_dozing);

	int first_ms = loop_timeout_ms(&session);

	look();
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_DROWSE, 0);
	answer(0);
	assert_true(loop_timeout_ms(&session) > first_ms);
}

TEST(an_init_that_cannot_answer_is_never_asked)
{
	begin(0);
	for (int i = 0; i < 4; i++)
		look();
	assert_null(fake_vsock_receive());
	assert_true(zone.has_shed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SESSION_TEST(a_zone_dozes_until_just_before_its_timer),
		SESSION_TEST(its_usage_is_known_without_waking_it),
		SESSION_TEST(an_order_wakes_it_with_its_pages),
		SESSION_TEST(a_frame_that_crosses_the_answer_keeps_it_awake),
		SESSION_TEST(so_does_an_order),
		SESSION_TEST(one_that_refuses_still_sheds_and_is_asked_less_often),
		SESSION_TEST(an_init_that_cannot_answer_is_never_asked),
	};

	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
