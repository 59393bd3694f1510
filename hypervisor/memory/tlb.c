#include "memory/tlb.h"

#include "base/lock.h"
#include "machine/machine.h"
#include "vcpu/virt.h"

/* Every entry reads it, so it has a cache line that is written only for a flush. */
static struct {
	_Alignas(CACHE_LINE_BYTES) uint64_t number;
} current_epoch = {1};

void tlb_new_epoch(void)
{
	shared_add(&current_epoch.number, 1);
}

uint64_t tlb_next_epoch(void)
{
	/* Or the unmapping could wait in the store buffer while a CPU flushes, and walks again. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return shared_load(&current_epoch.number) + 1;
}

bool tlb_all_flushed(uint64_t epoch)
{
	if (epoch > shared_load(&current_epoch.number))
		tlb_new_epoch();
	for (unsigned i = 0; i < cpu_count; i++) {
		uint64_t flushed = shared_load(&cpus[i].flushed_epoch);

		/* A CPU that has run no guest holds nothing, and will see the tables as they are.
		 */
		if (flushed && flushed < epoch)
			return false;
	}
	return true;
}

static void flush(struct cpu *cpu)
{
	virt->flush_tlb();
	cpu->tag_generation++;
	cpu->tags_used = 0;
}

void tlb_prepare_entry(struct tlb_tag *tag)
{
	struct cpu *cpu = this_cpu();
	uint64_t epoch = shared_load(&current_epoch.number);

	if (cpu->flushed_epoch != epoch) {
		flush(cpu);
		shared_store(&cpu->flushed_epoch, epoch);
	}
	/* A vCPU that comes back to a CPU needs a new tag too: it invalidated pages elsewhere. */
	if (tag->cpu == cpu && tag->generation == cpu->tag_generation)
		return;
	if (cpu->tags_used == virt_limits.last_tag)
		flush(cpu);
	*tag = (struct tlb_tag){++cpu->tags_used, cpu, cpu->tag_generation};
}
