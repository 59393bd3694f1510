/* The one walker for four-level nested page tables. The table's owner does the locking. */
#ifndef HYPERVISOR_MEMORY_PAGE_TABLE_H
#define HYPERVISOR_MEMORY_PAGE_TABLE_H

#include "memory/heap.h"
#include "memory/mtrr.h"

#define PAGE_TABLE_ADDRESS_LIMIT BIT(48)

/* All formats have the address, "present" (bit 0), "writable" (1) and "large" (7) in the same
 * places. */
struct pte_format {
	uint64_t table_bits;
	uint64_t (*leaf_bits)(enum memory_type type);
};

struct page_table {
	const struct pte_format *format;
	enum heap_priority priority;
	uint64_t *root;
};

/* The page that an address is in, or else the whole aligned gap around it. */
struct extent {
	bool is_mapped;
	phys_t frame;
	uint64_t bytes;
	bool is_read_only;
};

bool page_table_init(struct page_table *table, const struct pte_format *format,
		     enum heap_priority priority);

/* Frees the tables that are left, but not what they map. No CPU may use the table again. */
void page_table_destroy(struct page_table *table);

struct extent page_table_lookup(const struct page_table *table, uint64_t address);

/*
 * Makes the tables above a page of 4 KiB, 2 MiB or 1 GiB, and returns its entry; NULL if the heap
 * is dry. No larger page may cover the address. The entries of one table are an array.
 */
uint64_t *page_table_reserve(struct page_table *table, uint64_t address, uint64_t bytes);
void page_table_commit(const struct page_table *table, uint64_t *entry, struct extent page,
		       enum memory_type type);

/* Unmaps a large page, or the small ones in part of one. The caller starts a new TLB epoch. */
void page_table_unmap(struct page_table *table, uint64_t address, uint64_t bytes);

/*
 * Exchanges the entry for a large page with *other, in one store. 0 there stands for a new, empty
 * table; false if the heap has none.
 */
bool page_table_exchange(struct page_table *table, uint64_t address, uint64_t *other);

/* Frees the lowest table around an address, if there is one. As for page_table_destroy. */
void page_table_prune(struct page_table *table, uint64_t address);

/* How many 4 KiB pages are mapped in the large page around an address. */
unsigned page_table_population(const struct page_table *table, uint64_t address);

#endif
