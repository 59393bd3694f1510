/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the files of the dom0 driver share. */
#ifndef ALCOVE_DRIVER_INTERNAL_H
#define ALCOVE_DRIVER_INTERNAL_H

#include <alcove/driver.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/rwsem.h>
#include <linux/wait.h>

#define VCPU_NOT_RUNNING (-1)
#define FIRST_VECTOR 32
#define VECTOR_COUNT 256

struct alcove_vcpu {
	struct alcove_zone *zone;
	struct mutex run_lock; /* held by the thread that runs it */
	struct hrtimer timer;
	u64 timer_tsc;	     /* run_lock: what the timer was last set for */
	bool was_halt_short; /* run_lock */
	wait_queue_head_t sleeper;
	DECLARE_BITMAP(interrupts, VECTOR_COUNT); /* atomic: raised, and not yet handed over */
	/* Any thread sets the flags. */
	bool is_kicked;
	bool is_recalled;
	int cpu; /* where it is in the hypervisor, or VCPU_NOT_RUNNING */
};

struct doorbell {
	struct alcove_doorbell store;
	struct eventfd_ctx *eventfd;
};

struct interrupt_line {
	struct file *file; /* NULL if unused */
	struct alcove_zone *zone;
	u32 route; /* the vCPU and the vector, in one word so that they change together */
	poll_table table;
	wait_queue_head_t *queue;
	wait_queue_entry_t waiter;
};

struct alcove_zone {
	u64 handle;
	struct list_head link; /* among all zones */
	struct file *template; /* held by a copy */
	bool is_clone;
	bool is_dozing; /* atomic */
	/* Held for reading from a grant until it is mapped, and for writing while any is revoked.
	 */
	struct rw_semaphore grants;
	struct mutex eventfds_lock; /* for adding them; they stay until the zone goes */
	struct doorbell doorbells[ALCOVE_MAX_DOORBELLS];
	u32 doorbell_count;
	struct interrupt_line lines[ALCOVE_MAX_LINES];
	u32 vcpu_count;
	struct alcove_vcpu vcpus[] __counted_by(vcpu_count);
};

/* Room for any request. Aligned to its size, so that even on a stack it lies in one page. */
union alcove_request {
	u64 zone;
	struct alcove_host_info host_info;
	struct alcove_host_log host_log;
	struct alcove_cpu_describe cpu_describe;
	struct alcove_pool_block pool_block;
	struct alcove_pool_offer pool_offer;
	struct alcove_pool_poison pool_poison;
	struct alcove_zone_create zone_create;
	struct alcove_zone_info zone_info;
	struct alcove_zone_grant zone_grant;
	struct alcove_vcpu_start vcpu_start;
	struct alcove_vcpu_run vcpu_run;
	struct alcove_vcpu_interrupt vcpu_interrupt;
	struct alcove_host_counters host_counters;
	struct alcove_zone_copy zone_copy;
	struct alcove_zone_discard zone_discard;
	struct alcove_zone_read zone_read;
	struct alcove_vcpu_transfer vcpu_transfer;
	struct alcove_memory_range range;
	struct alcove_doorbell doorbell;
	struct alcove_line line;
} __aligned(256);

/* hypercall.c */
enum alcove_status alcove_hypercall(enum alcove_call call, union alcove_request *request,
				    size_t size);
/* VCPU_RUN, with interrupts off. */
enum alcove_status alcove_hypercall_run(union alcove_request *request);
/* For the calls that work on a zone in steps: repeats one until it is done. */
enum alcove_status alcove_hypercall_steps(enum alcove_call call, u64 zone);
int alcove_errno(enum alcove_status status);

/* Copy an ioctl's argument in and out, as its number says. */
int alcove_request_in(unsigned int command, unsigned long argument, union alcove_request *request);
int alcove_request_out(unsigned int command, unsigned long argument,
		       const union alcove_request *request);

/* charge.c */
int alcove_charges_register(void);
void alcove_charges_unregister(void);
/* A file's private data is its charge, or NULL. */
int alcove_charge_set(struct file *file, u64 bytes);
int alcove_charge_release(struct inode *inode, struct file *file);
void alcove_charge_note_oom_kill(void);

/* dma.c */
/* Linux lets an ISA bridge reach all that lies below, so none of it may become a zone's. */
#define ALCOVE_ISA_DMA_END (16ULL << 20)
int alcove_dma_watch(void);
void alcove_dma_unwatch(void);
/* Whether, at this moment, each device reaches only what Linux has mapped for it. */
bool alcove_dma_is_confined(void);

/* lending.c */
void alcove_lending_begin(void);
void alcove_lending_end(void); /* takes back every free block */
int alcove_node_here(void);
/* Tells the hypervisor how much more it could have. Returns the node's blocks at hand. */
int alcove_lending_offer(int node);
/* Lends some of what the node lacks. False if nothing has changed. */
bool alcove_lending_top_up(int node);
/* Takes back up to so many of a node's free blocks, and returns their number. */
int alcove_lending_take_back(int node, int blocks);

/* pool.c */
int alcove_pool_register(void);
void alcove_pool_unregister(void);
/* Makes every CPU drop the translations that the hypervisor has taken away. */
void alcove_pool_sync_cpus(void);
/* Has the frames of destroyed zones cleared in the background. */
void alcove_pool_reclaim_later(void);
/* Clears about so much on the caller's own CPU time, and leaves the rest to the background. */
void alcove_pool_reclaim_now(u64 bytes);
/* Each keeps this CPU's node supplied ahead of need. */
void alcove_pool_top_up_later(void);
void alcove_pool_top_up_now(void);
/* After an allocation failed: has some frames cleared or lent. False if there are none. */
bool alcove_pool_wait(unsigned long generation);
/* To be read before the allocation is tried. */
unsigned long alcove_pool_generation(void);
void alcove_pool_note_change(void);

/* lifetime.c: the first two return the new zone's descriptor. */
long alcove_zone_create(union alcove_request *request, unsigned long argument);
long alcove_zone_copy(union alcove_request *request, unsigned long argument);
int alcove_zone_prefill(u64 handle);
int alcove_zone_shed(u64 handle);
int alcove_zone_freeze(unsigned long descriptor);
int alcove_zone_release(struct inode *inode, struct file *file);
/* Wakes the zone's vCPUs, if it is still there. */
void alcove_zone_kick(u64 handle);

/* machine_check.c */
void alcove_machine_checks_register(void);
void alcove_machine_checks_unregister(void);
/* For ALCOVE_EXIT_MACHINE_CHECK, with interrupts still off. */
void alcove_machine_check_serve(void);

/* zone.c */
extern const struct file_operations alcove_zone_operations;

/* memory.c */
int alcove_zone_mmap(struct file *file, struct vm_area_struct *vma);
int alcove_zone_populate(const struct alcove_zone *zone, struct alcove_memory_range range);
int alcove_zone_discard(struct file *file, struct alcove_memory_range range);

/* saving.c */
int alcove_zone_read(struct alcove_zone_read *wanted);
int alcove_vcpu_save(struct alcove_zone *zone, union alcove_request *request);
int alcove_vcpu_load(union alcove_request *request);

/* eventfds.c */
int alcove_doorbell_add(struct alcove_zone *zone, const struct alcove_doorbell *wanted);
/* True if that MMIO exit was a doorbell, which is then answered. */
bool alcove_doorbell_ring(struct alcove_zone *zone, struct alcove_vcpu_run *run);
int alcove_line_route(struct alcove_zone *zone, const struct alcove_line *wanted);
void alcove_eventfds_release(struct alcove_zone *zone);

/* vcpu.c */
void alcove_vcpu_init(struct alcove_vcpu *vcpu, struct alcove_zone *zone);
void alcove_vcpu_set_dozing(struct alcove_zone *zone, bool is_dozing);
/* Measured on this CPU. */
u64 alcove_vcpu_poll_ticks(void);
void alcove_vcpu_kick(struct alcove_vcpu *vcpu);
int alcove_vcpu_interrupt(struct alcove_vcpu *vcpu, u32 vector);
/* Hands over the interrupts that would otherwise wait for the next run. */
void alcove_vcpu_flush_interrupts(struct alcove_zone *zone);
int alcove_vcpu_run(struct alcove_zone *zone, struct alcove_vcpu *vcpu,
		    union alcove_request *request);

#endif
