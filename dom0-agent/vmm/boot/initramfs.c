/* The "newc" format of Linux's Documentation/driver-api/early-userspace/buffer-format.rst. */
#include "vmm/boot/initramfs.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define HEADER_BYTES 110
#define ALIGNMENT 4
#define INIT_NAME "init"
#define TRAILER_NAME "TRAILER!!!"

static size_t entry_bytes(const char *name)
{
	return roundup(HEADER_BYTES + strlen(name) + 1, ALIGNMENT);
}

static void write_entry(char *entry, const char *name, unsigned int mode, size_t size)
{
	/* Inode, mode, uid, gid, links, time, size, four device numbers, name size, checksum. */
	(void)snprintf(entry, entry_bytes(name), "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s",
		       1, mode, 0, 1, 0, (unsigned int)size, 0, (unsigned int)strlen(name) + 1, 0,
		       name);
}

size_t initramfs_bytes(size_t init_bytes)
{
	return entry_bytes(INIT_NAME) + roundup(init_bytes, ALIGNMENT) + entry_bytes(TRAILER_NAME);
}

size_t initramfs_frame(char *archive, size_t init_bytes)
{
	write_entry(archive, INIT_NAME, S_IFREG | S_IRWXU, init_bytes);
	write_entry(archive + initramfs_bytes(init_bytes) - entry_bytes(TRAILER_NAME), TRAILER_NAME,
		    0, 0);
	return entry_bytes(INIT_NAME);
}
