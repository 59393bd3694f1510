/* Shows a container's memory and OOM kills in the stand-in's cgroup, where engines read them. */
#ifndef ALCOVE_OCI_USAGE_WATCH_H
#define ALCOVE_OCI_USAGE_WATCH_H

/* While dom0's /dev is in sight. */
void usage_watch_open(void);

/* A thread. target is the container's "zone" and "process". */
void *usage_watch_run(void *target);

/* For a container that an OOM kill has ended. */
void usage_watch_end_by_oom_kill(void);

#endif
