/* SPDX-License-Identifier: MIT */
/*
 * The ioctls of /dev/alcove. Most carry a hypercall's request unchanged; on a zone's descriptor the
 * driver fills in the zone field itself.
 *
 * Errors: EINVAL (a bad field), ENOENT (no such zone or vCPU), ENOMEM (the pool is dry, or too
 * small for the zone), ENOSPC (too many zones, doorbells or lines), EBUSY (another thread runs that
 * vCPU), EALREADY (the state of the zone or the vCPU does not allow it), ENOEXEC (this CPU lacks
 * what a vCPU record needs).
 */
#ifndef ALCOVE_DRIVER_H
#define ALCOVE_DRIVER_H

#include <alcove/vcpu_record.h>
#include <linux/ioctl.h>

#define ALCOVE_DEVICE_PATH "/dev/alcove"
#define ALCOVE_IOCTL_TYPE 0xa7

struct alcove_memory_range {
	uint64_t address; /* guest-physical, in whole pages like bytes */
	uint64_t bytes;
};

#define ALCOVE_MAX_DOORBELLS 8 /* for each zone */
#define ALCOVE_MAX_LINES 4

/* One instruction's store of one 32-bit value, from a register to the device window. */
struct alcove_doorbell {
	uint64_t address;
	uint64_t rip;
	uint32_t value;
	int32_t fd;	/* an eventfd */
	uint8_t gpr;	/* enum alcove_gpr */
	uint8_t length; /* of the instruction */
	uint8_t reserved[6];
};

struct alcove_line {
	int32_t fd; /* an eventfd */
	uint32_t vcpu;
	uint32_t vector; /* 32 to 255, or 0 to drop the signals */
	uint32_t reserved;
};

/* On /dev/alcove. */
#define ALCOVE_IOCTL_HOST_INFO _IOR(ALCOVE_IOCTL_TYPE, 0x00, struct alcove_host_info)
#define ALCOVE_IOCTL_HOST_LOG _IOWR(ALCOVE_IOCTL_TYPE, 0x01, struct alcove_host_log)
/* Fails with ENOENT after the last zone. */
#define ALCOVE_IOCTL_ZONE_NEXT _IOWR(ALCOVE_IOCTL_TYPE, 0x02, struct alcove_zone_info)
/*
 * Returns the zone's descriptor (close-on-exec); the driver supplies tsc_khz. The zone is destroyed
 * when the last descriptor and mapping go.
 */
#define ALCOVE_IOCTL_ZONE_CREATE _IOWR(ALCOVE_IOCTL_TYPE, 0x03, struct alcove_zone_create)
#define ALCOVE_IOCTL_HOST_COUNTERS _IOR(ALCOVE_IOCTL_TYPE, 0x04, struct alcove_host_counters)
/*
 * Turns a zone into a template, which can only be copied. The argument is the zone's descriptor,
 * not a pointer. No thread may be running it; an access that its VMM has not finished is tried
 * again in each copy. A zone that has stopped cannot be frozen, nor a copy of a frozen copy
 * or clone.
 */
#define ALCOVE_IOCTL_ZONE_FREEZE _IO(ALCOVE_IOCTL_TYPE, 0x05)
/*
 * Like ZONE_CREATE, with the template's descriptor in source. The copy has its working set filled
 * in, its vCPUs need no VCPU_START, and it keeps the template alive. A clone has all its pages.
 */
#define ALCOVE_IOCTL_ZONE_COPY _IOWR(ALCOVE_IOCTL_TYPE, 0x06, struct alcove_zone_copy)
/*
 * Counts so many bytes as used in the caller's memory cgroup, in place of the last call's, until
 * the descriptor is closed. It gives way at any limit. The argument is the number, not a pointer.
 */
#define ALCOVE_IOCTL_CHARGE _IO(ALCOVE_IOCTL_TYPE, 0x07)
/* Adds one to the OOM kills that the caller's memory cgroup reports. */
#define ALCOVE_IOCTL_NOTE_OOM_KILL _IO(ALCOVE_IOCTL_TYPE, 0x08)

/*
 * On a zone's descriptor, which can also be mapped (MAP_SHARED; the offset is guest-physical).
 * Touching a page fills it, and waits while the pool is dry. Outside the zone's RAM it raises
 * SIGBUS, or EFAULT in a system call. The pages cannot be pinned, so O_DIRECT and vmsplice do not
 * work on them.
 */
#define ALCOVE_IOCTL_ZONE_INFO _IOR(ALCOVE_IOCTL_TYPE, 0x10, struct alcove_zone_info)
/* Fills a range that is about to be written, with large pages where it can. */
#define ALCOVE_IOCTL_POPULATE _IOW(ALCOVE_IOCTL_TYPE, 0x11, struct alcove_memory_range)
#define ALCOVE_IOCTL_VCPU_START _IOW(ALCOVE_IOCTL_TYPE, 0x12, struct alcove_vcpu_start)
/*
 * Runs a vCPU in the calling thread until ALCOVE_EXIT_PORT, _MMIO, _STOPPED, _NO_MEMORY or
 * _OVERDRAWN. The driver serves halts, timers and IPIs, so deadline_tsc, kick_mask and interrupts
 * are unused. A signal or ALCOVE_IOCTL_VCPU_RECALL gives ALCOVE_EXIT_HOST. Success consumes finish,
 * and returns it zeroed.
 */
#define ALCOVE_IOCTL_VCPU_RUN _IOWR(ALCOVE_IOCTL_TYPE, 0x13, struct alcove_vcpu_run)
/* From any thread. Wakes or interrupts the vCPU as needed. */
#define ALCOVE_IOCTL_VCPU_INTERRUPT _IOW(ALCOVE_IOCTL_TYPE, 0x14, struct alcove_vcpu_interrupt)
/* Ends the vCPU's current or next run early. The argument is the vCPU's number, not a pointer. */
#define ALCOVE_IOCTL_VCPU_RECALL _IO(ALCOVE_IOCTL_TYPE, 0x15)
/*
 * Gives back the pages that lie wholly in a range. They come again on first touch, as zeros or as
 * the template has them.
 */
#define ALCOVE_IOCTL_DISCARD _IOW(ALCOVE_IOCTL_TYPE, 0x16, struct alcove_memory_range)
/* From now on the driver serves that store itself, by signalling the eventfd. */
#define ALCOVE_IOCTL_DOORBELL _IOW(ALCOVE_IOCTL_TYPE, 0x17, struct alcove_doorbell)
/* From now on each signal of the eventfd raises that interrupt. A later call re-routes it. */
#define ALCOVE_IOCTL_LINE _IOW(ALCOVE_IOCTL_TYPE, 0x18, struct alcove_line)
/*
 * These three take an address of the caller's for the buffer or the record. The first may give
 * fewer bytes than there are, and none only at the end of the zone's RAM.
 */
#define ALCOVE_IOCTL_READ _IOWR(ALCOVE_IOCTL_TYPE, 0x19, struct alcove_zone_read)
#define ALCOVE_IOCTL_VCPU_SAVE _IOW(ALCOVE_IOCTL_TYPE, 0x1a, struct alcove_vcpu_transfer)
#define ALCOVE_IOCTL_VCPU_LOAD _IOW(ALCOVE_IOCTL_TYPE, 0x1b, struct alcove_vcpu_transfer)
/*
 * A copy gives up the pages of its working set that it has never written, and gets them again on
 * first touch or with REFILL. SHED fails with EBUSY unless every vCPU is halted or in the VMM.
 */
#define ALCOVE_IOCTL_SHED _IO(ALCOVE_IOCTL_TYPE, 0x1c)
#define ALCOVE_IOCTL_REFILL _IO(ALCOVE_IOCTL_TYPE, 0x1d)
/*
 * With 1, the vCPUs' timers wake nobody until the next interrupt, recall, or call with 0. Those
 * that are overdue then fire. The argument is the number, not a pointer.
 */
#define ALCOVE_IOCTL_DOZE _IO(ALCOVE_IOCTL_TYPE, 0x1e)

#endif
