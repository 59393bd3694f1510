/* Finds USER[:GROUP] in an image's own files, by runc's rules. */
#ifndef ALCOVE_INIT_CONTAINER_USER_H
#define ALCOVE_INIT_CONTAINER_USER_H

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

struct user {
	uid_t uid;
	gid_t gid;
	gid_t *groups; /* gid first */
	size_t group_count;
	char *home;
};

/* A file that the image lacks is NULL. Call user_free() whether or not this fails. */
int user_resolve(struct user *user, const char *wanted, FILE *passwd, FILE *group,
		 struct error *error);

/* The same, with the files beneath that root, or with AT_FDCWD the process's own. */
int user_find(struct user *user, const char *wanted, int root, struct error *error);

void user_free(struct user *user);

/* These two read the caller's own root. A user with no name gets the number; it is to be freed. */
int user_join_group(struct user *user, const char *wanted, struct error *error);
char *user_name_of(uid_t uid);

#endif
