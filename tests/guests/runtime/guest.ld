/* A flat image. Fresh memory is zero, so .bss needs no clearing. */
OUTPUT_FORMAT(binary)
SECTIONS {
	. = 0x100000;
	.text : { *(.start) *(.text .text.*) *(.rodata .rodata.*) *(.data) }
	. = ALIGN(0x1000);
	.bss : { *(.bss) }
	/DISCARD/ : { *(.eh_frame .note.* .comment) }
}
