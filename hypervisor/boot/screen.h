/* Messages on the screen that the firmware left: a BIOS's text mode, or UEFI's frame buffer. */
#ifndef HYPERVISOR_BOOT_SCREEN_H
#define HYPERVISOR_BOOT_SCREEN_H

#include "base/base.h"

enum screen_kind {
	SCREEN_NONE,
	SCREEN_TEXT,
	SCREEN_PIXELS,
};

/* The members of this are those of Multiboot2's "Framebuffer info". */
struct frame_buffer {
	phys_t address;
	uint32_t line_bytes, width, height;
	uint8_t pixel_bits, type, reserved[2];
	struct {
		uint8_t position, bits;
	} colours[3];
} PACKED;

struct screen {
	enum screen_kind kind;
	struct frame_buffer pixels;
};

/* Clears the screen. Until then, and with none, screen_write does nothing. */
void screen_start(struct screen found);

/* Goes on at the top when the screen is full. */
void screen_write(const char *text, size_t length);

#endif
