/* The hypervisor's log: a ring that dom0 reads, echoed on the console until dom0 takes that over.
 */
#ifndef HYPERVISOR_BASE_LOG_H
#define HYPERVISOR_BASE_LOG_H

#include "base/base.h"

/* One line. The format knows %s, %u, %x, %lu and %lx. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

void log_leave_console(void);

/* Copies text from *position, or from the oldest that is left, and moves *position past it. */
size_t log_read(uint64_t *position, char *text, size_t capacity);

void log_halt_on_panic(bool halts);

/*
 * For a host that cannot boot and for broken invariants; never for anything that a zone did. After
 * time to read the message it resets the host, so that GRUB can fall back.
 */
_Noreturn void panic(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define INVARIANT(condition)                                                                       \
	((condition) ? (void)0 : panic("%s:%u: %s", __FILE__, (unsigned)__LINE__, #condition))

#endif
