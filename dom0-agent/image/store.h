/*
 * The store's files, each named after a digest. A file is written as NAME.part and renamed once it
 * is whole and on disk, so a kill leaves at most files that no image lists.
 *
 * Locks are flock()s, which die with their holder. A file's writer holds it exclusively. Whoever
 * means to list a file holds it shared, which hides it from the sweep. The store's own lock covers
 * claims, renames, sweeps and index.json, and nobody waits for a file while holding it. A disk's
 * writer may wait for a blob, never the other way round.
 */
#ifndef ALCOVE_IMAGE_STORE_H
#define ALCOVE_IMAGE_STORE_H

#include "base/digest.h"
#include "base/json.h"

#define STORE_BLOBS "blobs"
#define STORE_DISKS "disks"

struct store {
	char *path; /* absolute */
	int fd;
};

#define scoped_store_file __attribute__((cleanup(store_release)))

struct store_file {
	int fd;
	bool is_complete; /* if not, the holder is its writer, and it may hold an earlier attempt */
	char path[sizeof(STORE_BLOBS) + DIGEST_HEX_LENGTH + 1];
};

/* Makes the store if there is none. */
int store_open(struct store *store, const char *path, struct error *error);
void store_close(struct store *store);

/* Returns a descriptor whose closing unlocks the store. */
int store_lock(const struct store *store, struct error *error);

/* Holds the file, first waiting for anyone else who is writing it. */
int store_claim(const struct store *store, const char *folder, const struct digest *digest,
		struct store_file *file, struct error *error);
/* The same, but an outdated file counts as missing. It stays until publishing replaces it. */
int store_claim_current(const struct store *store, const char *folder, const struct digest *digest,
			bool (*is_outdated)(int fd), struct store_file *file, struct error *error);
int store_publish(const struct store *store, struct store_file *file, struct error *error);
void store_release(struct store_file *file);

/* Removes the files that nobody holds and whose digest is no key in listed. Needs the lock. */
void store_sweep(const struct store *store, const char *folder, const cJSON *listed);

/* Replaces a small file durably, even on a full disk. Needs the lock. */
int store_replace(const struct store *store, const char *name, const char *text,
		  struct error *error);

/* For a write that failed with errno set. */
int store_write_error(struct error *error);

#endif
