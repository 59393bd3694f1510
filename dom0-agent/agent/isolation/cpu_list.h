/* Sets of CPUs, written as the kernel does: "0-3,8". */
#ifndef ALCOVE_AGENT_ISOLATION_CPU_LIST_H
#define ALCOVE_AGENT_ISOLATION_CPU_LIST_H

#include <sched.h>

/* A file that is not there is the empty set. */
cpu_set_t cpu_list_read(int dir, const char *path);

/* Returns text to be freed, with a newline, so that even the empty set is a write. */
char *cpu_list_format(const cpu_set_t *set);

#endif
