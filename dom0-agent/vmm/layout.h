/* Where the zone's devices are. */
#ifndef ALCOVE_VMM_LAYOUT_H
#define ALCOVE_VMM_LAYOUT_H

#include <alcove/init.h>

#define LAYOUT_DEVICE_BYTES 0x1000U
#define LAYOUT_VIRTIO_BASE 0xd0000000U /* slot n is n devices further on, and has IOAPIC pin n */
#define LAYOUT_IOAPIC_BASE 0xfec00000U
#define LAYOUT_LAPIC_BASE 0xfee00000U

/* Linux probes in this order, so the image is vda and the zone's own disk vdb. */
enum layout_slot {
	SLOT_CONSOLE,
	SLOT_VSOCK,
	SLOT_IMAGE,
	SLOT_DISK,
	SLOT_BALLOON,
	SLOT_NET,
	SLOT_FIRST_VOLUME,
	SLOT_HOST_FS = SLOT_FIRST_VOLUME + ALCOVE_MAX_VOLUMES,
	SLOT_ROOTS_FS,
	SLOT_COUNT,
};

#endif
