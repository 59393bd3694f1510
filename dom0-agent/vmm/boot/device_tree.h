/* Describes the zone's machine to Linux. */
#ifndef ALCOVE_VMM_DEVICE_TREE_H
#define ALCOVE_VMM_DEVICE_TREE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Returns the tree's size, or -1. The buffer must be aligned to 8 bytes. */
int device_tree_build(void *buffer, size_t buffer_bytes, uint32_t vcpus, uint32_t plugged_slots,
		      struct error *error);

#endif
