#include "init/container/adjust.h"

#include <stdlib.h>
#include <string.h>

#include "init/channel.h"
#include "init/container/cgroup.h"
#include "init/network.h"
#include "init/process.h"

static int apply(const struct container *container, const struct spec *spec, struct error *error)
{
	const char *signal_number = spec_find(spec, ALCOVE_SPEC_SIGNAL_ALL);

	if (cgroup_write_files(container->cgroup, spec, error) < 0 ||
	    (spec_find(spec, ALCOVE_SPEC_NETLINK) && network_take_over(spec, error) < 0))
		return -1;
	if (signal_number)
		cgroup_signal(container->cgroup, (int)strtol(signal_number, NULL, 10));
	return spec_find(spec, ALCOVE_SPEC_RELEASE) ? process_release(container->number, error) : 0;
}

void adjust_container(uint32_t number, const struct spec *spec)
{
	struct alcove_adjusted outcome = {0};
	struct error error;
	const struct container *container = container_find(number, &error);

	if (!container || apply(container, spec, &error) < 0)
		memcpy(outcome.failure, error.message,
		       strnlen(error.message, sizeof(outcome.failure) - 1));
	else if (!spec->length)
		outcome.usage = cgroup_usage(container->cgroup);
	channel_report(ALCOVE_REPORT_ADJUSTED, 0, &outcome, sizeof(outcome));
}
