/* For copying a tree so that the names of one file stay the names of one file. */
#ifndef ALCOVE_BASE_HARD_LINKS_H
#define ALCOVE_BASE_HARD_LINKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define scoped_hard_links __attribute__((cleanup(hard_links_free)))

/* The files with several names that a walk has met. Starts zeroed. */
struct hard_links {
	void *files;
	uint32_t count;
};

struct linked_file {
	/* A file server may give two files one number, so the size and time must agree too. */
	uint64_t identity[5];
	uint32_t number; /* from 1, in the order of meeting */
	uint32_t meetings;
	char first_path[];
};

/* Returns NULL for a folder, and for a file with one name. */
const struct linked_file *hard_links_meet(struct hard_links *links, const struct stat *status,
					  const char *path);
void hard_links_free(struct hard_links *links);

/*
 * Opens the folder that holds a relative path's last name, following no link on the way. Returns -1
 * with errno set if it cannot.
 */
int hard_links_open_holder(int root, const char *path, const char **last_name);

#endif
