/* What "load" is given, an archive or a folder, as files to be found by name. */
#ifndef ALCOVE_IMAGE_BUNDLE_H
#define ALCOVE_IMAGE_BUNDLE_H

#include "image/extent.h"
#include "image/store.h"

#define scoped_bundle __attribute__((cleanup(bundle_close)))

struct bundle {
	int input; /* borrowed */
	bool is_folder;
	int spool; /* nameless, in the store */
	struct member *members;
	size_t member_count;
};

/* Needs closing even if it fails. */
int bundle_open(struct bundle *bundle, const struct store *store, int input, struct error *error);
void bundle_close(struct bundle *bundle);

/* The caller closes the extent's descriptor. Fails with ENOENT if there is no such file. */
int bundle_find(const struct bundle *bundle, const char *name, struct extent *extent,
		struct error *error);

/* Returns a small file's text, to be freed. */
char *bundle_read(const struct bundle *bundle, const char *name, size_t *length,
		  struct error *error);

#endif
