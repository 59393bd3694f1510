#include "runtime/guest.h"

#define STUB_BYTES 16
#define SECOND_CPU_PAGE 0x8000

struct strike_frame {
	uint64_t vector, error_code, rip;
};

/* start.S calls these. */
void guest_start(void);
void second_cpu_start(void);
void handle_strike(struct strike_frame *frame);

extern const char strike_stubs[], real_mode_start[], real_mode_end[];

volatile unsigned strikes[2][256];
void (*volatile on_strike)(unsigned vector);
volatile uint64_t resume_rip, last_exception;

/* start.S has the first, and reads the second. */
extern uint64_t gdt[];
uint64_t second_cpu_tables;

static uint64_t idt[256][2];
static unsigned failures;

void print(const char *text)
{
	while (*text)
		out32(PORT_PRINT, *text++);
}

void check(bool holds, const char *text)
{
	if (holds)
		return;
	failures++;
	print("failed: ");
	print(text);
	print("\n");
}

void handle_strike(struct strike_frame *frame)
{
	bool is_fault = frame->vector < VECTOR_FIRST_INTERRUPT && frame->vector != VECTOR_NMI;

	strikes[rdmsr(APIC_ID)][frame->vector]++;
	if (on_strike)
		on_strike(frame->vector);
	if (frame->vector >= VECTOR_FIRST_INTERRUPT)
		wrmsr(APIC_EOI, 0);
	if (!is_fault)
		return;
	if (!resume_rip) {
		print("an exception that nobody expected\n");
		out32(PORT_EXIT, 100 + frame->vector);
	}
	last_exception = frame->vector;
	frame->rip = resume_rip;
}

void set_gate(unsigned vector, const void *handler)
{
	uint64_t address = (uint64_t)handler;

	/* An interrupt gate in segment 0x10; everything lies below 4 GiB. */
	idt[vector][0] = (address & 0xffff) | 0x10 << 16 | 0x8eULL << 40 | address >> 16 << 48;
}

void set_gate_with_stack(unsigned vector, const void *handler, uint64_t stack_top)
{
	static uint32_t task_state[26];

	task_state[9] = stack_top; /* the first interrupt stack */
	gdt[4] = (sizeof(task_state) - 1) | (uint64_t)task_state << 16 | 0x89ULL << 40;
	__asm__ volatile("ltr %w0" : : "r"(4 * sizeof(gdt[0])) : "memory");
	set_gate(vector, handler);
	idt[vector][0] |= BIT(32);
}

static void load_idt(void)
{
	struct {
		uint16_t limit;
		const void *base;
	} PACKED pointer = {sizeof(idt) - 1, idt};

	__asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

void enable_apic(void)
{
	wrmsr(APIC_SPURIOUS, 0x1ff);
}

void start_second_cpu(void)
{
	second_cpu_tables = READ(cr3);
	for (const char *from = real_mode_start; from < real_mode_end; from += 8)
		*word_at(SECOND_CPU_PAGE + (from - real_mode_start)) = *(const uint64_t *)from;
	wrmsr(APIC_COMMAND, BIT(32) | 0xc500); /* INIT, asserted */
	wrmsr(APIC_COMMAND, BIT(32) | 0x8500); /* and de-asserted */
	for (unsigned i = 0; i < 2; i++)
		wrmsr(APIC_COMMAND, BIT(32) | 0x600 | SECOND_CPU_PAGE / PAGE_BYTES);
}

__attribute__((weak)) void second_cpu_main(void)
{
	print("vCPU 1 started unasked\n");
}

void second_cpu_start(void)
{
	load_idt();
	second_cpu_main();
}

void guest_start(void)
{
	for (size_t vector = 0; vector < COUNT_OF(idt); vector++)
		set_gate(vector, &strike_stubs[vector * STUB_BYTES]);
	load_idt();
	guest_main();
	out32(PORT_EXIT, failures);
}
