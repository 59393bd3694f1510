#include "machine/asm.inc"

FUNCTION svm_run
	PUSH_CALLEE_SAVED
	push %rsi
	push %rdi
	/*
	 * Only with the host's IF set does an interrupt make a zone exit. GIF holds it off until then,
	 * and is clear again after the exit. STI comes early, or its shadow would reach the guest.
	 */
	clgi
	sti
	mov %rsi, %rax
	LOAD_GUEST_REGISTERS
	DEFEND_ENTRY
	pop %rax
	vmrun %rax
	cli
	pop %rax
	SAVE_GUEST_REGISTERS
	DEFEND_EXIT
	POP_CALLEE_SAVED
	ret

FUNCTION svm_vmload
	mov %rdi, %rax
	vmload %rax
	ret

FUNCTION svm_vmsave
	mov %rdi, %rax
	vmsave %rax
	ret
