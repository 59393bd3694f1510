/* Variables that release their resource when they go out of scope. Always initialise them. */
#ifndef ALCOVE_BASE_SCOPE_H
#define ALCOVE_BASE_SCOPE_H

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define scoped_fd __attribute__((cleanup(scope_close)))
#define scoped_memory __attribute__((cleanup(scope_free)))

static inline void scope_close(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

static inline void scope_free(void *pointer)
{
	free(*(void **)pointer);
}

/* Moves a descriptor out of its scoped variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#endif
