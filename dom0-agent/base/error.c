#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/printable.h"

static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
{
	char text[ERROR_MESSAGE_BYTES];

	/* Through a copy, because the cause or an argument may be the old message. */
	(void)vsnprintf(text, sizeof(text), format, arguments);
	size_t used = strlen(text);

	if (*cause)
		(void)snprintf(text + used, sizeof(text) - used, ": %s", cause);
	printable_copy(error->message, sizeof(error->message), text);
}

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list arguments;

	error->code = code;
	va_start(arguments, format);
	compose(error, "", format, arguments);
	va_end(arguments);
	return -1;
}

int error_from_errno(struct error *error, const char *format, ...)
{
	va_list arguments;

	error->code = errno;
	va_start(arguments, format);
	compose(error, strerror(error->code), format, arguments);
	va_end(arguments);
	return -1;
}

int error_wrap(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(error, error->message, format, arguments);
	va_end(arguments);
	return -1;
}
