/* Small files, read and written whole. Paths are relative to dir, which may be AT_FDCWD. */
#ifndef ALCOVE_BASE_FILE_H
#define ALCOVE_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Reads to the end. Returns the bytes with a NUL after them, to be freed, or NULL. */
char *file_read_fd(int fd, size_t max_bytes, size_t *length, struct error *error);

/*
 * Reads a UTF-8 file that a person may have saved: drops a byte-order mark, and refuses UTF-16 and
 * NUL bytes. Returns a string to be freed, or NULL.
 */
char *file_read_text(int dir, const char *path, size_t max_bytes, struct error *error);

/* The same for an open file. The path is for messages. */
char *file_read_text_fd(int fd, const char *path, size_t max_bytes, struct error *error);

/* Fills it from a pipe or a socket. Returns 1, 0 if that ended first, or -1 with errno set. */
int file_read_exactly(int fd, void *data, size_t length);

/* Writes all of it, or returns -1 with errno set. */
int file_write_fd(int fd, const void *data, size_t length);

/* Takes the blocks of a file's first bytes now, or returns -1 with errno set. */
int file_allocate(int fd, size_t bytes);

/* Opens it, making it for its owner alone if it is not there. Returns -1 with errno set. */
int file_create(int dir, const char *path, int flags);

/* Writes to a file that exists, such as a cgroup's. */
int file_write_text(int dir, const char *path, const char *text, struct error *error);

/*
 * Readers see the old contents or the new, even if the caller is killed. With is_durable that also
 * holds after a power cut, and dir must be the file's own directory.
 */
int file_replace(int dir, const char *name, const char *text, bool is_durable, struct error *error);

/* If set, it is called when a function here finds the disk full, and says whether to try again. */
extern bool (*file_make_room)(void);

/* Makes it, for its owner alone, if it is not there. */
int file_open_folder(const char *path, struct error *error);

/* Whether the file is also found with the case of its path's letters swapped. */
bool file_folds_case(int dir, const char *path);

/* Removes a directory that holds only files. One that is already gone is no error. */
int file_remove_directory(int dir, const char *path, struct error *error);

#endif
