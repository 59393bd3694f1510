/*
 * The image's file tree, in memory, as the layers so far leave it. Paths are as unpacker_clean_path
 * leaves them. Symbolic links before a path's last name are followed, and never lead above the
 * root.
 */
#ifndef ALCOVE_IMAGE_FLATTEN_TREE_H
#define ALCOVE_IMAGE_FLATTEN_TREE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct attributes {
	uint32_t uid;
	uint32_t gid;
	uint32_t mtime;
	uint16_t mode;		  /* with the type */
	struct xattr_set *xattrs; /* or NULL */
};

struct node {
	struct attributes attributes;
	uint32_t link_count;
	union {
		void *children; /* a tsearch() tree of struct dentry */
		struct file_data *data;
		char *target;
		uint32_t device;
	};
	uint64_t inode_reference;
	uint32_t inode_number;
	bool is_written;
};

/* A name in a folder. */
struct dentry {
	const char *name;
	struct node *node;
	struct dentry *parent;
	uint16_t depth;
	uint16_t layer;		/* the last to add it, or anything beneath it */
	uint16_t cleared_layer; /* the last to clear what lower layers had put in it */
};

struct tree {
	struct dentry root;
	uint16_t layer; /* being applied, from 1 */
	uint32_t entries_made;
	uint64_t link_bytes_followed;
	void (*discard)(void *context, struct file_data *data); /* once a file has no name left */
	void *context;
};

void tree_init(struct tree *tree, void (*discard)(void *context, struct file_data *data),
	       void *context);
void tree_release(struct tree *tree);

/*
 * Makes missing parents, and replaces what was at the path, except that a folder over a folder
 * keeps its contents. The caller fills in the node's data, target (to be freed) or device.
 */
struct node *tree_add(struct tree *tree, const char *path, const struct attributes *attributes,
		      struct error *error);
int tree_add_hard_link(struct tree *tree, const char *path, const char *target,
		       struct error *error);

/* These remove only what lower layers added: the path itself, or all that is in its folder. */
int tree_white_out(struct tree *tree, const char *path, struct error *error);
int tree_clear_parent(struct tree *tree, const char *path, struct error *error);

/* Returns a folder's entries sorted by their bytes, then NULL. The array is to be freed. */
struct dentry **tree_list(const struct dentry *folder);

#endif
