#include "policy/port_range.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "policy/prefix.h"

int port_range_parse(const char *text, struct port_range *range, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	char *protocol = copy;
	char *last = strsep(&protocol, "/");
	const char *first = strsep(&last, "-");

	range->is_udp = protocol && !strcasecmp(protocol, "udp");
	if (protocol && !range->is_udp && strcasecmp(protocol, "tcp") != 0)
		return error_set(error, EINVAL, "the protocol '%.20s' is neither tcp nor udp",
				 protocol);
	if (port_parse(first, &range->first, error) ||
	    port_parse(last ?: first, &range->last, error))
		return -1;
	if (range->last < range->first)
		return error_set(error, EINVAL, "the range %u-%u ends before it begins",
				 range->first, range->last);
	return 0;
}

bool port_range_overlaps(const struct port_range *one, const struct port_range *other)
{
	return one->is_udp == other->is_udp && one->first <= other->last &&
	       other->first <= one->last;
}
