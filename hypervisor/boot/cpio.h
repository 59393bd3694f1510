/* The uncompressed archives at the front of an initramfs, in the "newc" format. */
#ifndef HYPERVISOR_BOOT_CPIO_H
#define HYPERVISOR_BOOT_CPIO_H

#include "base/ranges.h"

/* The file's contents; an empty range if it is not there. */
struct range cpio_find(struct range archive, const char *path);

#endif
