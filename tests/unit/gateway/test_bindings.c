/* The addresses that a zone was given. Nothing is dialled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"

#define PUBLIC 0x0b020304
#define PEER 0x0ac90005
#define MORE_THAN_ARE_KEPT 3000

struct broker broker;

enum verdict broker_decide(const struct destination *destination)
{
	(void)destination;
	return VERDICT_NO_RULE;
}

static void give(const char *name, uint32_t address)
{
	struct destination destination = {.has_address = true,
					  .address = address_from_ipv4(address)};

	(void)snprintf(destination.name, sizeof(destination.name), "%s", name);
	assert_int_equal(bindings_add(&destination), address);
}

static void assert_means(uint32_t address, const char *name)
{
	struct destination destination;

	assert_non_null(bindings_name_of(address));
	bindings_judge((struct tuple){.remote_address = address}, PROTOCOL_TCP, NULL, &destination);
	assert_string_equal(destination.name, name);
}

static void a_denial_is_for_the_name_that_was_looked_up_last(void **state)
{
	(void)state;
	give("a.test", PUBLIC);
	give("b.test", PUBLIC);
	assert_means(PUBLIC, "b.test");
	give("a.test", PUBLIC);
	assert_means(PUBLIC, "a.test");
}

static void an_address_in_use_outlasts_many_other_look_ups(void **state)
{
	(void)state;
	give("kept.test", PUBLIC);
	for (uint32_t i = 1; i <= MORE_THAN_ARE_KEPT; i++) {
		give("other.test", PUBLIC + i);
		assert_means(PUBLIC, "kept.test");
	}
	assert_null(bindings_name_of(PUBLIC + 1));
}

static void a_private_network_hides_real_hosts_and_no_client_passes_for_a_peer(void **state)
{
	scoped_memory struct roster *roster = memory_zeroed(roster_bytes(1));
	struct destination real = {.name = "real.test",
				   .has_address = true,
				   .address = address_from_ipv4(PEER)},
			   judged;

	(void)state;
	give("real.test", PEER);
	roster->network_count = roster->peer_count = 1;
	roster->networks[0].subnet =
		(struct prefix){address_from_ipv4(PEER & ~0xffU), PREFIX_IPV4_OFFSET + 24};
	roster->peers[0] = (struct roster_peer){.id = 7, .address = PEER, .door = 1};
	broker.roster = roster;
	assert_int_equal(
		bindings_judge((struct tuple){PEER, 80, 1, 0}, PROTOCOL_TCP, NULL, &judged),
		VERDICT_BY_ADDRESS);
	assert_string_equal(judged.name, "");
	assert_int_equal(ntohl(bindings_endpoint(&judged).v4.sin_addr.s_addr),
			 ROSTER_FIRST_DOOR + 1);
	assert_int_equal(
		bindings_judge((struct tuple){PEER + 1, 80, 1, 0}, PROTOCOL_TCP, NULL, &judged),
		VERDICT_NO_MEMBER);
	assert_false(roster_covers(roster, bindings_add(&real)));
	assert_false(roster_covers(roster, bindings_show_client(&real.address)));
	broker.roster = NULL;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_denial_is_for_the_name_that_was_looked_up_last),
		cmocka_unit_test(an_address_in_use_outlasts_many_other_look_ups),
		cmocka_unit_test(
			a_private_network_hides_real_hosts_and_no_client_passes_for_a_peer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
