#include "dom0/memory.h"

#include "base/lock.h"
#include "base/log.h"
#include "memory/pool.h"
#include "vcpu/virt.h"

/* Fixed at boot. */
static const struct ranges *dom0_ram, *hidden_ranges;

/* Its tables are never freed, so a stale walk can only find an old grant, never another table. */
static struct lock table_lock;
static struct page_table table;

/* Maps the largest page that is all of one type and holds nothing hidden. Returns 0 or its size. */
static uint64_t fill_locked(phys_t address, uint64_t largest_bytes)
{
	struct extent gap = page_table_lookup(&table, address);

	if (gap.is_mapped)
		return gap.bytes;
	for (uint64_t bytes = min_u64(gap.bytes, largest_bytes); bytes >= PAGE_BYTES;
	     bytes /= PAGES_PER_LARGE_PAGE) {
		phys_t start = align_down(address, bytes);
		enum memory_type type = mtrr_type(start, bytes);

		if (type == MEMORY_MIXED ||
		    ranges_overlap(hidden_ranges, (struct range){start, start + bytes}))
			continue;

		uint64_t *entry = page_table_reserve(&table, start, bytes);

		if (!entry)
			return 0;
		page_table_commit(&table, entry, (struct extent){true, start, bytes, false}, type);
		return bytes;
	}
	return 0;
}

const struct page_table *dom0_memory_init(const struct ranges *ram, const struct ranges *hidden)
{
	dom0_ram = ram;
	hidden_ranges = hidden;
	if (!page_table_init(&table, virt->nested_format, HEAP_FOR_DOM0))
		panic("no memory for dom0's page table");
	for (size_t i = 0; i < ram->count; i++) {
		for (phys_t at = ram->at[i].start; at < ram->at[i].end;) {
			/* No larger than a block, so that lending one splits nothing. */
			uint64_t bytes = fill_locked(at, LARGE_PAGE_BYTES);

			if (!bytes)
				panic("cannot map dom0's RAM at %lx", at);
			at = align_down(at, bytes) + bytes;
		}
	}
	return &table;
}

bool dom0_memory_is_ram(phys_t start, uint64_t bytes)
{
	return ranges_contain(dom0_ram, start, bytes) && !pool_is_lent(start) &&
	       !pool_is_lent(start + bytes - 1);
}

bool dom0_memory_fill(phys_t address)
{
	if (address >= PAGE_TABLE_ADDRESS_LIMIT)
		return false;
	lock_take(&table_lock);
	bool is_mapped = pool_is_lent(address)
				 ? page_table_lookup(&table, address).is_mapped
				 : fill_locked(address, virt_limits.largest_page_bytes);

	lock_release(&table_lock);
	return is_mapped;
}

static enum alcove_status lend_locked(const struct alcove_pool_block *block, uint64_t *other_entry)
{
	/* Zones decide how many of these tables there are, so they must not take dom0's reserve. */
	struct page_table for_zones = {table.format, HEAP_FOR_ZONE, table.root};

	/* It is in small pages if it is lent already, or if the MTRRs give it several types. */
	if (page_table_lookup(&table, block->address).bytes != LARGE_PAGE_BYTES)
		return ALCOVE_ERR_STATE;
	if (!pool_can_grow())
		return ALCOVE_ERR_LIMIT;
	if (!page_table_exchange(&for_zones, block->address, other_entry))
		return ALCOVE_ERR_NO_MEMORY;
	pool_add_block(block->address, block->node);
	return ALCOVE_OK;
}

enum alcove_status dom0_memory_lend(const struct alcove_pool_block *block)
{
	uint64_t *other_entry = pool_other_entry(block->address);

	if (!other_entry || block->node >= ALCOVE_MAX_NODES || block->reserved)
		return ALCOVE_ERR_INVALID;
	lock_take(&table_lock);
	enum alcove_status status = lend_locked(block, other_entry);

	lock_release(&table_lock);
	return status;
}

enum alcove_status dom0_memory_take_back(struct alcove_pool_block *block)
{
	if (block->node >= ALCOVE_MAX_NODES || block->reserved)
		return ALCOVE_ERR_INVALID;
	lock_take(&table_lock);
	block->address = pool_remove_block(block->node);
	if (block->address)
		page_table_exchange(&table, block->address, pool_other_entry(block->address));
	lock_release(&table_lock);
	return block->address ? ALCOVE_OK : ALCOVE_ERR_NOT_FOUND;
}

/* Always in small pages, so that a block can be granted whole now and in part later. */
void dom0_memory_grant(phys_t frame, uint64_t bytes)
{
	lock_take(&table_lock);
	uint64_t *entries = page_table_reserve(&table, frame, PAGE_BYTES);

	for (uint64_t i = 0; i < bytes / PAGE_BYTES; i++) {
		struct extent page = {true, frame + i * PAGE_BYTES, PAGE_BYTES, false};

		page_table_commit(&table, &entries[i], page, MEMORY_ZONE_RAM);
	}
	lock_release(&table_lock);
}

void dom0_memory_revoke(phys_t frame, uint64_t bytes)
{
	lock_take(&table_lock);
	page_table_unmap(&table, frame, bytes);
	lock_release(&table_lock);
}
