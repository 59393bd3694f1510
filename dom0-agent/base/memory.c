#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void *checked(void *block)
{
	if (!block) {
		perror("alcove");
		abort();
	}
	return block;
}

void *memory_zeroed(size_t bytes)
{
	return checked(calloc(1, bytes ? bytes : 1));
}

void *memory_resize(void *block, size_t bytes)
{
	return checked(realloc(block, bytes ? bytes : 1));
}

char *memory_printf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}
