/* From the boot loader, and from a start-up IPI, to C in 64-bit mode. */
#include "base/x86.h"
#include "machine/asm.inc"
#include "machine/image.h"

#define HEADER_MAGIC 0xe85250d6
#define HEADER_BYTES (header_end - header)

/* The loader adds the difference to where it really puts the image. */
#define NOMINAL_ADDRESS 0x200000
#define OFFSET(symbol) ((symbol) - IMAGE_BASE)
#define NOMINAL(symbol) (OFFSET(symbol) + NOMINAL_ADDRESS)

#define TABLE (PTE_PRESENT | PTE_WRITABLE)

/* Multiboot2 specification, "OS image format". */
	.section .multiboot, "a"
	.balign 8
header:
	.long HEADER_MAGIC, 0, HEADER_BYTES, 0x100000000 - HEADER_MAGIC - HEADER_BYTES
	/* Addresses, which also keep the loader from reading ELF's 64-bit ones. */
	.short 2, 0
	.long 24, NOMINAL(header), NOMINAL(image_start), NOMINAL(image_bss), NOMINAL(image_end)
	/* The entry point. */
	.short 3, 0
	.long 12, NOMINAL(boot_cpu_entry), 0
	/* Modules start on a page. */
	.short 6, 0
	.long 8
	/* Relocatable, as high as possible below 4 GiB: UEFI leaves no address free everywhere. */
	.short 10, 0
	.long 24, NOMINAL_ADDRESS, 0xffffffff, 0x1000, 2
	.short 0, 0
	.long 8
header_end:

/* Fills count entries from index on with addresses from EAX up. EBP is the image's address. */
.macro FILL table, index, count, step
	lea OFFSET(\table + 8 * \index)(%ebp), %edx
	mov $\count, %ecx
1:	mov %eax, (%edx)
	add $\step, %eax
	add $8, %edx
	loop 1b
.endm

.macro LINK table, index, count, target
	lea OFFSET(\target + TABLE)(%ebp), %eax
	FILL \table, \index, \count, 0x1000
.endm

.macro ENABLE_LONG_MODE efer
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov $MSR_EFER, %ecx
	mov $\efer, %eax
	xor %edx, %edx
	wrmsr
	mov $CR0_LONG_MODE, %eax
	mov %eax, %cr0
.endm

	.code32
FUNCTION boot_cpu_entry
	cld
	mov %eax, %edi
	mov %ebx, %esi
	/* The reserved word of the boot information is stack enough to learn where we are. */
	lea 8(%ebx), %esp
	call 2f
2:	pop %ebp
	sub $OFFSET(2b), %ebp
	lea OFFSET(boot_stack + STACK_BYTES - 16)(%ebp), %esp

	LINK root_table, 0, 1, low_pointers
	LINK low_pointers, 0, 4, low_directories
	mov $(TABLE | PTE_LARGE), %eax
	FILL low_directories, 0, 2048, 0x200000
	LINK root_table, 511, 1, top_pointers
	LINK top_pointers, 510, 1, image_directory
	LINK image_directory, 0, 1, image_pages
	LINK image_pages, 0, 512, image_start
	lea OFFSET(root_table)(%ebp), %eax
	mov %eax, %cr3

	lea OFFSET(host_gdt)(%ebp), %eax
	push %eax
	pushw $(GDT_BYTES - 1)
	lgdt (%esp)
	ENABLE_LONG_MODE EFER_LME
	lea OFFSET(boot_cpu_64)(%ebp), %eax
	push $CODE_SELECTOR
	push %eax
	lret

	.code64
boot_cpu_64:
	mov %edi, %edi
	mov %esi, %esi
	mov %ebp, %edx
	movabs $(boot_stack + STACK_BYTES - 16), %rsp
	movq $cpus, 8(%rsp)
	movabs $boot_cpu_main, %rbx
	jmp enter_c

FUNCTION other_cpu_entry
	movabs other_cpu_stack, %rax
	lea STACK_BYTES - 16(%rax), %rsp
	movabs $other_cpu_main, %rbx
enter_c:
	movabs $gdt_pointer, %rax
	lgdt (%rax)
	mov $DATA_SELECTOR, %eax
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %ss
	call *%rbx

/* Copied below 1 MiB, and entered in real mode with CS pointing at it. */
	.section .rodata
	.code16
	.globl trampoline_start, trampoline_end
trampoline_start:
	lgdtl %cs:TRAMPOLINE_GDT_POINTER
	mov %cs:TRAMPOLINE_CR3, %eax
	mov %eax, %cr3
	ENABLE_LONG_MODE (EFER_LME | EFER_NXE)
	ljmpl *%cs:TRAMPOLINE_JUMP
	.org trampoline_start + TRAMPOLINE_GDT_POINTER
trampoline_end:
	.code64

/* Marked as accessed, so that the CPU never writes here. TR is never loaded from this table. */
	.balign 8
	.globl host_gdt
host_gdt:
	.quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0
gdt_pointer:
	.short GDT_BYTES - 1
	.quad host_gdt

/* VERW clears the CPU's buffers only when it is given one of these, in memory. */
	.globl writable_selector
writable_selector:
	.short DATA_SELECTOR

/* The linker script aligns the stack. Asking for that here would push the header too far in. */
	.section .stack, "aw", @nobits
	.globl boot_stack, root_table, top_pointers, image_pages, other_cpu_stack
boot_stack:
	.skip STACK_BYTES
	.irp table, root_table, top_pointers, image_directory, image_pages, low_pointers
\table:
	.skip 0x1000
	.endr
low_directories:
	.skip 4 * 0x1000
other_cpu_stack:
	.skip 8
