#include "vmm/devices/console.h"

#include <errno.h>
#include <linux/serial_reg.h>
#include <linux/virtio_ids.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define QUEUE_RECEIVE 0
#define QUEUE_TRANSMIT 1
/* Linux fills the unused receive queue with a page and a doorbell for each place. */
#define RECEIVE_QUEUE_SIZE 2
#define TRANSMIT_QUEUE_SIZE 8
#define MAX_WRITE_BYTES 4096

#define PANIC_BEGINS "Kernel panic - not syncing"
#define PANIC_HANGS "---[ end Kernel panic"
#define EARLY_PANIC "PANIC: early exception"

static void end_line(struct console *console)
{
	console->line[console->line_length] = '\0';
	const char *panic =
		strstr(console->line, PANIC_BEGINS) ?: strstr(console->line, EARLY_PANIC);

	if (panic && !console->cause[0])
		(void)snprintf(console->cause, sizeof(console->cause), "%.*s",
			       (int)strcspn(panic, "\n"), panic);
	/* A full disk must not hide why the zone stopped, so a failure is not fatal here. */
	if (console->log)
		(void)zone_log_append(console->log, STREAM_STDOUT, console->line,
				      console->line_length);
	console->line_length = 0;
}

static void put(struct console *console, const char *bytes, size_t length)
{
	throttle_charge(&console->throttle, length);
	for (size_t i = 0; i < length; i++) {
		if (bytes[i] != '\r')
			console->line[console->line_length++] = bytes[i];
		if (bytes[i] == '\n' || console->line_length == CONSOLE_LINE_BYTES - 1)
			end_line(console);
	}
}

static ssize_t serve(struct virtio_device *device, struct chain *chain, struct error *error)
{
	char bytes[MAX_WRITE_BYTES];
	size_t length = chain->readable.bytes;

	if (length > sizeof(bytes))
		return error_set(error, EPROTO, "a console write is too long");
	buffers_read(&chain->readable, bytes, length);
	put((struct console *)device, bytes, length);
	return 0;
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	return queue == QUEUE_TRANSMIT ? virtio_serve(device, queue, serve, error) : 0;
}

void console_init(struct console *console)
{
	static const struct virtio_kind kind = {
		VIRTIO_ID_CONSOLE,
		{[QUEUE_RECEIVE] = RECEIVE_QUEUE_SIZE, [QUEUE_TRANSMIT] = TRANSMIT_QUEUE_SIZE},
		notify};

	*console = (struct console){.device.kind = &kind};
}

uint8_t console_serial_read(const struct console *console, unsigned int offset)
{
	if (offset == UART_LSR)
		return UART_LSR_THRE | UART_LSR_TEMT;
	return offset == UART_LCR ? console->line_control : 0;
}

int console_serial_write(struct console *console, unsigned int offset, uint8_t value,
			 struct error *error)
{
	if (offset == UART_LCR)
		console->line_control = value;
	if (offset != UART_TX || (console->line_control & UART_LCR_DLAB))
		return 0;
	put(console, (const char *)&value, 1);
	if (value == '\n' &&
	    (strstr(console->line, PANIC_HANGS) || strstr(console->line, EARLY_PANIC)))
		return error_set(error, ECANCELED, "%s", console->cause);
	return 0;
}

void console_note(struct console *console, const char *text)
{
	static const char prefix[] = "alcove: ";

	put(console, prefix, strlen(prefix));
	put(console, text, strlen(text));
	put(console, "\n", 1);
}

void console_close(struct console *console, const char *last_words)
{
	if (console->line_length)
		put(console, "\n", 1);
	if (*last_words)
		console_note(console, last_words);
}
