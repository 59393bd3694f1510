/*
 * The files that the broker maps. Their blocks are reserved, yet a full file system that copies on
 * write still faults a store with SIGBUS. The mapping then moves into memory, and is written back
 * once there is room.
 */
#ifndef ALCOVE_GATEWAY_BROKER_MAPPINGS_H
#define ALCOVE_GATEWAY_BROKER_MAPPINGS_H

#include <stddef.h>

#define MAPPINGS_MAX 2
#define MAPPING_MAX_PARTS 2

struct mapping {
	int fd; /* stays open */
	void *start;
	size_t bytes;
	/* Those that only the broker writes, in the order in which a reader may see them. */
	struct mapping_part {
		size_t offset, bytes;
	} parts[MAPPING_MAX_PARTS];
};

/* Before the jail. */
void mappings_guard(struct mapping mapping);

/* As upstream_tick(). */
int mappings_tick(void);

#endif
