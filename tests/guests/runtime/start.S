#include "base/x86.h"
#include "runtime/machine.h"

#define ERROR_CODE_VECTORS 0x60227d00

	.section .start, "ax"
	.globl start
start:
	mov $GUEST_STACK_TOP, %esp
	lgdt gdt_pointer
	call guest_start
halt:
	cli
	hlt
	jmp halt

	.text
	.globl strike_stubs
	.balign 16
strike_stubs:
	.set vector, 0
	.rept 256
	.balign 16
	.if vector >= 32
	push $0
	.elseif ((ERROR_CODE_VECTORS >> vector) & 1) == 0
	push $0
	.endif
	push $vector
	jmp strike
	.set vector, vector + 1
	.endr

strike:
	.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push %\register
	.endr
	lea 72(%rsp), %rdi
	call handle_strike
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\register
	.endr
	add $16, %rsp
	iretq

/* Goes the long way, through protected mode, and leaves CR0.NE clear as an old kernel would. */
	.globl real_mode_start, real_mode_end
	.code16
	.balign 8
real_mode_start:
	lgdtl %cs:gdt_pointer - real_mode_start
	mov $(CR0_PE | CR0_CD), %eax
	mov %eax, %cr0
	ljmpl $0x08, $protected_mode
gdt_pointer:
	.short 47
	.quad gdt
real_mode_end:

	.code32
protected_mode:
	mov $0x18, %eax
	mov %eax, %ds
	mov %eax, %ss
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov second_cpu_tables, %eax
	mov %eax, %cr3
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LME, %eax
	wrmsr
	mov $CR0_LONG_MODE, %eax
	mov %eax, %cr0
	ljmp $0x10, $long_mode

	.code64
long_mode:
	mov $(GUEST_STACK_TOP - 0x10000), %esp
	call second_cpu_start
	jmp halt

/* The last two are for a task state segment. */
	.balign 8
	.globl gdt
gdt:
	.quad 0, 0x00cf9b000000ffff, 0x00af9b000000ffff, 0x00cf93000000ffff, 0, 0

	.section .note.GNU-stack, "", @progbits
