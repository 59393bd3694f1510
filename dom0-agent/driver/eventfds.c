// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Doorbells and interrupts between a zone and a device's server, with no trip through the VMM. */
#include "driver.h"

#include <linux/eventfd.h>
#include <linux/file.h>

#define MAX_INSTRUCTION_BYTES 15

int alcove_doorbell_add(struct alcove_zone *zone, const struct alcove_doorbell *wanted)
{
	if (wanted->gpr >= ALCOVE_GPR_COUNT || !wanted->length ||
	    wanted->length > MAX_INSTRUCTION_BYTES ||
	    memchr_inv(wanted->reserved, 0, sizeof(wanted->reserved)))
		return -EINVAL;
	guard(mutex)(&zone->eventfds_lock);
	if (zone->doorbell_count == ALCOVE_MAX_DOORBELLS)
		return -ENOSPC;

	struct eventfd_ctx *eventfd = eventfd_ctx_fdget(wanted->fd);

	if (IS_ERR(eventfd))
		return PTR_ERR(eventfd);
	zone->doorbells[zone->doorbell_count] = (struct doorbell){*wanted, eventfd};
	smp_store_release(&zone->doorbell_count, zone->doorbell_count + 1);
	return 0;
}

bool alcove_doorbell_ring(struct alcove_zone *zone, struct alcove_vcpu_run *run)
{
	const struct alcove_exit *exit = &run->exit;

	for (u32 i = smp_load_acquire(&zone->doorbell_count); exit->is_write && i-- > 0;) {
		const struct alcove_doorbell *store = &zone->doorbells[i].store;

		if (exit->address != store->address || exit->rip != store->rip ||
		    (u32)exit->gpr[store->gpr % ALCOVE_GPR_COUNT] != store->value)
			continue;
		eventfd_signal(zone->doorbells[i].eventfd);
		run->finish = (struct alcove_finish){ALCOVE_FINISH_SKIP, store->length};
		return true;
	}
	return false;
}

/* Nobody reads the counter, which would take centuries to fill. */
static int line_signalled(wait_queue_entry_t *waiter, unsigned int mode, int sync, void *key)
{
	struct interrupt_line *line = container_of(waiter, struct interrupt_line, waiter);
	u32 route = READ_ONCE(line->route);

	if ((key_to_poll(key) & EPOLLIN) && route % VECTOR_COUNT)
		alcove_vcpu_interrupt(&line->zone->vcpus[route / VECTOR_COUNT],
				      route % VECTOR_COUNT);
	return 0;
}

static void join_queue(struct file *file, wait_queue_head_t *queue, poll_table *table)
{
	struct interrupt_line *line = container_of(table, struct interrupt_line, table);

	line->queue = queue;
	add_wait_queue(queue, &line->waiter);
}

int alcove_line_route(struct alcove_zone *zone, const struct alcove_line *wanted)
{
	if (wanted->reserved || wanted->vector >= VECTOR_COUNT ||
	    (wanted->vector && wanted->vector < FIRST_VECTOR))
		return -EINVAL;
	if (wanted->vcpu >= zone->vcpu_count)
		return -ENOENT;

	struct file *file __free(fput) = eventfd_fget(wanted->fd);

	if (IS_ERR(file))
		return PTR_ERR(no_free_ptr(file));
	guard(mutex)(&zone->eventfds_lock);
	for (struct interrupt_line *line = zone->lines; line < zone->lines + ALCOVE_MAX_LINES;
	     line++) {
		if (line->file && line->file != file)
			continue;
		WRITE_ONCE(line->route, wanted->vcpu * VECTOR_COUNT + wanted->vector);
		if (!line->file) {
			line->zone = zone;
			line->file = get_file(file);
			init_waitqueue_func_entry(&line->waiter, line_signalled);
			init_poll_funcptr(&line->table, join_queue);
			vfs_poll(file, &line->table);
		}
		return 0;
	}
	return -ENOSPC;
}

void alcove_eventfds_release(struct alcove_zone *zone)
{
	for (u32 i = 0; i < zone->doorbell_count; i++)
		eventfd_ctx_put(zone->doorbells[i].eventfd);
	for (u32 i = 0; i < ALCOVE_MAX_LINES && zone->lines[i].file; i++) {
		remove_wait_queue(zone->lines[i].queue, &zone->lines[i].waiter);
		fput(zone->lines[i].file);
	}
}
