/* #DB passes through the hypervisor, and reaches the guest as if it had not. */
#include "runtime/guest.h"

#define DR6_SINGLE_STEP BIT(14)
#define DR7_WATCH_WRITES_0 0x10001

/* Sets TF for one NOP. The handler's return would set it again, so the test does not return. */
static void __attribute__((naked)) leave_single_step(void)
{
	__asm__ volatile("movq $1, last_exception; mov 24(%rsp), %rsp; jmp *resume_rip");
}

static void try_watchpoint(void)
{
	WRITE(dr0, GUEST_FREE_MEMORY);
	WRITE(dr7, DR7_WATCH_WRITES_0);
	CHECK(EXCEPTION_OF("movb $1, (%%rax)", GUEST_FREE_MEMORY, 0, 0) == VECTOR_DB);
	CHECK((READ(dr6) & 0xf) == 1 && *word_at(GUEST_FREE_MEMORY) == 1);
	WRITE(dr7, DR7_RESET);
}

void guest_main(void)
{
	if (has_lasting_watchpoints())
		try_watchpoint();
	set_gate(VECTOR_DB, leave_single_step);
	CHECK(EXCEPTION_OF("pushf; orl $0x100, (%%rsp); popf; nop; ud2", 0, 0, 0) == VECTOR_DB);
	CHECK(READ(dr6) & DR6_SINGLE_STEP);
}
