#include "share/fs/covers.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

static struct cover root;

const struct cover *covers_root(void)
{
	return &root;
}

const struct cover *covers_find(const struct cover *folder, const char *name)
{
	const struct cover *child = folder ? folder->children : NULL;

	while (child && strcmp(child->name, name) != 0)
		child = child->next;
	return child;
}

static struct cover *find_or_add(struct cover *folder, const char *name)
{
	struct cover *child = (struct cover *)covers_find(folder, name);

	if (child)
		return child;
	child = memory_zeroed(sizeof(*child) + strlen(name) + 1);
	stpcpy(child->name, name);
	child->next = folder->children;
	return folder->children = child;
}

void covers_add(const char *path, bool is_hidden)
{
	scoped_memory char *copy = memory_printf("%s", path);
	struct cover *place = &root;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		place = find_or_add(place, name);
	place->is_hidden |= is_hidden;
}

static void free_children(struct cover *folder)
{
	for (struct cover *child; (child = folder->children); free(child)) {
		folder->children = child->next;
		free_children(child);
	}
}

void covers_clear(void)
{
	free_children(&root);
}
