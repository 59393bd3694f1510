/* free-bytes: waits until the hypervisor holds no zone or template, and prints what is free. */
#include "runner/zone.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

int main(void)
{
	int host = open_host();
	struct alcove_host_info info;

	do {
		usleep(100000);
		require(ioctl(host, ALCOVE_IOCTL_HOST_INFO, &info) == 0, "HOST_INFO");
	} while (info.zones || info.templates);
	printf("%" PRIu64 "\n", (uint64_t)info.pool_free_bytes);
	return 0;
}
