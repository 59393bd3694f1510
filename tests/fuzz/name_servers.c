/* The input is a resolv.conf. */
#include "gateway/broker/name_servers.h"

#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

FUZZ(input)
{
	scoped_memory char *text = strndup((const char *)input->bytes, input->length);
	struct name_servers servers = name_servers_parse(text);

	REQUIRE(servers.count >= 1 && servers.count <= NAME_SERVERS_MAX);
	for (size_t i = 0; i < servers.count; i++) {
		scoped_memory char *line =
			memory_printf("nameserver %s", address_format(&servers.each[i]).text);
		struct name_servers again = name_servers_parse(line);

		REQUIRE(again.count == 1 && IN6_ARE_ADDR_EQUAL(again.each, &servers.each[i]));
	}
}
