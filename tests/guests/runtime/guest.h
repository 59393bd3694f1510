/* What a test guest can call. It prints each failed check, and exits with their number. */
#ifndef GUESTS_GUEST_H
#define GUESTS_GUEST_H

#include "base/base.h"
#include "base/x86.h"
#include "runtime/machine.h"

#define APIC_ID 0x802
#define APIC_TASK_PRIORITY 0x808
#define APIC_EOI 0x80b
#define APIC_SPURIOUS 0x80f
#define APIC_COMMAND 0x830
#define APIC_TIMER 0x832
#define APIC_TIMER_INITIAL 0x838
#define APIC_TIMER_CURRENT 0x839
#define APIC_TIMER_DIVIDE 0x83e
#define APIC_SELF_IPI 0x83f

/* Each guest defines the first, and one that starts vCPU 1 the second. */
void guest_main(void);
void second_cpu_main(void);

void print(const char *text);
void check(bool holds, const char *text);
#define CHECK(condition) check(condition, #condition)

/* How often each vector has struck each vCPU. Interrupts are acknowledged. */
extern volatile unsigned strikes[2][256];

/* Called on each strike, if set. */
extern void (*volatile on_strike)(unsigned vector);

/* Runs an instruction with RAX, RCX and RDX set, and gives the exception that it raised. */
#define NO_EXCEPTION 256
extern volatile uint64_t resume_rip, last_exception;
#define EXCEPTION_OF(instruction, a, c, d)                                                         \
	({                                                                                         \
		uint64_t rax = (a), rcx = (c), rdx = (d);                                          \
		last_exception = NO_EXCEPTION;                                                     \
		__asm__ volatile("movq $9f, resume_rip;" instruction "; 9: movq $0, resume_rip"    \
				 : "+a"(rax), "+c"(rcx), "+d"(rdx)                                 \
				 :                                                                 \
				 : "rbx", "rsi", "rdi", "memory");                                 \
		last_exception;                                                                    \
	})

void set_gate(unsigned vector, const void *handler);
/* Each strike then starts on that stack afresh. For one vector only. */
void set_gate_with_stack(unsigned vector, const void *handler, uint64_t stack_top);
void enable_apic(void);
void start_second_cpu(void);

struct registers {
	uint32_t eax, ebx, ecx, edx;
};

static inline struct registers cpuid(uint32_t leaf, uint32_t subleaf)
{
	struct registers out;

	__asm__ volatile("cpuid"
			 : "=a"(out.eax), "=b"(out.ebx), "=c"(out.ecx), "=d"(out.edx)
			 : "a"(leaf), "c"(subleaf));
	return out;
}

static inline bool is_intel(void)
{
	return cpuid(0, 0).ebx == *(const uint32_t *)"Genu";
}

/* QEMU arms a watchpoint at a move to DR7 and never at VMRUN, so any exit to dom0 loses it. */
static inline bool has_lasting_watchpoints(void)
{
	return is_intel();
}

static inline uint64_t rdmsr(uint32_t msr)
{
	uint32_t low, high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (uint64_t)high << 32 | low;
}

static inline void wrmsr(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr" : : "c"(msr), "a"(value), "d"(value >> 32) : "memory");
}

static inline void out32(uint16_t port, uint32_t value)
{
	__asm__ volatile("outl %0, %1" : : "a"(value), "d"(port) : "memory");
}

static inline uint32_t in32(uint16_t port)
{
	uint32_t value;

	__asm__ volatile("inl %1, %0" : "=a"(value) : "d"(port));
	return value;
}

static inline uint64_t rdtsc(void)
{
	return __builtin_ia32_rdtsc();
}

#define READ(name)                                                                                 \
	({                                                                                         \
		uint64_t value;                                                                    \
		__asm__ volatile("mov %%" #name ", %0" : "=r"(value));                             \
		value;                                                                             \
	})
#define WRITE(name, value)                                                                         \
	__asm__ volatile("mov %0, %%" #name : : "r"((uint64_t)(value)) : "memory")

static inline volatile uint64_t *word_at(uint64_t address)
{
	return (volatile uint64_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* With interrupts off before and after. */
static inline void halt_until_strikes(unsigned cpu, unsigned vector, unsigned count)
{
	while (strikes[cpu][vector] < count)
		__asm__ volatile("sti; hlt; cli" : : : "memory");
}

#endif
