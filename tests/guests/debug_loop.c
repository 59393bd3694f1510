/* Delivering #DB writes to a watched stack, which raises the next before any instruction runs. */
#include "runtime/guest.h"

#define DR7_WATCH_WRITES_0 0x10001

/* Where the CPU does not watch its own writes, single steps keep the loop going. */
static void __attribute__((naked)) trap_again(void)
{
	__asm__ volatile("pushf; orl $0x100, (%rsp); popf; nop; ud2");
}

void guest_main(void)
{
	const uint64_t frame = GUEST_FREE_MEMORY - 5 * sizeof(uint64_t);

	set_gate_with_stack(VECTOR_DB, trap_again, GUEST_FREE_MEMORY);
	out32(PORT_RECALL, 0);
	if (has_lasting_watchpoints()) {
		WRITE(dr0, frame);
		WRITE(dr7, DR7_WATCH_WRITES_0);
	}
	trap_again();
}
