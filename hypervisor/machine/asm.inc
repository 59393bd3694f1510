/* Assembler macros. A vCPU's registers are an array in the order of enum alcove_gpr. */
#include "base/x86.h"
#include "machine/image.h"

.macro FUNCTION name
	.text
	.globl \name
	.type \name, @function
	.balign 16
\name:
.endm

.macro PUSH_CALLEE_SAVED
	.irp register, rbx, rbp, r12, r13, r14, r15
	push %\register
	.endr
.endm

.macro POP_CALLEE_SAVED
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
	.endr
.endm

/* These two leave out RAX and RSP, and take the array's address in RAX. */
.macro LOAD_GUEST_REGISTERS
	.irp index, 8, 9, 10, 11, 12, 13, 14, 15
	mov \index*8(%rax), %r\index
	.endr
	mov 1*8(%rax), %rcx
	mov 2*8(%rax), %rdx
	mov 3*8(%rax), %rbx
	mov 5*8(%rax), %rbp
	mov 6*8(%rax), %rsi
	mov 7*8(%rax), %rdi
.endm

/* Also clears what the caller will not overwrite, so that no speculation runs on a guest's values. */
.macro SAVE_GUEST_REGISTERS
	.irp index, 8, 9, 10, 11, 12, 13, 14, 15
	mov %r\index, \index*8(%rax)
	.endr
	mov %rcx, 1*8(%rax)
	mov %rdx, 2*8(%rax)
	mov %rbx, 3*8(%rax)
	mov %rbp, 5*8(%rax)
	mov %rsi, 6*8(%rax)
	mov %rdi, 7*8(%rax)
	.irp register, ecx, edx, ebx, ebp, esi, edi, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d
	xor %\register, %\register
	.endr
.endm

/* These two also take the array's address in RAX. The first changes only the flags. */
.macro DEFEND_ENTRY
	testb $DEFENCE_BUFFERS, DEFENCES_OFFSET(%rax)
	jz 1f
	verw writable_selector(%rip)
1:
.endm

/*
 * Before the first return, which the guest could have steered. Changes RAX, RCX, RDX and RSI. The
 * refill comes last: on some CPUs the barrier spares the return stack, and a guest's training
 * could poison that again until the barrier.
 */
.macro DEFEND_EXIT
	movzbl DEFENCES_OFFSET(%rax), %esi
	test $DEFENCE_PREDICTORS_AT_EXIT, %esi
	jz 2f
	mov $MSR_PRED_CMD, %ecx
	mov $1, %eax
	xor %edx, %edx
	wrmsr
2:	test $DEFENCE_RETURN_STACK, %esi
	jz 3f
	.rept RETURN_STACK_ENTRIES
	call 1f
	int3
1:
	.endr
	add $(RETURN_STACK_ENTRIES * 8), %rsp
3:	lfence
.endm

.section .note.GNU-stack, "", @progbits
