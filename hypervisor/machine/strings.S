/* The copying that the compiler calls for. */
#include "machine/asm.inc"

/* By words where they can, which is as fast on silicon and far faster under emulation. */
.macro BY_WORDS_THEN_BYTES instruction
	mov %rdi, %r8
	mov %rdx, %rcx
	shr $3, %rcx
	rep \instruction\()q
	mov %edx, %ecx
	and $7, %ecx
	rep \instruction\()b
	mov %r8, %rax
	ret
.endm

FUNCTION memcpy
	BY_WORDS_THEN_BYTES movs

FUNCTION memset
	movzbl %sil, %esi
	movabs $0x0101010101010101, %rax
	imul %rsi, %rax
	BY_WORDS_THEN_BYTES stos

FUNCTION memcmp
	xor %eax, %eax
	mov %rdx, %rcx
	xchg %rdi, %rsi
	repe cmpsb
	seta %al
	sbb $0, %eax
	ret
