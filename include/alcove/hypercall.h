/* SPDX-License-Identifier: MIT */
/*
 * The hypercall ABI between dom0 and the hypervisor; docs/hypercalls.md lists each call's errors.
 *
 * Ring 0 of dom0 executes VMMCALL (AMD) or VMCALL (Intel) with the call's number in RAX, the
 * physical address of its request in RDI and the request's size in RSI. RAX returns an
 * enum alcove_status. Reserved fields must be zero, and "out" fields are valid on ALCOVE_OK only.
 */
#ifndef ALCOVE_HYPERCALL_H
#define ALCOVE_HYPERCALL_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdint.h>
#endif

#define ALCOVE_ABI_VERSION 2

/* This CPUID leaf has the signature in EBX, ECX and EDX; the next has the ABI version in EAX. */
#define ALCOVE_CPUID_LEAF 0x40000100
#define ALCOVE_CPUID_SIGNATURE "AlcoveAlcove"

#define ALCOVE_MAX_CPUS 1024 /* the host's threads, parked ones included */
#define ALCOVE_MAX_ZONES 4096
#define ALCOVE_MAX_VCPUS 64
#define ALCOVE_MAX_NODES 64
#define ALCOVE_MAX_PORT_RANGES 4
#define ALCOVE_LABEL_BYTES 64
#define ALCOVE_LOG_CHUNK_BYTES 240
#define ALCOVE_PAGE_BYTES 0x1000ULL
#define ALCOVE_LARGE_PAGE_BYTES 0x200000ULL

/* A zone's RAM starts at 0 and skips this window, in which every access goes to its VMM. */
#define ALCOVE_DEVICE_WINDOW_START 0xc0000000ULL
#define ALCOVE_DEVICE_WINDOW_END 0x100000000ULL

/*
 * The last of the pool is a reserve, from which a zone gets only a little before it must wait
 * (ALCOVE_EXIT_OVERDRAWN). So one that grows cannot take the few pages that the others need.
 */
#define ALCOVE_RESERVE_BYTES(pool_bytes)                                                           \
	((pool_bytes) < 32ULL << 30 ? (pool_bytes) / 32 : 1ULL << 30)

/* dom0 lends the pool its RAM in blocks of a large page, and keeps so many ahead of need. */
#define ALCOVE_BLOCKS_AHEAD 16

/* Far from KVM's numbers, which Linux also tries. */
enum alcove_call {
	ALCOVE_CALL_HOST_INFO = 0x41c00000,
	ALCOVE_CALL_HOST_LOG = 0x41c00001,
	ALCOVE_CALL_CPU_SYNC = 0x41c00002,
	ALCOVE_CALL_POOL_LEND = 0x41c00003,
	ALCOVE_CALL_POOL_RECLAIM = 0x41c00004,
	ALCOVE_CALL_ZONE_CREATE = 0x41c00005,
	ALCOVE_CALL_ZONE_DESTROY = 0x41c00006,
	ALCOVE_CALL_ZONE_INFO = 0x41c00007,
	ALCOVE_CALL_ZONE_NEXT = 0x41c00008,
	ALCOVE_CALL_ZONE_GRANT = 0x41c00009,
	ALCOVE_CALL_VCPU_START = 0x41c0000a,
	ALCOVE_CALL_VCPU_RUN = 0x41c0000b,
	ALCOVE_CALL_VCPU_INTERRUPT = 0x41c0000c,
	ALCOVE_CALL_HOST_COUNTERS = 0x41c0000d,
	ALCOVE_CALL_ZONE_DISCARD = 0x41c0000e,
	ALCOVE_CALL_ZONE_FREEZE = 0x41c0000f,
	ALCOVE_CALL_ZONE_COPY = 0x41c00010,
	ALCOVE_CALL_ZONE_PREFILL = 0x41c00011,
	ALCOVE_CALL_ZONE_READ = 0x41c00012,
	ALCOVE_CALL_VCPU_SAVE = 0x41c00013,
	ALCOVE_CALL_VCPU_LOAD = 0x41c00014,
	ALCOVE_CALL_POOL_RETURN = 0x41c00015,
	ALCOVE_CALL_POOL_OFFER = 0x41c00016,
	ALCOVE_CALL_POOL_POISON = 0x41c00017,
	ALCOVE_CALL_CPU_DESCRIBE = 0x41c00018,
	ALCOVE_CALL_ZONE_SHED = 0x41c00019,
};

enum alcove_status {
	ALCOVE_OK = 0,
	ALCOVE_ERR_DENIED = -1,	    /* the caller is not ring 0 of dom0 */
	ALCOVE_ERR_ADDRESS = -2,    /* the request is not in dom0's RAM */
	ALCOVE_ERR_SIZE = -3,	    /* RSI is not the size of this call's request */
	ALCOVE_ERR_INVALID = -4,    /* a field is out of range, or a reserved one is set */
	ALCOVE_ERR_NOT_FOUND = -5,  /* no such zone, vCPU or block */
	ALCOVE_ERR_NO_MEMORY = -6,  /* the pool, or the hypervisor's own heap, is dry */
	ALCOVE_ERR_LIMIT = -7,	    /* every zone slot is taken, or the pool is whole */
	ALCOVE_ERR_BUSY = -8,	    /* another CPU is using the object */
	ALCOVE_ERR_AGAIN = -9,	    /* one bounded step is done: repeat the call */
	ALCOVE_ERR_STATE = -10,	    /* the object's state does not allow the call */
	ALCOVE_ERR_UNSYNCED = -11,  /* some CPU must first make ALCOVE_CALL_CPU_SYNC */
	ALCOVE_ERR_OTHER_CPU = -12, /* a vCPU record needs what this CPU lacks */
	ALCOVE_ERR_NO_CALL = -1000, /* no such call; the value that Linux expects of KVM */
};

enum alcove_backend {
	ALCOVE_BACKEND_SVM = 1,
	ALCOVE_BACKEND_VMX = 2,
};

/* What the hypervisor does about the CPU's hidden state; docs/security.md says when. */
#define ALCOVE_DEFENCE_PREDICTORS 0x1
#define ALCOVE_DEFENCE_PREDICTORS_AT_EXIT 0x2
#define ALCOVE_DEFENCE_RETURN_STACK 0x4
#define ALCOVE_DEFENCE_BUFFERS 0x8
#define ALCOVE_DEFENCE_L1_CACHE 0x10
#define ALCOVE_DEFENCE_SMALL_PAGES 0x20

/* All out. */
struct alcove_host_info {
	uint32_t abi_version;
	uint32_t backend; /* enum alcove_backend */
	uint32_t cpus;	  /* those given to dom0 */
	uint32_t iommu;	  /* the driver's: 1 if every device is confined to its buffers */
	uint32_t zones;	  /* not counting templates */
	uint32_t templates;
	uint64_t pool_bytes; /* the most that dom0 may lend */
	/* Includes what dom0 has offered, and frames that wait to be cleared or reused. */
	uint64_t pool_free_bytes;
	uint32_t defences;	   /* ALCOVE_DEFENCE_* in use */
	uint32_t missing_defences; /* those that this CPU needs, and has no instruction for */
	uint32_t microcode;	   /* its revision; 0 if the CPU does not say */
	uint32_t reserved;
	uint64_t pool_lent_bytes;
};

enum alcove_counter {
	ALCOVE_COUNT_HYPERCALLS,
	/* Exits of zones. */
	ALCOVE_COUNT_EXITS_HOST, /* for dom0's interrupts */
	ALCOVE_COUNT_EXITS_MEMORY,
	ALCOVE_COUNT_EXITS_MMIO,
	ALCOVE_COUNT_EXITS_PORT,
	ALCOVE_COUNT_EXITS_HALT,
	ALCOVE_COUNT_EXITS_MSR,
	ALCOVE_COUNT_EXITS_OTHER,
	/* Memory given to zones. */
	ALCOVE_COUNT_BYTES_FRESH,
	ALCOVE_COUNT_BYTES_COPIED, /* from a template */
	ALCOVE_COUNT_BYTES_REUSED, /* copied for an earlier zone, which never wrote to them */
	ALCOVE_COUNTER_SLOTS = 32,
};

/* All out: totals since boot. */
struct alcove_host_counters {
	uint64_t count[ALCOVE_COUNTER_SLOTS];
};

struct alcove_host_log {
	uint64_t position; /* in: the first byte wanted; out: the byte after the last one given */
	uint32_t length;   /* out: 0 at the end of the log */
	uint32_t reserved;
	char text[ALCOVE_LOG_CHUNK_BYTES]; /* out */
};

/* About the CPU that makes the call. All in. */
struct alcove_cpu_describe {
	uint32_t node; /* whose blocks it prefers: below ALCOVE_MAX_NODES, and 0 at first */
	/* An interrupt that does no harm in dom0, with which to end a vCPU's run there; or 0. */
	uint32_t kick_vector;
	uint64_t direct_map; /* where dom0's kernel sees physical address 0 */
	uint64_t poll_ticks; /* of the TSC: see ALCOVE_RUN_POLL */
};

/* For POOL_LEND, which takes a block that dom0 has cleared, and POOL_RETURN, which gives one. */
struct alcove_pool_block {
	uint32_t node; /* in */
	uint32_t reserved;
	uint64_t address; /* in for POOL_LEND; out for POOL_RETURN */
};

struct alcove_pool_offer {
	uint32_t node; /* in */
	/* out: its free blocks beyond the pool's reserve; negative while the reserve is not lent */
	int32_t blocks_at_hand;
	uint64_t bytes; /* in: how much more dom0 could lend; out: how much more the pool takes */
};

/* Takes a page of RAM out of use for good, because of a hardware error. */
struct alcove_pool_poison {
	uint64_t address; /* in */
	uint64_t zone;	  /* out: the zone or template that this has stopped, or 0 */
};

struct alcove_port_range {
	uint16_t first;
	uint16_t count; /* 0: unused */
};

struct alcove_zone_create {
	uint64_t zone;	       /* out: a handle, never 0 and never reused */
	uint64_t memory_bytes; /* in: whole pages, at most the pool's size */
	uint32_t vcpus;	       /* in: 1 to ALCOVE_MAX_VCPUS; vCPU n has APIC ID n */
	uint32_t tsc_khz;      /* in: the host's TSC rate */
	/* in: the ports that go to the VMM. Others read as all ones and ignore writes. */
	struct alcove_port_range ports[ALCOVE_MAX_PORT_RANGES];
	uint8_t label[ALCOVE_LABEL_BYTES]; /* in: opaque; names the zone in listings */
	uint64_t reserved[3];
};

/* For ZONE_DESTROY, ZONE_FREEZE, ZONE_PREFILL and ZONE_SHED. */
struct alcove_zone_handle {
	uint64_t zone; /* in */
};

/*
 * The pages that this copy touches become the template's working set when the copy is destroyed.
 * Only one copy may teach, and it must hold no secret: all later copies see the result.
 */
#define ALCOVE_COPY_TEACH 0x1
/*
 * Makes a clone: the source is no template, but a zone that dom0 keeps still until ZONE_PREFILL has
 * copied its pages. The clone then depends only on the template that has the source's working set.
 */
#define ALCOVE_COPY_CLONE 0x2

/* Makes a zone that goes on from where a template was frozen, TSC included. */
struct alcove_zone_copy {
	uint64_t zone;			   /* out */
	uint64_t source;		   /* in: the template */
	uint32_t flags;			   /* in: ALCOVE_COPY_* */
	uint32_t vcpus;			   /* out */
	uint8_t label[ALCOVE_LABEL_BYTES]; /* in */
	uint64_t reserved;
};

/* Gives back the pages that lie wholly in a range. Each call does a part, and moves the range on.
 */
struct alcove_zone_discard {
	uint64_t zone;	  /* in */
	uint64_t address; /* in and out: guest-physical, in whole pages like bytes */
	uint64_t bytes;	  /* in and out: 0 when all is done */
};

/* Copies the next pages that a zone has, or would get from a template, and fills none. */
struct alcove_zone_read {
	uint64_t zone;	  /* in */
	uint64_t address; /* in: where to look from; out: where the pages are, or how far it looked
			   */
	uint64_t buffer;  /* in: in dom0's RAM */
	uint64_t bytes;	  /* in: its size, in whole pages up to a large one; out: may be 0 */
};

/* For VCPU_SAVE and VCPU_LOAD. All in. */
struct alcove_vcpu_transfer {
	uint64_t zone;
	uint32_t vcpu;
	uint32_t reserved;
	uint64_t record; /* in dom0's RAM: a struct alcove_vcpu_record (<alcove/vcpu_record.h>) */
};

/* Why a zone can never run again. */
enum alcove_stop_reason {
	ALCOVE_STOP_NONE = 0,
	ALCOVE_STOP_TRIPLE_FAULT = 1,
	ALCOVE_STOP_BAD_ADDRESS = 2, /* it touched memory that it does not have */
	ALCOVE_STOP_BAD_STATE = 3,   /* the CPU refused its state, or left it for no known cause */
	ALCOVE_STOP_DESTROYED = 4,
	ALCOVE_STOP_FROZEN = 5,	      /* it is a template, which ZONE_NEXT passes over */
	ALCOVE_STOP_MEMORY_ERROR = 6, /* a page that it has or needs is poisoned */
};

#define ALCOVE_SHORT_OVERDRAWN 0x1  /* see ALCOVE_EXIT_OVERDRAWN */
#define ALCOVE_SHORT_NEARLY_DRY 0x2 /* the pool has less than an eighth of its reserve */

struct alcove_zone_info {
	uint64_t zone;		 /* in; ZONE_NEXT takes 0 or the last handle, and gives the next */
	uint64_t memory_bytes;	 /* out */
	uint64_t resident_bytes; /* out */
	uint32_t vcpus;		 /* out */
	uint32_t stop_reason;	 /* out: enum alcove_stop_reason */
	uint64_t exits;		 /* out: from the zone to the hypervisor */
	uint64_t faults;	 /* out: pages, of either size, filled on first touch */
	uint8_t label[ALCOVE_LABEL_BYTES]; /* out */
	uint64_t shortages;		   /* out: ALCOVE_SHORT_* */
	uint64_t reserved[1];
};

#define ALCOVE_GRANT_LARGE 0x1 /* the caller will use the whole large page around the address */

struct alcove_zone_grant {
	uint64_t zone;	  /* in */
	uint64_t address; /* in: guest-physical; out: rounded down to the granted extent */
	uint32_t flags;	  /* in: ALCOVE_GRANT_* */
	uint32_t reserved;
	uint64_t frame; /* out: the physical address at which dom0 now reaches the extent */
	uint64_t bytes; /* out: a page or a large page */
};

/* In the order of their encoding in instructions. */
enum alcove_gpr {
	ALCOVE_RAX,
	ALCOVE_RCX,
	ALCOVE_RDX,
	ALCOVE_RBX,
	ALCOVE_RSP,
	ALCOVE_RBP,
	ALCOVE_RSI,
	ALCOVE_RDI,
	ALCOVE_R8,
	ALCOVE_GPR_COUNT = 16,
};

/*
 * Starts a vCPU in 64-bit mode with four-level paging and interrupts off, as Linux's boot protocol
 * asks: CS is 0x10 and the data segments are 0x18. Other vCPUs wait for INIT and SIPI. All in.
 */
struct alcove_vcpu_start {
	uint64_t zone;
	uint32_t vcpu;
	uint32_t gdt_limit;
	uint64_t gdt_base;
	uint64_t cr3;
	uint64_t rip;
	uint64_t rsp;
	uint64_t rsi;
	uint64_t reserved;
};

enum alcove_exit_reason {
	ALCOVE_EXIT_HOST = 1, /* dom0 has an interrupt to take, a timer to arm or a kick to send */
	ALCOVE_EXIT_IDLE = 2, /* halted or not started: sleep until the deadline or a kick */
	ALCOVE_EXIT_NO_MEMORY = 3, /* a first touch found the pool dry; running again retries it */
	ALCOVE_EXIT_PORT = 4,
	ALCOVE_EXIT_MMIO = 5,
	ALCOVE_EXIT_STOPPED = 6,
	/* The zone has had its share of the reserve. It goes on once the pool has more than that.
	 */
	ALCOVE_EXIT_OVERDRAWN = 7,
	ALCOVE_EXIT_MACHINE_CHECK = 8, /* dom0 must serve it now: the CPU's banks are untouched */
};

/* Describes ALCOVE_EXIT_PORT, _MMIO and _STOPPED. Every value but the reasons is the zone's. */
struct alcove_exit {
	uint32_t reason;      /* enum alcove_exit_reason */
	uint32_t stop_reason; /* STOPPED: enum alcove_stop_reason */
	uint64_t address;     /* PORT: the port; MMIO and a bad address: guest-physical */
	uint8_t is_write;     /* PORT, MMIO */
	uint8_t size;	      /* PORT: 1, 2 or 4; a write's data is in RAX */
	uint8_t is_64bit;     /* MMIO: the instruction is in a 64-bit code segment */
	uint8_t reserved[5];
	uint64_t rip;
	uint64_t cr3; /* MMIO: four-level tables through which to fetch the instruction */
	uint64_t gpr[ALCOVE_GPR_COUNT];
};

#define ALCOVE_FINISH_SKIP 0x1	  /* the access is done; step over the instruction */
#define ALCOVE_FINISH_SET_GPR 0x2 /* with SKIP: it was a read */
#define ALCOVE_FINISH_FAULT 0x4	  /* alone: refuse the access with #GP */
/* With SKIP, for MMIO: this vCPU gets the same answer whenever that RIP touches that address. */
#define ALCOVE_FINISH_STANDING 0x8
#define ALCOVE_STANDING_ANSWERS 16 /* for each vCPU; then the oldest is forgotten */

/* The VMM's answer to the last PORT or MMIO exit. With no flag, the access is tried again. */
struct alcove_finish {
	uint8_t flags;	/* ALCOVE_FINISH_* */
	uint8_t length; /* MMIO: the instruction's length, 1 to 15; PORT: 0 */
	uint8_t gpr;	/* enum alcove_gpr */
	uint8_t reserved[5];
	uint64_t value; /* all 64 bits of the register */
};

#define ALCOVE_RUN_FORGIVE 0x1 /* the zone gets another share of the reserve */
#define ALCOVE_RUN_LEND 0x2    /* this CPU's node has less than half of ALCOVE_BLOCKS_AHEAD */
/* This CPU has nothing else to do, so a halted vCPU may wait there for a sibling's IPI. */
#define ALCOVE_RUN_POLL 0x4

struct alcove_vcpu_run {
	uint64_t zone;	/* in */
	uint32_t vcpu;	/* in */
	uint32_t flags; /* ALCOVE_RUN_*; in: FORGIVE and POLL; out: LEND */
	/*
	 * In the host's TSC; 0 is none. In: when dom0's timer will interrupt this CPU. Out: when
	 * the vCPU's timer is due. The call returns rather than let the vCPU run with too late a
	 * timer.
	 */
	uint64_t deadline_tsc;
	uint64_t kick_mask; /* out: vCPUs to wake, or to interrupt if they are running */
	/* in: a bit for each vector to raise first, which saves a VCPU_INTERRUPT; none below 32 */
	uint64_t interrupts[4];
	struct alcove_finish finish; /* in */
	struct alcove_exit exit;     /* out */
};

/* Raises an edge-triggered interrupt. The caller then kicks the vCPU. All in. */
struct alcove_vcpu_interrupt {
	uint64_t zone;
	uint32_t vcpu;
	uint32_t vector; /* 32 to 255 */
};

_Static_assert(sizeof(struct alcove_host_info) == 64, "ABI");
_Static_assert(sizeof(struct alcove_host_log) == 256, "ABI");
_Static_assert(sizeof(struct alcove_cpu_describe) == 24, "ABI");
_Static_assert(sizeof(struct alcove_pool_block) == 16, "ABI");
_Static_assert(sizeof(struct alcove_pool_offer) == 16, "ABI");
_Static_assert(sizeof(struct alcove_pool_poison) == 16, "ABI");
_Static_assert(sizeof(struct alcove_zone_create) == 128, "ABI");
_Static_assert(sizeof(struct alcove_host_counters) == 256, "ABI");
_Static_assert(sizeof(struct alcove_zone_handle) == 8, "ABI");
_Static_assert(sizeof(struct alcove_zone_copy) == 96, "ABI");
_Static_assert(sizeof(struct alcove_zone_discard) == 24, "ABI");
_Static_assert(sizeof(struct alcove_zone_read) == 32, "ABI");
_Static_assert(sizeof(struct alcove_vcpu_transfer) == 24, "ABI");
_Static_assert(sizeof(struct alcove_zone_info) == 128, "ABI");
_Static_assert(sizeof(struct alcove_zone_grant) == 40, "ABI");
_Static_assert(sizeof(struct alcove_vcpu_start) == 64, "ABI");
_Static_assert(sizeof(struct alcove_vcpu_run) == 248, "ABI");
_Static_assert(sizeof(struct alcove_vcpu_interrupt) == 16, "ABI");

#endif
