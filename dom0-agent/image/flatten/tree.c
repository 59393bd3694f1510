#include "image/flatten/tree.h"

#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"

static const struct attributes implied_folder = {.mode = S_IFDIR | 0755};

struct walk {
	struct tree *tree;
	struct dentry *at; /* NULL once the path has led nowhere */
	bool makes_folders;
	int links_followed;
};

static bool is_folder(const struct dentry *entry)
{
	return S_ISDIR(entry->node->attributes.mode);
}

static int compare_entries(const void *one, const void *other)
{
	return strcmp(((const struct dentry *)one)->name, ((const struct dentry *)other)->name);
}

static struct dentry *find_child(const struct dentry *folder, const char *name)
{
	struct dentry **found =
		tfind(&(struct dentry){.name = name}, &folder->node->children, compare_entries);

	return found ? *found : NULL;
}

struct listing {
	struct dentry **entries; /* NULL while counting */
	size_t count;
};

static void list_child(const void *slot, VISIT visit, void *context)
{
	struct listing *listing = context;

	if (visit != postorder && visit != leaf)
		return;
	if (listing->entries)
		listing->entries[listing->count] = *(struct dentry *const *)slot;
	listing->count++;
}

struct dentry **tree_list(const struct dentry *folder)
{
	struct listing listing = {0};

	twalk_r(folder->node->children, list_child, &listing);
	listing = (struct listing){memory_zeroed((listing.count + 1) * sizeof(void *)), 0};
	twalk_r(folder->node->children, list_child, &listing);
	return listing.entries;
}

static struct node *new_node(const struct attributes *attributes)
{
	struct node *node = memory_zeroed(sizeof(*node));

	node->attributes = *attributes;
	return node;
}

static void remove_entry(struct tree *tree, struct dentry *entry);

static void drop_node(struct tree *tree, struct dentry *entry)
{
	struct node *node = entry->node;

	if (--node->link_count)
		return;
	if (is_folder(entry)) {
		scoped_memory struct dentry **children = tree_list(entry);

		for (struct dentry **child = children; *child; child++)
			remove_entry(tree, *child);
	} else if (S_ISLNK(node->attributes.mode)) {
		free(node->target);
	} else if (S_ISREG(node->attributes.mode) && node->data) {
		tree->discard(tree->context, node->data);
	}
	free(node);
}

static void remove_entry(struct tree *tree, struct dentry *entry)
{
	tdelete(entry, &entry->parent->node->children, compare_entries);
	drop_node(tree, entry);
	free(entry);
}

static void mark_as_upper(const struct tree *tree, struct dentry *entry)
{
	for (; entry && entry->layer != tree->layer; entry = entry->parent)
		entry->layer = tree->layer;
}

static int check_room(struct tree *tree, const struct dentry *folder, const char *name,
		      struct error *error)
{
	if (strlen(name) > NAME_MAX)
		return error_set(error, ENAMETOOLONG, "a name is longer than %d bytes", NAME_MAX);
	if (folder->depth == MAX_FOLDER_DEPTH)
		return error_set(error, ELOOP, "folders nest deeper than the limit of %d",
				 MAX_FOLDER_DEPTH);
	if (++tree->entries_made > MAX_IMAGE_FILES)
		return error_set(error, E2BIG, "the image has more files than the limit of %d",
				 MAX_IMAGE_FILES);
	return 0;
}

static struct dentry *attach(struct tree *tree, struct dentry *folder, const char *name,
			     struct node *node)
{
	struct dentry *old = find_child(folder, name);
	size_t name_bytes = strlen(name) + 1;
	struct dentry *entry = memory_zeroed(sizeof(*entry) + name_bytes);

	entry->name = memcpy(entry + 1, name, name_bytes);
	entry->node = node;
	entry->parent = folder;
	entry->depth = folder->depth + 1;
	node->link_count++; /* first, since the old entry may be the node's only other name */
	if (old)
		remove_entry(tree, old);
	if (!tsearch(entry, &folder->node->children, compare_entries))
		abort();
	mark_as_upper(tree, entry);
	return entry;
}

static int walk_along(struct walk *walk, const char *path, size_t length, struct error *error);

static int follow_link(struct walk *walk, const char *target, struct error *error)
{
	if (++walk->links_followed > MAX_LINKS_FOLLOWED)
		return error_set(error, ELOOP, "its path runs through a loop of symbolic links");
	walk->tree->link_bytes_followed += strlen(target);
	if (walk->tree->link_bytes_followed > MAX_LINK_BYTES_FOLLOWED)
		return error_set(error, ELOOP,
				 "the image's paths run through too many symbolic links");
	if (*target == '/')
		walk->at = &walk->tree->root;
	return walk_along(walk, target, strlen(target), error);
}

static int step(struct walk *walk, const char *name, struct error *error)
{
	if (!*name || !strcmp(name, "."))
		return 0;
	if (!strcmp(name, "..")) {
		walk->at = walk->at->parent ? walk->at->parent : walk->at;
		return 0;
	}

	struct dentry *child = find_child(walk->at, name);

	if (child && S_ISLNK(child->node->attributes.mode))
		return follow_link(walk, child->node->target, error);
	if (child && is_folder(child)) {
		walk->at = child;
		return 0;
	}
	if (!walk->makes_folders) {
		walk->at = NULL;
		return 0;
	}
	/* A lower layer's file gives way to a folder, as it would in an overlay. */
	if (child && child->layer == walk->tree->layer)
		return error_set(error, ENOTDIR, "'%s' in its path is not a folder", name);
	if (check_room(walk->tree, walk->at, name, error))
		return -1;
	walk->at = attach(walk->tree, walk->at, name, new_node(&implied_folder));
	return 0;
}

static int walk_along(struct walk *walk, const char *path, size_t length, struct error *error)
{
	scoped_memory char *copy = memory_zeroed(length + 1);

	memcpy(copy, path, length);
	for (char *rest = copy; rest && walk->at;)
		if (step(walk, strsep(&rest, "/"), error))
			return -1;
	return 0;
}

/* Without makes_folders, *folder is NULL if there is none. */
static int find_parent(struct tree *tree, const char *path, bool makes_folders,
		       struct dentry **folder, struct error *error)
{
	struct walk walk = {.tree = tree, .at = &tree->root, .makes_folders = makes_folders};
	int result = walk_along(&walk, path, (size_t)(basename(path) - path), error);

	*folder = walk.at;
	return result;
}

static int find(struct tree *tree, const char *path, struct dentry **entry, struct error *error)
{
	if (find_parent(tree, path, false, entry, error))
		return -1;
	*entry = *entry ? find_child(*entry, basename(path)) : NULL;
	return 0;
}

static struct dentry *make_parent(struct tree *tree, const char *path, struct error *error)
{
	struct dentry *folder;

	if (!*path) {
		error_set(error, ENOTDIR, "the root must be a folder");
		return NULL;
	}
	if (find_parent(tree, path, true, &folder, error) ||
	    check_room(tree, folder, basename(path), error))
		return NULL;
	return folder;
}

struct node *tree_add(struct tree *tree, const char *path, const struct attributes *attributes,
		      struct error *error)
{
	struct dentry *entry = &tree->root;

	if (*path || !S_ISDIR(attributes->mode)) {
		struct dentry *folder = make_parent(tree, path, error);

		if (!folder)
			return NULL;
		entry = find_child(folder, basename(path));
		if (!entry || !is_folder(entry) || !S_ISDIR(attributes->mode))
			return attach(tree, folder, basename(path), new_node(attributes))->node;
	}
	entry->node->attributes = *attributes;
	mark_as_upper(tree, entry);
	return entry->node;
}

int tree_add_hard_link(struct tree *tree, const char *path, const char *target, struct error *error)
{
	struct dentry *folder = make_parent(tree, path, error);
	struct dentry *original;

	if (!folder || find(tree, target, &original, error))
		return -1;
	if (!original || is_folder(original))
		return error_set(error, ENOENT, "it is a hard link to '%.200s', which is %s",
				 target, original ? "a folder" : "not in the image");
	attach(tree, folder, basename(path), original->node);
	return 0;
}

static void clear_lower(struct tree *tree, struct dentry *folder);

static void remove_lower(struct tree *tree, struct dentry *entry)
{
	if (entry->layer != tree->layer)
		remove_entry(tree, entry);
	else if (is_folder(entry))
		clear_lower(tree, entry);
}

static void clear_lower(struct tree *tree, struct dentry *folder)
{
	/* Once is enough, and a layer that repeats a marker must not cost a pass each time. */
	if (folder->cleared_layer == tree->layer)
		return;
	folder->cleared_layer = tree->layer;

	scoped_memory struct dentry **children = tree_list(folder);

	for (struct dentry **child = children; *child; child++)
		remove_lower(tree, *child);
}

int tree_white_out(struct tree *tree, const char *path, struct error *error)
{
	struct dentry *entry;

	if (find(tree, path, &entry, error))
		return -1;
	if (entry)
		remove_lower(tree, entry);
	return 0;
}

int tree_clear_parent(struct tree *tree, const char *path, struct error *error)
{
	struct dentry *folder;

	if (find_parent(tree, path, false, &folder, error))
		return -1;
	if (folder)
		clear_lower(tree, folder);
	return 0;
}

void tree_init(struct tree *tree, void (*discard)(void *context, struct file_data *data),
	       void *context)
{
	*tree = (struct tree){.root = {.name = "", .node = new_node(&implied_folder)},
			      .discard = discard,
			      .context = context};
	tree->root.node->link_count = 1;
}

void tree_release(struct tree *tree)
{
	drop_node(tree, &tree->root);
}
