/* The terminal that the CLI itself runs in. */
#ifndef ALCOVE_CLI_TERMINAL_H
#define ALCOVE_CLI_TERMINAL_H

#include <alcove/init.h>
#include <stdbool.h>

/* Returns false if no standard stream is a terminal. */
bool terminal_read_window(struct alcove_window *window);

/* Passes every key on standard input through, until terminal_restore(). */
void terminal_make_raw(void);
void terminal_restore(void);

#endif
