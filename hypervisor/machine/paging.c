/* The hypervisor's own page tables: its image, its heap, and a window and a stack for each CPU. */
#include "machine/image.h"
#include "machine/machine.h"

#include <alcove/memory_split.h>

#define ENTRIES 512
#define TABLE (PTE_PRESENT | PTE_WRITABLE)
#define DATA (PTE_PRESENT | PTE_WRITABLE | PTE_ACCESSED | PTE_DIRTY | PTE_NO_EXECUTE)
#define PAGE_ALIGNED __attribute__((aligned(PAGE_BYTES)))

static phys_t image_load_address;
static uint64_t heap_directories[ALCOVE_MAX_HEAP_BYTES / LARGE_PAGE_BYTES] PAGE_ALIGNED;

/* Each stack has as much again below it, unmapped. */
#define STACK_SLOT_PAGES (2 * STACK_BYTES / PAGE_BYTES)
#define FIRST_STACK_ENTRY (MAX_CPUS + 1)

/* The directory's first entry leads to the small windows. The large ones follow, and the stacks. */
static uint64_t window_directory[ENTRIES] PAGE_ALIGNED;
static uint64_t small_windows[ENTRIES] PAGE_ALIGNED;
static uint64_t stack_pages[(MAX_CPUS + 1) * STACK_SLOT_PAGES] PAGE_ALIGNED;

phys_t image_address(const void *symbol)
{
	return image_load_address + ((const char *)symbol - image_start);
}

void paging_init(phys_t load_address)
{
	image_load_address = load_address;
	window_directory[0] = image_address(small_windows) | TABLE;
	for (uint64_t i = 0; i < COUNT_OF(stack_pages) / ENTRIES; i++)
		window_directory[FIRST_STACK_ENTRY + i] =
			image_address(&stack_pages[i * ENTRIES]) | TABLE;
	top_pointers[WINDOW_BASE / GIB % ENTRIES] = image_address(window_directory) | TABLE;
	for (uint64_t gib = 0; gib < ALCOVE_MAX_HEAP_BYTES / GIB; gib++)
		top_pointers[gib] = image_address(&heap_directories[gib * ENTRIES]) | TABLE;
}

void paging_seal(void)
{
	for (uint64_t i = 0; i < ENTRIES; i++) {
		uint64_t page = IMAGE_BASE + i * PAGE_BYTES;
		uint64_t entry = image_pages[i];
		bool is_guard = page >= (uint64_t)boot_stack_guard && page < (uint64_t)boot_stack;

		if (page < (uint64_t)image_data)
			entry &= ~(uint64_t)PTE_WRITABLE;
		if (page >= (uint64_t)image_rodata)
			entry |= PTE_NO_EXECUTE;
		image_pages[i] = page < (uint64_t)image_end && !is_guard ? entry : 0;
	}
	root_table[0] = 0;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): these addresses are made here */
void *heap_map(struct range range)
{
	for (uint64_t i = 0; i < range_bytes(range) / LARGE_PAGE_BYTES; i++)
		heap_directories[i] = (range.start + i * LARGE_PAGE_BYTES) | DATA | PTE_LARGE;
	return (void *)HEAP_BASE;
}

char *paging_map_stack(unsigned cpu_index, phys_t memory)
{
	uint64_t first = cpu_index * STACK_SLOT_PAGES + STACK_SLOT_PAGES / 2;

	for (uint64_t i = 0; i < STACK_BYTES / PAGE_BYTES; i++)
		stack_pages[first + i] = (memory + i * PAGE_BYTES) | DATA;
	return (char *)(WINDOW_BASE + FIRST_STACK_ENTRY * LARGE_PAGE_BYTES + first * PAGE_BYTES);
}

/* A closed window is in no TLB that will be used, so opening it needs no invalidation. */
void *window_open(phys_t frame, uint64_t bytes)
{
	uint64_t index = this_cpu()->index;

	if (bytes == PAGE_BYTES) {
		__atomic_store_n(&small_windows[index], frame | DATA, __ATOMIC_RELAXED);
	} else {
		index++;
		__atomic_store_n(&window_directory[index], frame | DATA | PTE_LARGE,
				 __ATOMIC_RELAXED);
	}
	__asm__ volatile("" : : : "memory");
	return (void *)(WINDOW_BASE + index * bytes);
}
/* NOLINTEND(performance-no-int-to-ptr) */

void window_close(void *window)
{
	uint64_t offset = (uint64_t)window - WINDOW_BASE;
	uint64_t *entry = offset < LARGE_PAGE_BYTES ? &small_windows[offset / PAGE_BYTES]
						    : &window_directory[offset / LARGE_PAGE_BYTES];

	__asm__ volatile("movq $0, %0; invlpg (%1)" : "=m"(*entry) : "r"(window) : "memory");
}
