#include "vmm/boot/kaslr.h"

#include <alcove/hypercall.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

/* A distribution's kernel has about 1 MiB. */
#define MAX_TABLE_BYTES (16 * MIB)

/* The table is these lists in order. Each is a zero, then the low halves of virtual addresses. */
enum list {
	LIST_ADD_64,
	LIST_SUBTRACT_32,
	LIST_ADD_32,
	LIST_COUNT,
};

/* Something else may follow a kernel, such as a signature. */
static bool is_table(const uint32_t *words, size_t count)
{
	size_t lists = 0;

	for (size_t i = 0; i < count; i++)
		lists += !words[i];
	return lists == LIST_COUNT && !words[0] && count > LIST_COUNT;
}

static int choose_offset(const struct kernel *kernel, uint64_t *offset, struct error *error)
{
	uint64_t room = KASLR_WINDOW_BYTES - roundup(kernel->end, ALCOVE_LARGE_PAGE_BYTES);
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) != sizeof(random))
		return error_from_errno(error, "cannot choose the kernel's address");
	*offset = (1 + random % (room / ALCOVE_LARGE_PAGE_BYTES)) * ALCOVE_LARGE_PAGE_BYTES;
	return 0;
}

static int relocate(const struct kernel *kernel, const struct guest_memory *memory, enum list list,
		    uint32_t site, uint64_t offset, struct error *error)
{
	size_t bytes = list == LIST_ADD_64 ? sizeof(uint64_t) : sizeof(uint32_t);
	uint64_t address = (uint64_t)(int32_t)site - KASLR_WINDOW_START;
	uint64_t value = 0;

	if (!kernel_holds(kernel, address, bytes))
		return error_set(error, ENOEXEC, "the kernel has a relocation outside itself");
	void *place = guest_memory_at(memory, address, bytes);

	memcpy(&value, place, bytes);
	value += list == LIST_SUBTRACT_32 ? -offset : offset;
	memcpy(place, &value, bytes);
	return 0;
}

int kaslr_apply(const struct kernel *kernel, const struct guest_memory *memory, struct error *error)
{
	uint64_t bytes = kernel->trailer_bytes, offset = 0;
	size_t count = bytes / sizeof(uint32_t);

	if (!bytes || bytes > MAX_TABLE_BYTES || bytes % sizeof(uint32_t))
		return 0;
	scoped_memory uint32_t *words = memory_resize(NULL, bytes);

	if (pread(kernel->fd, words, bytes, (off_t)kernel->trailer_offset) != (ssize_t)bytes)
		return error_set(error, EIO, "cannot read the kernel's relocations");
	if (!is_table(words, count))
		return 0;
	if (choose_offset(kernel, &offset, error) < 0)
		return -1;
	enum list list = LIST_ADD_64;

	for (size_t i = 1; i < count; i++)
		if (!words[i])
			list++;
		else if (relocate(kernel, memory, list, words[i], offset, error) < 0)
			return -1;
	return 1;
}
