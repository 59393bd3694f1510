/* The first serial port, and the screen. */
#include "boot/screen.h"
#include "machine/image.h"
#include "machine/machine.h"

#define UART_DATA 0x3f8
#define UART_INTERRUPTS 0x3f9
#define UART_LINE_CONTROL 0x3fb
#define UART_LINE_STATUS 0x3fd
#define LINE_DIVISOR_LATCH 0x80
#define LINE_8N1 0x03
#define STATUS_CAN_SEND 0x20
#define DIVISOR_115200_BAUD 1

/* A missing or stuck port must not stop the boot. */
#define MAX_UART_POLLS 100000

void console_init(void)
{
	port_write(UART_LINE_CONTROL, LINE_DIVISOR_LATCH);
	port_write(UART_DATA, DIVISOR_115200_BAUD);
	port_write(UART_INTERRUPTS, 0);
	port_write(UART_LINE_CONTROL, LINE_8N1);
	port_write(UART_INTERRUPTS, 0);
}

static void send(char character)
{
	for (unsigned i = 0; i < MAX_UART_POLLS; i++) {
		if (port_read(UART_LINE_STATUS) & STATUS_CAN_SEND)
			break;
	}
	port_write(UART_DATA, character);
}

/* The serial port comes first, in case it is the window that is broken. */
void console_write(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '\n')
			send('\r');
		send(text[i]);
	}
	screen_write(text, length);
}
