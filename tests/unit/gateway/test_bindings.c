/* The addresses that a zone was given. Nothing is dialled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"

#define PUBLIC 0x0b020304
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_denial_is_for_the_name_that_was_looked_up_last),
		cmocka_unit_test(an_address_in_use_outlasts_many_other_look_ups),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
