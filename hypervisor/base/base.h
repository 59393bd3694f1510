/* What every part of the hypervisor needs, there being no C library. */
#ifndef HYPERVISOR_BASE_BASE_H
#define HYPERVISOR_BASE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__
#include <string.h>
#else
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
int memcmp(const void *left, const void *right, size_t bytes);
#endif

#define BIT(n) ((uint64_t)1 << (n))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PACKED __attribute__((packed))

#define MIB BIT(20)
#define GIB BIT(30)
#define PAGE_BYTES BIT(12)
#define LARGE_PAGE_BYTES BIT(21)
#define PAGES_PER_LARGE_PAGE 512

/* A host-physical address. dom0's addresses are the same. */
typedef uint64_t phys_t;

/* A zone's physical address: a type of its own, so that it cannot be used as the host's. */
typedef struct {
	uint64_t value;
} gpa_t;

#define GPA(number) ((gpa_t){(number)})

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* Alignments are powers of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

static inline bool is_all_zero(const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++) {
		if (((const uint8_t *)data)[i])
			return false;
	}
	return true;
}

#endif
