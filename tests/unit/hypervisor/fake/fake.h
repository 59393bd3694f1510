/*
 * A fake machine under the real hypervisor, back ends included. Unlike the emulators, it keeps
 * every translation until it is told to drop it, and it minds which CPU holds a VMCS.
 */
#ifndef TESTS_FAKE_FAKE_H
#define TESTS_FAKE_FAKE_H

#include "machine/machine.h"
#include "vcpu/vcpu.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define FAKE_CPUS 3
#define FAKE_MEMORY_BYTES (16 * GIB)

struct fake_translation {
	uint64_t tag, root; /* either is 0 where the hardware does not match on it */
	uint64_t page;
	phys_t frame;
	bool is_writable;
};

struct fake_cpu {
	struct {
		uint32_t number;
		uint64_t value;
	} msrs[96];
	unsigned msr_count;
	uint64_t registers[REGISTER_CR4 + 1];
	uint64_t xcr0;
	uint64_t xstate[10]; /* one word stands for each component */
	struct fake_translation tlb[256];
	unsigned tlb_count, flushes;
	void *current_vmcs;
};

enum fake_opcode {
	OP_NONE, /* the script is over: a host interrupt */
	OP_LOAD,
	OP_STORE,
	OP_LOAD_LINEAR,	 /* from a linear page that the guest maps to fake.linear_target */
	OP_REMAP_LINEAR, /* changes that, with an INVLPG on this CPU */
	OP_HYPERCALL,
	OP_CPUID,
	OP_RDMSR,
	OP_WRMSR,
	OP_XSETBV,
	OP_HALT,
	OP_CALL, /* runs a function of the test's, as if it were guest code */
	OP_NMI,
	OP_MACHINE_CHECK,
	OP_INIT,
	OP_ALIGNMENT_CHECK,
	OP_REFUSE_ENTRY,
	OP_BUS_LOCK, /* these two only on VT-x */
	OP_STALL,    /* the address is the exit's qualification */
};

struct fake_op {
	enum fake_opcode code;
	uint64_t address; /* or the MSR, or the leaf */
	uint64_t value;
	bool is_event_stack; /* the access is part of delivering the injected event */
	void (*function)(void);
};

struct fake_script {
	struct fake_op ops[128];
	unsigned count, next;
	uint64_t loaded;	/* the last value read */
	uint32_t delivered[64]; /* events, in the hardware's layout */
	unsigned delivered_count;
};

extern struct fake {
	uint8_t *memory;
	struct fake_cpu cpus[FAKE_CPUS];
	unsigned cpu_index;
	uint64_t tsc;
	char console[4096];
	struct fake_script dom0, zone;
	uint64_t linear_target;
	unsigned privilege, pages_flushed;
	uint32_t unwritable_msr; /* or 0 */
	bool nmi_strikes_hypervisor;
	bool has_host_interrupt;
	uint64_t sent_ipi;     /* the last real one: its APIC ID, and then 32 bits of command */
	void (*on_wait)(void); /* what another CPU does meanwhile */
	jmp_buf *on_halt;      /* set by FAKE_HALTS */
	bool was_reset;
	void (*on_msr_write)(uint32_t msr, uint64_t value);
} fake;

#define FAKE_CPU (&fake.cpus[fake.cpu_index])

/* A machine with all that the hypervisor can use. Tests then take things away. */
void fake_power_on(enum alcove_backend vendor);
struct cpuid *fake_cpuid(uint32_t leaf, uint32_t subleaf);
uint64_t *fake_msr(uint32_t number); /* on this CPU; makes it exist */
void fake_msr_everywhere(uint32_t number, uint64_t value);

/* Asserts that the statement stops or resets the host, and that the console says so. */
#define FAKE_HALTS(statement, text)                                                                \
	do {                                                                                       \
		jmp_buf here;                                                                      \
		fake.on_halt = &here;                                                              \
		fake.console[0] = '\0';                                                            \
		if (!setjmp(here)) {                                                               \
			statement;                                                                 \
			fail_msg("the host ran on after %s", #statement);                          \
		}                                                                                  \
		fake.on_halt = NULL;                                                               \
		if (!strstr(fake.console, text))                                                   \
			fail_msg("the console says: %s", fake.console);                            \
	} while (0)

/* What follows is between the fake's own files. */

struct fake_entry {
	uint64_t *gpr;
	uint64_t tag, root;
	bool tags_by_root;
	uint32_t event;
	bool (*traps_msr)(uint32_t msr);
};

struct fake_exit {
	struct fake_op op;
	uint32_t interrupted_event;
};

/* Plays the entered guest's script until something exits. */
struct fake_exit fake_play(struct fake_entry entry);
unsigned fake_length(enum fake_opcode code);

/* The nested table's entry for an address, or 0; *frame is the page's. */
uint64_t fake_walk(phys_t root, uint64_t address, phys_t *frame);

void fake_svm_power_on(void);
void fake_vmx_power_on(void);
unsigned fake_vmx_active_count(void);

#endif
