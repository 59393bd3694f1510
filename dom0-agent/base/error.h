/*
 * Errors that gain context on the way up. Only main prints them. A message is one printable line
 * (printable.h), whoever chose the names in it.
 */
#ifndef ALCOVE_BASE_ERROR_H
#define ALCOVE_BASE_ERROR_H

#define ERROR_MESSAGE_BYTES 1024

struct error {
	int code; /* an errno value, for callers that tell causes apart */
	char message[ERROR_MESSAGE_BYTES];
};

/* Each returns -1, so that a failing function can end with "return error_set(...)". */
int error_set(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Takes the code from errno, and appends its text. */
int error_from_errno(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Puts "context: " before the message. */
int error_wrap(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
