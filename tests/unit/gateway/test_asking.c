/* What waits under --ask, on a clock that the test turns. Nothing is dialled or looked up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/clock.h"
#include "gateway/asking/questions.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/dns_plan.h"
#include "gateway/broker/resolver.h"

#define ASK_MS 60000
#define PUBLIC 0x0b020304
#define asking_test(test) cmocka_unit_test_setup(test, begin)

static struct ledger ledger;
static uint64_t now_ms = 1000000;
static unsigned int passed, refused, lookups;
static struct destination last_passed;
static resolver_callback *finish_lookup;

int read_clock(clockid_t clock, struct timespec *time) __asm__("__wrap_clock_gettime");
int find_no_route(void) __asm__("__wrap_connect");

int find_no_route(void)
{
	return -1;
}

int read_clock(clockid_t clock, struct timespec *time)
{
	(void)clock;
	*time = clock_timespec(now_ms * NS_PER_MS);
	return 0;
}

void resolver_resolve(const char *name, resolver_callback *done)
{
	(void)name;
	lookups++;
	finish_lookup = done;
}

/* As dialling_begin() does. */
static void judge(const struct wire_message *message)
{
	enum protocol protocol = message->header.kind == WIRE_SYN ? PROTOCOL_TCP : PROTOCOL_UDP;
	struct destination destination;
	enum verdict verdict = bindings_judge(message->header.tuple, protocol, NULL, &destination);

	if (waiting_keep(message, &destination, verdict, judge))
		return;
	if (verdict_allows(verdict)) {
		passed++;
		last_passed = destination;
	} else {
		refused++;
		budget_deny_verdict(&destination, verdict);
	}
}

static void send_from(enum wire_kind kind, uint32_t address, uint16_t port, uint16_t zone_port,
		      size_t length)
{
	static struct wire_message message;

	message.header = (struct wire_header){kind, {address, port, zone_port, 0}};
	message.length = length;
	judge(&message);
}

static void dial(uint32_t address, uint16_t port)
{
	static uint16_t zone_port;

	send_from(WIRE_SYN, address, port, ++zone_port, 0);
}

static struct destination named(const char *name)
{
	struct destination destination = {.protocol = PROTOCOL_DNS};

	(void)snprintf(destination.name, sizeof(destination.name), "%s", name);
	return destination;
}

static uint32_t look_up(const char *name)
{
	struct destination destination = named(name);

	questions_note_lookup(&destination);
	return bindings_add(&destination);
}

static void say(struct gateway_rules *list, const char *rule)
{
	struct error error;

	assert_int_equal(rule_parse(rule, &list->each[list->count++], &error), 0);
	waiting_review();
}

static void pass_time(uint64_t ms)
{
	now_ms += ms;
	waiting_tick();
}

static unsigned int count_open(void)
{
	unsigned int count = 0;

	for (size_t i = 0; i < LEDGER_QUESTIONS; i++)
		count += ledger.questions[i].number != 0;
	return count;
}

static int begin(void **state)
{
	(void)state;
	broker.ledger = &ledger;
	broker.settings.ask_ms = ASK_MS;
	waiting_outlive_zone();
	pass_time((uint64_t)QUESTIONS_BURST * QUESTIONS_REFILL_MS);
	memset(&ledger, 0, sizeof(ledger));
	broker.settings.rules.count = broker.settings.refusals.count = 0;
	passed = refused = lookups = 0;
	return 0;
}

static void a_name_is_looked_up_only_once_it_is_allowed(void **state)
{
	struct destination found = named("a.test");
	uint32_t stand_in = look_up("a.test");

	(void)state;
	dial(stand_in, 22);
	dial(stand_in, 22);
	say(&broker.settings.rules, "a.test:23");
	assert_int_equal(lookups + passed + refused, 0);
	assert_int_equal(ledger.asked, 1);
	say(&broker.settings.rules, "a.test:22");
	assert_int_equal(lookups, 1);
	assert_int_equal(passed + count_open(), 0);
	found.has_address = true;
	found.address = address_from_ipv4(PUBLIC);
	bindings_resolve(&found);
	finish_lookup("a.test");
	assert_int_equal(passed, 2);
	assert_int_equal(address_to_ipv4(&last_passed.address), PUBLIC);
	assert_int_equal(bindings_add(&found), PUBLIC);
	pass_time(ASK_MS);
	assert_int_equal(ledger.denied, 0);
}

static void a_name_that_does_not_exist_is_never_dialled(void **state)
{
	(void)state;
	dial(look_up("gone.test"), 80);
	say(&broker.settings.rules, "public");
	finish_lookup("gone.test");
	assert_int_equal(passed, 0);
	assert_int_equal(refused, 1);
	assert_int_equal(lookups, 1);
	assert_int_equal(ledger.denied, 0);
}

static void each_connection_waits_its_whole_time_and_is_then_denied(void **state)
{
	(void)state;
	send_from(WIRE_SYN, PUBLIC + 1, 22, 1, 0);
	pass_time(ASK_MS - 1);
	send_from(WIRE_SYN, PUBLIC + 1, 22, 1, 0);
	send_from(WIRE_SYN, PUBLIC + 1, 22, 2, 0);
	assert_int_equal(refused, 0);
	assert_int_equal(waiting_tick(), 1);
	pass_time(1);
	assert_int_equal(refused, 1);
	assert_int_equal(count_open(), 1);
	pass_time(ASK_MS - 1);
	assert_int_equal(ledger.denied, 2);
	assert_int_equal(count_open(), 0);
	assert_int_equal(ledger.asked, 1);
}

static void a_refusal_ends_the_wait_and_later_asking(void **state)
{
	uint32_t stand_in = look_up("x.b.test");

	(void)state;
	dial(stand_in, 443);
	dial(stand_in, 22);
	say(&broker.settings.refusals, "*.b.test");
	assert_int_equal(refused, 1);
	dial(stand_in, 80);
	assert_int_equal(refused, 2);
	assert_int_equal(ledger.asked, 2);
	assert_int_equal(count_open(), 1);
}

static void what_no_rule_can_name_is_not_asked(void **state)
{
	(void)state;
	dial(look_up("public"), 80);
	dial(0xe0000001, 80);
	dial(PUBLIC, 0);
	assert_int_equal(refused, 3);
	assert_int_equal(ledger.asked, 0);
}

static void a_flood_meets_both_bounds(void **state)
{
	(void)state;
	broker.settings.ask_ms = 1;
	for (uint16_t port = 1; port <= 1000; port++) {
		dial(PUBLIC + 2, port);
		assert_in_range(count_open(), 0, LEDGER_QUESTIONS);
		pass_time(port % 100 == 0);
	}
	assert_int_equal(ledger.asked, QUESTIONS_BURST);
	assert_int_equal(ledger.denied, 1000);
	pass_time(QUESTIONS_REFILL_MS);
	dial(PUBLIC + 2, 1);
	assert_int_equal(count_open(), 1);
}

static void questions_that_are_allowed_cost_nothing(void **state)
{
	(void)state;
	for (uint16_t port = 1; port <= 100; port++) {
		char rule[32];

		dial(PUBLIC + 3, port);
		(void)snprintf(rule, sizeof(rule), "11.2.3.7:%u", port);
		say(&broker.settings.rules, rule);
		assert_int_equal(passed, port);
	}
}

static void what_waits_is_bounded(void **state)
{
	(void)state;
	for (int i = 0; i < 100; i++)
		send_from(WIRE_DATAGRAM, PUBLIC + 4, 123, 1, 48);
	say(&broker.settings.rules, "11.2.3.8/udp");
	assert_int_equal(passed, WAITING_MAX_DATAGRAMS);
	for (int i = 0; i <= WAITING_MAX_MESSAGES; i++)
		dial(PUBLIC + 5, 80);
	assert_int_equal(refused, 1);
	pass_time(ASK_MS);
	refused = 0;
	for (int port = 0; port <= WAITING_MAX_BYTES / 32768; port++)
		send_from(WIRE_DATAGRAM, PUBLIC + 5, 123, (uint16_t)port, 32768);
	assert_int_equal(refused, 1);
}

static void a_look_up_that_leads_to_nothing_becomes_a_denial(void **state)
{
	(void)state;
	look_up("secret.c.test");
	pass_time(ASK_MS - 1);
	assert_int_equal(ledger.denied, 0);
	pass_time(1);
	assert_string_equal(ledger.denials[0].host, "secret.c.test");
	dial(look_up("d.test"), 80);
	look_up("e.test");
	waiting_outlive_zone();
	assert_int_equal(ledger.denied, 3);
	assert_false(waiting_has_any());
}

static void no_query_without_a_rule_goes_upstream(void **state)
{
	(void)state;
	for (uint32_t type = 0; type <= UINT16_MAX; type++) {
		struct dns_query query = {.name = "f.test", .type = (uint16_t)type};
		enum dns_step step = dns_plan_make(&broker.settings, &query, 0).step;

		assert_true(step == DNS_DENY || step == DNS_ANSWER_NOT_YET ||
			    step == DNS_ANSWER_STAND_IN);
		assert_int_equal(step == DNS_ANSWER_STAND_IN, type == ns_t_a || type == ns_t_any);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		asking_test(a_name_is_looked_up_only_once_it_is_allowed),
		asking_test(a_name_that_does_not_exist_is_never_dialled),
		asking_test(each_connection_waits_its_whole_time_and_is_then_denied),
		asking_test(a_refusal_ends_the_wait_and_later_asking),
		asking_test(what_no_rule_can_name_is_not_asked),
		asking_test(a_flood_meets_both_bounds),
		asking_test(questions_that_are_allowed_cost_nothing),
		asking_test(what_waits_is_bounded),
		asking_test(a_look_up_that_leads_to_nothing_becomes_a_denial),
		asking_test(no_query_without_a_rule_goes_upstream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
