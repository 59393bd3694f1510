/*
 * A file's extended attributes in one run of bytes. Each is the length of its value as a uint32_t,
 * its name with a NUL, and its value.
 */
#ifndef ALCOVE_BASE_XATTR_LIST_H
#define ALCOVE_BASE_XATTR_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define scoped_xattr_list __attribute__((cleanup(xattr_list_free)))

struct xattr {
	const char *name;
	const void *value;
	size_t length;
};

/* Starts zeroed. */
struct xattr_list {
	char *bytes;
	size_t length;
};

void xattr_list_add(struct xattr_list *list, const struct xattr *attribute);
void xattr_list_free(struct xattr_list *list);

/* Steps past the one at *position. Returns false at the end, or short of it at damage. */
bool xattr_list_next(const struct xattr_list *list, size_t *position, struct xattr *attribute);

/*
 * An open file; or, for a link or a node, which must not be opened, a name in an open folder. A
 * link is not followed. A name is for programs with one thread: it moves the working directory
 * for a moment.
 */
struct xattr_holder {
	int fd;
	const char *name;
};

/* These return 0, or -1 with errno. A failed read still adds all that it could get. */
int xattr_list_read(struct xattr_list *list, struct xattr_holder holder);
int xattr_set(struct xattr_holder holder, const struct xattr *attribute);

#endif
