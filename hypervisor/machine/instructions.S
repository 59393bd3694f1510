/* Instructions that may fault, and the trap stubs. */
#include "base/x86.h"
#include "machine/asm.inc"
#include "machine/image.h"

.macro SPLIT_INTO_EDX_EAX register
	mov \register, %rax
	mov \register, %rdx
	shr $32, %rdx
.endm

/* A #GP between these two labels resumes at the second. */
	.globl may_fault_begin, may_fault_failed
	.text
may_fault_begin:

FUNCTION msr_try_read
	mov %edi, %ecx
	rdmsr
	mov %eax, (%rsi)
	mov %edx, 4(%rsi)
	mov $1, %eax
	ret

FUNCTION msr_try_write
	mov %edi, %ecx
	SPLIT_INTO_EDX_EAX %rsi
	wrmsr
	mov $1, %eax
	ret

FUNCTION xcr0_try_write
	xor %ecx, %ecx
	SPLIT_INTO_EDX_EAX %rdi
	xsetbv
	mov $1, %eax
	ret

may_fault_failed:
	xor %eax, %eax
	ret

/* The vectors for which the CPU pushes an error code. */
#define ERROR_CODE_VECTORS 0x60227d00

FUNCTION trap_stubs
	.set vector, 0
	.rept VECTOR_FIRST_INTERRUPT
	.balign TRAP_STUB_BYTES
	.if ((ERROR_CODE_VECTORS >> vector) & 1) == 0
	push $0
	.endif
	push $vector
	jmp trap
	.set vector, vector + 1
	.endr

trap:
	.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push %\register
	.endr
	lea 9*8(%rsp), %rdi
	call trap_handle
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\register
	.endr
	add $16, %rsp
	iretq
