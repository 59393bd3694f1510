/*
 * The wire format between alcove-lab and dom0: a type byte, a 32-bit little-endian length and
 * that many bytes. One connection runs one command. alcove_lab/channel.py is the other end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Linux's own limit on one argument. */
#define FRAME_CAPACITY (128 * 1024)

enum frame_type {
	/* From the client, in this order. */
	FRAME_TOKEN = 'k',
	FRAME_ARGUMENT = 'a',
	FRAME_TERMINAL = 't', /* Optional; the value of TERM. */
	FRAME_START = 's',
	/* From the client, while the command runs. */
	FRAME_STDIN = '0',  /* Empty at the end of the input. */
	FRAME_WINDOW = 'w', /* A struct winsize; also allowed before FRAME_START. */
	FRAME_INTERRUPT = 'i',
	/* From the server. */
	FRAME_GREETING = 'g',
	FRAME_STDOUT = '1',
	FRAME_STDERR = '2',
	FRAME_EXIT = 'x', /* One byte: the exit code, or 128 plus a signal. */
};

struct frame {
	enum frame_type type;
	size_t size;
	char data[FRAME_CAPACITY + 1]; /* A NUL follows the data. */
};

/* Both block, and return false once the connection is of no more use. */
bool frame_receive(int connection, struct frame *frame);
bool frame_send(int connection, enum frame_type type, const void *data, size_t size);
