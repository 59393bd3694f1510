/* The input is the value of ALCOVE_HOST. */
#include "cli/remote/address.h"
#include "base/scope.h"
#include "fuzz.h"

static bool is_harmless(const char *part)
{
	return *part != '-' && !strpbrk(part, " \t\r\"'`$\\;&|<>(){}*?!%@/");
}

FUZZ(input)
{
	scoped_memory char *text = input_line(input);
	struct address address;

	if (address_parse(text, &address, &(struct error){0}))
		return;
	REQUIRE(*address.host && strstr(text, address.host));
	REQUIRE(is_harmless(address.user) && is_harmless(address.host) &&
		is_harmless(address.port));
}
