#include "base/log.h"

#include "base/lock.h"
#include "machine/machine.h"

#include <stdarg.h>

/* The TSC's rate is unknown: this is 10 s at 3 GHz. */
#define READING_TICKS 30000000000ULL

struct line {
	char text[240];
	size_t length;
};

static struct lock log_lock;
static char ring[16384];
static uint64_t written;
static bool console_left;
static bool halts_on_panic;

static void add_char(struct line *line, char character)
{
	/* The last byte is kept for the newline. */
	if (line->length < sizeof(line->text) - 1)
		line->text[line->length++] = character;
}

static void add_text(struct line *line, const char *text)
{
	while (*text)
		add_char(line, *text++);
}

static void add_number(struct line *line, uint64_t number, unsigned base)
{
	char digits[20];
	size_t count = 0;

	do {
		digits[count++] = "0123456789abcdef"[number % base];
		number /= base;
	} while (number);
	while (count)
		add_char(line, digits[--count]);
}

static void add_formatted(struct line *line, const char *format, va_list arguments)
{
	for (; *format; format++) {
		if (*format != '%') {
			add_char(line, *format);
			continue;
		}
		bool is_long = *++format == 'l';

		format += is_long;
		if (*format == 's')
			add_text(line, va_arg(arguments, const char *));
		else if (is_long)
			add_number(line, va_arg(arguments, uint64_t), *format == 'x' ? 16 : 10);
		else
			add_number(line, va_arg(arguments, unsigned), *format == 'x' ? 16 : 10);
	}
	line->text[line->length++] = '\n';
}

void log_line(const char *format, ...)
{
	struct line line = {0};
	va_list arguments;

	add_text(&line, "alcove: ");
	va_start(arguments, format);
	add_formatted(&line, format, arguments);
	va_end(arguments);

	lock_take(&log_lock);
	for (size_t i = 0; i < line.length; i++)
		ring[written++ % sizeof(ring)] = line.text[i];
	if (!console_left)
		console_write(line.text, line.length);
	lock_release(&log_lock);
}

void log_leave_console(void)
{
	lock_take(&log_lock);
	console_left = true;
	lock_release(&log_lock);
}

size_t log_read(uint64_t *position, char *text, size_t capacity)
{
	size_t length = 0;

	lock_take(&log_lock);
	if (written > sizeof(ring))
		*position = max_u64(*position, written - sizeof(ring));
	while (*position < written && length < capacity)
		text[length++] = ring[(*position)++ % sizeof(ring)];
	lock_release(&log_lock);
	return length;
}

void log_halt_on_panic(bool halts)
{
	halts_on_panic = halts;
}

/* Takes no lock, because this CPU may hold it. */
void panic(const char *format, ...)
{
	struct line line = {0};
	va_list arguments;

	add_text(&line, "alcove: stopped: ");
	va_start(arguments, format);
	add_formatted(&line, format, arguments);
	va_end(arguments);
	console_write(line.text, line.length);
	if (halts_on_panic)
		cpu_park();
	cpu_wait(READING_TICKS);
	machine_reset();
}
