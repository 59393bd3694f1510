#include "boot/screen.h"

#include "boot/font.h"
#include "memory/physical.h"

#define TEXT_ADDRESS 0xb8000
#define TEXT_COLUMNS 80
#define TEXT_ROWS 25
#define GREY_ON_BLACK 0x700

#define PIXELS_PER_DOT 2ULL
#define CELL_WIDTH ((FONT_WIDTH + 1) * PIXELS_PER_DOT)
#define CELL_HEIGHT ((FONT_HEIGHT + 2) * PIXELS_PER_DOT)
#define MAX_PIXEL_BYTES 4

static struct screen screen;
static uint64_t columns, rows, pixel_bytes, next_cell;

void screen_start(struct screen found)
{
	screen = found;
	columns = rows = next_cell = 0;
	pixel_bytes = (screen.pixels.pixel_bits + 7) / 8;
	if (screen.kind == SCREEN_TEXT) {
		columns = TEXT_COLUMNS;
		rows = TEXT_ROWS;
		physical_clear(TEXT_ADDRESS, columns * rows * sizeof(uint16_t));
	} else if (screen.kind == SCREEN_PIXELS && pixel_bytes <= MAX_PIXEL_BYTES) {
		columns = screen.pixels.width / CELL_WIDTH;
		rows = screen.pixels.height / CELL_HEIGHT;
		physical_clear(screen.pixels.address,
			       (uint64_t)screen.pixels.height * screen.pixels.line_bytes);
	}
}

/* A pixel with every bit set is white, whatever the order of its colours. */
static void draw(uint64_t cell, char character)
{
	phys_t corner = screen.pixels.address + cell % columns * CELL_WIDTH * pixel_bytes +
			cell / columns * CELL_HEIGHT * screen.pixels.line_bytes;
	uint8_t line[CELL_WIDTH * MAX_PIXEL_BYTES];

	for (uint64_t y = 0; y < CELL_HEIGHT; y++) {
		for (uint64_t x = 0; x < CELL_WIDTH; x++) {
			bool is_lit =
				font_has_dot(character, x / PIXELS_PER_DOT, y / PIXELS_PER_DOT);

			memset(line + x * pixel_bytes, is_lit ? 0xff : 0, pixel_bytes);
		}
		physical_write(corner + y * screen.pixels.line_bytes, line,
			       CELL_WIDTH * pixel_bytes);
	}
}

static void show(char character)
{
	uint64_t cell = next_cell++ % (columns * rows);
	uint16_t text = GREY_ON_BLACK | (uint8_t)character;

	if (screen.kind == SCREEN_TEXT)
		physical_write(TEXT_ADDRESS + cell * sizeof(text), &text, sizeof(text));
	else
		draw(cell, character);
}

void screen_write(const char *text, size_t length)
{
	for (size_t i = 0; columns && rows && i < length; i++) {
		if (text[i] != '\n')
			show(text[i]);
		while (text[i] == '\n' && next_cell % columns)
			show(' ');
	}
}
