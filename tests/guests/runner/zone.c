#include "runner/zone.h"

#include "runtime/machine.h"

#include <err.h>
#include <fcntl.h>
#include <sys/ioctl.h>

void require(int condition, const char *what)
{
	if (!condition)
		err(125, "%s", what);
}

int open_host(void)
{
	int host = open(ALCOVE_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	require(host >= 0, ALCOVE_DEVICE_PATH);
	return host;
}

int create_zone(int host, uint32_t vcpus)
{
	struct alcove_zone_create request = {
		.memory_bytes = GUEST_MEMORY_BYTES,
		.vcpus = vcpus,
		.ports = {{PORT_PRINT, PORT_COUNT}},
		.label = "test guest",
	};

	return ioctl(host, ALCOVE_IOCTL_ZONE_CREATE, &request);
}
