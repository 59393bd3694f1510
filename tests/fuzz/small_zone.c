#include "small_zone.h"

#include "fuzz.h"

#define DISK_BYTES 4096

static struct guest_memory large_memory;
static char image[DISK_BYTES];

void small_zone_open(void)
{
	fake_zone_setup(NULL);
	large_memory = zone.machine.memory;
	zone.machine.memory = (struct guest_memory){calloc(1, SMALL_RAM_BYTES), SMALL_RAM_BYTES};
	memset(image, 'i', sizeof(image));
	REQUIRE(!machine_add_disks(&zone.machine, fake_file(image, sizeof(image)),
				   &(int){fake_file(NULL, DISK_BYTES)}, 1, BLOCK_DURABLE,
				   &zone.error));
}

void small_zone_close(void)
{
	char found[DISK_BYTES + 1];

	machine_quiesce(&zone.machine);
	REQUIRE(pread(zone.machine.image.layers.fds[0], found, sizeof(found), 0) == DISK_BYTES);
	REQUIRE(!memcmp(found, image, DISK_BYTES));
	REQUIRE(lseek(zone.machine.disk.layers.fds[0], 0, SEEK_END) == DISK_BYTES);
	close(zone.machine.image.layers.fds[0]);
	close(zone.machine.disk.layers.fds[0]);
	free(zone.machine.memory.base);
	zone.machine.memory = large_memory;
	fake_zone_teardown(NULL);
}
