/* Interrupts wait for IF and for their priority, and survive a first touch during delivery. */
#include "runtime/guest.h"

#define LOW 0x40
#define HIGH 0x80

static volatile unsigned last_vector;

static void note_vector(unsigned vector)
{
	last_vector = vector;
}

/* Without a halt or any other exit, only a window can deliver it. */
static void spin_until_strikes(unsigned vector, unsigned count)
{
	__asm__ volatile("sti");
	while (strikes[0][vector] < count)
		__builtin_ia32_pause();
	__asm__ volatile("cli");
}

static void test_priorities(void)
{
	out32(PORT_INTERRUPT, LOW);
	wrmsr(APIC_SELF_IPI, HIGH);
	out32(PORT_YIELD, 0);
	CHECK(strikes[0][LOW] == 0 && strikes[0][HIGH] == 0);
	spin_until_strikes(LOW, 1);
	CHECK(strikes[0][HIGH] == 1 && last_vector == LOW);

	WRITE(cr8, LOW >> 4);
	wrmsr(APIC_SELF_IPI, LOW);
	wrmsr(APIC_SELF_IPI, HIGH);
	spin_until_strikes(HIGH, 2);
	CHECK(strikes[0][LOW] == 1 && rdmsr(APIC_TASK_PRIORITY) == LOW);
	wrmsr(APIC_TASK_PRIORITY, 0);
	CHECK(READ(cr8) == 0);
	spin_until_strikes(LOW, 2);
}

/* The CPU's first push lands on a page that the zone does not have yet. */
#define ON_FRESH_STACK(index, instructions)                                                        \
	EXCEPTION_OF("mov %%rsp, %%rbx; mov %%rax, %%rsp;" instructions "; 8: mov %%rbx, %%rsp",   \
		     GUEST_FREE_MEMORY + (index) * 0x10000, 0, 0)
#define FAULTING "movq $8f, resume_rip;"

static void test_interrupted_delivery(void)
{
	wrmsr(APIC_SELF_IPI, LOW);
	ON_FRESH_STACK(1, "sti; hlt; cli");
	ON_FRESH_STACK(2, "int $0x80");
	ON_FRESH_STACK(3, "mov $0x830, %%ecx; mov $0x400, %%eax; wrmsr"); /* an NMI for vCPU 0 */
	CHECK(ON_FRESH_STACK(4, FAULTING "int3") == VECTOR_BP);
	CHECK(ON_FRESH_STACK(5, FAULTING "mov $-1, %%ecx; rdmsr") == VECTOR_GP);
	CHECK(ON_FRESH_STACK(6, FAULTING "ud2") == VECTOR_UD);
	CHECK(strikes[0][LOW] == 3 && strikes[0][HIGH] == 3 && strikes[0][VECTOR_NMI] == 1);
	CHECK(strikes[0][VECTOR_BP] == 1 && strikes[0][VECTOR_GP] == 1 &&
	      strikes[0][VECTOR_UD] == 1);
}

static void send_nmi_from_nmi(unsigned vector)
{
	on_strike = NULL;
	wrmsr(APIC_COMMAND, 0x400);
	out32(PORT_YIELD, 0);
	CHECK(vector == VECTOR_NMI && strikes[0][VECTOR_NMI] == 2);
}

static void test_nmi_waits_for_iret(void)
{
	on_strike = send_nmi_from_nmi;
	wrmsr(APIC_COMMAND, 0x400);
	while (strikes[0][VECTOR_NMI] < 3)
		__builtin_ia32_pause();
}

void guest_main(void)
{
	enable_apic();
	on_strike = note_vector;
	test_priorities();
	test_interrupted_delivery();
	test_nmi_waits_for_iret();
}
