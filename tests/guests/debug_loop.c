/* Delivering #DB writes to a watched stack, which raises the next before any instruction runs. */
#include "runtime/guest.h"

#define DR7_WATCH_WRITES_0 0x10001

/* For a CPU that does not watch its own writes. */
static void __attribute__((naked)) trap_again(void)
{
	__asm__ volatile("movb $1, (%rsp); jmp trap_again");
}

void guest_main(void)
{
	const uint64_t frame = GUEST_FREE_MEMORY - 5 * sizeof(uint64_t);

	set_gate_with_stack(VECTOR_DB, trap_again, GUEST_FREE_MEMORY);
	out32(PORT_RECALL, 0);
	WRITE(dr0, frame);
	WRITE(dr7, DR7_WATCH_WRITES_0);
	*word_at(frame) = 1;
}
