/* Threads that read a served tree's folders ahead of the workload (<alcove/refresh.h>). */
#ifndef ALCOVE_INIT_STORAGE_LISTERS_H
#define ALCOVE_INIT_STORAGE_LISTERS_H

/* In a child, which ends when the server has had no work for it for a while. */
void listers_start(int tree);

#endif
