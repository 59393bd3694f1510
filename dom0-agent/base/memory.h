/*
 * Allocation for programs that are safe to restart, and so abort when memory runs out. No call
 * returns NULL.
 */
#ifndef ALCOVE_BASE_MEMORY_H
#define ALCOVE_BASE_MEMORY_H

#include <stddef.h>

void *memory_zeroed(size_t bytes) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t bytes) __attribute__((returns_nonnull));
char *memory_printf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

#endif
