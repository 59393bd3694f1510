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

/* From WINDOW_BASE on lie a large window for each CPU, then the small ones, and then the stacks. */
#define SMALL_WINDOW_BASE (WINDOW_BASE + MAX_CPUS * LARGE_PAGE_BYTES)
#define FIRST_STACK_PAGE MAX_CPUS
static uint64_t window_directories[MAX_CPUS + ENTRIES] PAGE_ALIGNED;
static uint64_t small_pages[FIRST_STACK_PAGE + MAX_CPUS * STACK_SLOT_PAGES] PAGE_ALIGNED;

_Static_assert(MAX_CPUS % ENTRIES == 0, "the tables must be whole");
_Static_assert(COUNT_OF(small_pages) <= GIB / PAGE_BYTES && SMALL_WINDOW_BASE < IMAGE_BASE,
	       "no room for the windows and the stacks");

phys_t image_address(const void *symbol)
{
	return image_load_address + ((const char *)symbol - image_start);
}

static void link_tables(uint64_t *parent, const uint64_t *entries, uint64_t entry_count)
{
	for (uint64_t i = 0; i < entry_count / ENTRIES; i++)
		parent[i] = image_address(&entries[i * ENTRIES]) | TABLE;
}

void paging_init(phys_t load_address)
{
	image_load_address = load_address;
	link_tables(&window_directories[MAX_CPUS], small_pages, COUNT_OF(small_pages));
	link_tables(&top_pointers[WINDOW_BASE / GIB % ENTRIES], window_directories,
		    COUNT_OF(window_directories));
	link_tables(top_pointers, heap_directories, COUNT_OF(heap_directories));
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
	uint64_t first = FIRST_STACK_PAGE + cpu_index * STACK_SLOT_PAGES + STACK_SLOT_PAGES / 2;

	for (uint64_t i = 0; i < STACK_BYTES / PAGE_BYTES; i++)
		small_pages[first + i] = (memory + i * PAGE_BYTES) | DATA;
	return (char *)(SMALL_WINDOW_BASE + first * PAGE_BYTES);
}

/* A closed window is in no TLB that will be used, so opening it needs no invalidation. */
void *window_open(phys_t frame, uint64_t bytes)
{
	uint64_t index = this_cpu()->index;

	if (bytes == PAGE_BYTES)
		__atomic_store_n(&small_pages[index], frame | DATA, __ATOMIC_RELAXED);
	else
		__atomic_store_n(&window_directories[index], frame | DATA | PTE_LARGE,
				 __ATOMIC_RELAXED);
	__asm__ volatile("" : : : "memory");
	return (void *)((bytes == PAGE_BYTES ? SMALL_WINDOW_BASE : WINDOW_BASE) + index * bytes);
}
/* NOLINTEND(performance-no-int-to-ptr) */

void window_close(void *window)
{
	uint64_t at = (uint64_t)window;
	uint64_t *entry = at < SMALL_WINDOW_BASE
				  ? &window_directories[(at - WINDOW_BASE) / LARGE_PAGE_BYTES]
				  : &small_pages[(at - SMALL_WINDOW_BASE) / PAGE_BYTES];

	__asm__ volatile("movq $0, %0; invlpg (%1)" : "=m"(*entry) : "r"(window) : "memory");
}
