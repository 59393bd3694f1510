/* One contiguous piece of the file, as the Multiboot2 header's address tag promises. */
ENTRY(boot_cpu_entry)

PHDRS {
	image PT_LOAD;
}

SECTIONS {
	. = 0xffffffff80000000;
	image_start = .;
	.text : { KEEP(*(.multiboot)) *(.text .text.*) } :image

	. = ALIGN(0x1000);
	image_rodata = .;
	.rodata : { *(.rodata .rodata.*) }

	. = ALIGN(0x1000);
	image_data = .;
	.data : { *(.data .data.*) QUAD(0) }

	image_bss = .;
	.bss : {
		/* Unmapped, and larger than any function's frame. */
		. = ALIGN(ABSOLUTE(.), 0x1000);
		boot_stack_guard = .;
		. = ALIGN(ABSOLUTE(.) + 0x3000, 0x8000);
		*(.stack) *(.bss .bss.* COMMON)
	}

	. = ALIGN(0x1000);
	image_end = .;

	/DISCARD/ : { *(.eh_frame .note.* .comment) }
}

ASSERT(image_end - image_start <= 0x200000, "the image must fit one page table")
