/* A small font for printable ASCII. */
#ifndef HYPERVISOR_BOOT_FONT_H
#define HYPERVISOR_BOOT_FONT_H

#include "base/base.h"

#define FONT_WIDTH 5
#define FONT_HEIGHT 8

/* From the top left. False outside the glyph, and for any other character. */
bool font_has_dot(char character, uint64_t x, uint64_t y);

#endif
