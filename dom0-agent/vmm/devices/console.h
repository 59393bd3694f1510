/*
 * The kernel's console, output only: a virtio console, and for what happens before that is up, as
 * much of a serial port as "earlyprintk" needs. Both share the virtio device's lock.
 */
#ifndef ALCOVE_VMM_CONSOLE_H
#define ALCOVE_VMM_CONSOLE_H

#include "base/throttle.h"
#include "protocol/zone_log.h"
#include "vmm/devices/virtio.h"

#define CONSOLE_LINE_BYTES 512
#define CONSOLE_CAUSE_BYTES 160

struct console {
	struct virtio_device device;
	struct zone_log_writer *log; /* or NULL */
	struct throttle throttle;    /* charged here, and awaited with no lock held */
	uint8_t line_control;
	char line[CONSOLE_LINE_BYTES];
	size_t line_length;
	char cause[CONSOLE_CAUSE_BYTES]; /* the first line that announced a panic, or empty */
};

void console_init(struct console *console);

uint8_t console_serial_read(const struct console *console, unsigned int offset);

/* Fails when the kernel says that it has given up: that early, it hangs rather than reboots. */
int console_serial_write(struct console *console, unsigned int offset, uint8_t value,
			 struct error *error);

/* Adds a line of the VMM's own. */
void console_note(struct console *console, const char *text);

/* Ends the log with the VMM's own line, after whatever the kernel left unfinished. */
void console_close(struct console *console, const char *last_words);

#endif
