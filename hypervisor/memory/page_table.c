#include "memory/page_table.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/x86.h"

#define ENTRIES 512
#define ROOT_ENTRY_BYTES BIT(39)

static bool is_table(uint64_t entry)
{
	return (entry & (PTE_PRESENT | PTE_LARGE)) == PTE_PRESENT;
}

static uint64_t *table_below(uint64_t entry)
{
	return heap_pointer(entry & PTE_ADDRESS);
}

/* Other CPUs walk the table meanwhile, so an entry changes in one store, after what it names. */
static void set_entry(uint64_t *entry, uint64_t value)
{
	__atomic_store_n(entry, value, __ATOMIC_RELEASE);
}

/* Goes down as far as there are tables, but not below entries of smallest bytes. */
static uint64_t *walk(const struct page_table *table, uint64_t address, uint64_t smallest,
		      uint64_t *bytes)
{
	uint64_t *entries = table->root;

	INVARIANT(address < PAGE_TABLE_ADDRESS_LIMIT);
	for (*bytes = ROOT_ENTRY_BYTES;; *bytes /= ENTRIES) {
		uint64_t *entry = &entries[(address >> __builtin_ctzll(*bytes)) % ENTRIES];

		if (*bytes == smallest || !is_table(*entry))
			return entry;
		entries = table_below(*entry);
	}
}

bool page_table_init(struct page_table *table, const struct pte_format *format,
		     enum heap_priority priority)
{
	*table = (struct page_table){format, priority, heap_alloc_page(priority)};
	return table->root;
}

/* NOLINTNEXTLINE(misc-no-recursion): four levels deep at most */
static void free_tables(uint64_t *entries, uint64_t entry_bytes)
{
	for (unsigned i = 0; entry_bytes > PAGE_BYTES && i < ENTRIES; i++) {
		if (is_table(entries[i]))
			free_tables(table_below(entries[i]), entry_bytes / ENTRIES);
	}
	heap_free_page(entries);
}

void page_table_destroy(struct page_table *table)
{
	if (table->root)
		free_tables(table->root, ROOT_ENTRY_BYTES);
	table->root = NULL;
}

struct extent page_table_lookup(const struct page_table *table, uint64_t address)
{
	uint64_t bytes;
	uint64_t entry = *walk(table, address, PAGE_BYTES, &bytes);

	return (struct extent){entry & PTE_PRESENT, entry & PTE_ADDRESS, bytes,
			       !(entry & PTE_WRITABLE)};
}

uint64_t *page_table_reserve(struct page_table *table, uint64_t address, uint64_t bytes)
{
	for (;;) {
		uint64_t reached;
		uint64_t *entry = walk(table, address, bytes, &reached);

		if (reached == bytes)
			return entry;
		INVARIANT(!*entry);

		void *below = heap_alloc_page(table->priority);

		if (!below)
			return NULL;
		set_entry(entry, heap_address(below) | table->format->table_bits);
	}
}

void page_table_commit(const struct page_table *table, uint64_t *entry, struct extent page,
		       enum memory_type type)
{
	uint64_t size_bit = page.bytes > PAGE_BYTES ? PTE_LARGE : 0;
	uint64_t withheld = page.is_read_only ? PTE_WRITABLE : 0;

	set_entry(entry, (page.frame | size_bit | table->format->leaf_bits(type)) & ~withheld);
}

void page_table_unmap(struct page_table *table, uint64_t address, uint64_t bytes)
{
	uint64_t reached;
	uint64_t *entry = walk(table, address, PAGE_BYTES, &reached);

	INVARIANT(!*entry || reached <= bytes);
	for (uint64_t i = 0; i < bytes / reached; i++)
		set_entry(&entry[i], 0);
}

bool page_table_exchange(struct page_table *table, uint64_t address, uint64_t *other)
{
	uint64_t reached;
	uint64_t *entry = walk(table, address, LARGE_PAGE_BYTES, &reached), old = *entry;
	void *empty = *other ? NULL : heap_alloc_page(table->priority);

	INVARIANT(reached == LARGE_PAGE_BYTES);
	if (!*other && !empty)
		return false;
	set_entry(entry, *other ?: heap_address(empty) | table->format->table_bits);
	*other = old;
	return true;
}

void page_table_prune(struct page_table *table, uint64_t address)
{
	uint64_t reached;
	uint64_t *entry = walk(table, address, LARGE_PAGE_BYTES, &reached);

	if (is_table(*entry)) {
		heap_free_page(table_below(*entry));
		set_entry(entry, 0);
	}
}

unsigned page_table_population(const struct page_table *table, uint64_t address)
{
	uint64_t reached;
	uint64_t entry = *walk(table, address, LARGE_PAGE_BYTES, &reached);
	unsigned count = 0;

	if (!is_table(entry))
		return entry ? ENTRIES : 0;

	const uint64_t *entries = table_below(entry);

	for (unsigned i = 0; i < ENTRIES; i++)
		count += entries[i] & PTE_PRESENT;
	return count;
}
