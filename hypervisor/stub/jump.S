/* To the state that Multiboot2 promises: 32 bits, flat segments and no paging. */
#define CODE_32 8
#define DATA_32 16
#define CR0_PAGING_BIT 31
#define CR4_PCID_BIT 17
#define MULTIBOOT_BOOT_MAGIC 0x36d76289

	.text
	.globl stub_jump_start, stub_jump_end
	.balign 8
stub_jump_start:
	cli
	lea gdt(%rip), %rax
	push %rax
	pushw $(stub_jump_end - gdt - 1)
	lgdt (%rsp)
	lea 1f(%rip), %rax
	push $CODE_32
	push %rax
	lretq

	.code32
1:	mov $DATA_32, %eax
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %ss
	mov %cr4, %eax
	btr $CR4_PCID_BIT, %eax
	mov %eax, %cr4
	mov %cr0, %eax
	btr $CR0_PAGING_BIT, %eax
	mov %eax, %cr0
	mov $MULTIBOOT_BOOT_MAGIC, %eax
	mov %esi, %ebx
	jmp *%edi

	.balign 8
gdt:	.quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
stub_jump_end:

/* shim's record of generations. Raising Alcove's lets a host refuse every image before it. */
	.section .sbat, "a"
	.ascii "sbat,1,SBAT Version,sbat,1,https://github.com/rhboot/shim/blob/main/SBAT.md\n"
	.ascii "alcove,1,The Alcove authors,alcove,1,file:///usr/share/doc/alcove/install.md\n"
