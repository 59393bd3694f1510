/*
 * The seccomp filter of a container that names none. It refuses what Docker's default profile
 * refuses. It is a short search over runs of call numbers, since the kernel compiles it at each
 * start.
 */
#ifndef ALCOVE_INIT_CONTAINER_CALL_FILTER_H
#define ALCOVE_INIT_CONTAINER_CALL_FILTER_H

#include <linux/filter.h>
#include <stdint.h>

/* As far as a jump reaches. */
#define CALL_FILTER_MAX_LENGTH 256

/* The program is for that bounding set of capabilities, and lies in the buffer. */
struct sock_fprog call_filter_build(uint64_t capabilities,
				    struct sock_filter buffer[CALL_FILTER_MAX_LENGTH]);

#endif
