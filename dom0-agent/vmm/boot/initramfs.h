/* An uncompressed initramfs whose only file is /init. */
#ifndef ALCOVE_VMM_INITRAMFS_H
#define ALCOVE_VMM_INITRAMFS_H

#include <stddef.h>

size_t initramfs_bytes(size_t init_bytes);

/* Writes the archive around the file, into zeroed memory. Returns the file's offset in it. */
size_t initramfs_frame(char *archive, size_t init_bytes);

#endif
