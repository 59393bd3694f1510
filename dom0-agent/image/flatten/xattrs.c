#include "image/flatten/xattrs.h"

#include <linux/limits.h>
#include <search.h>
#include <sqfs/xattr.h>
#include <sqfs/xattr_writer.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/xattr_list.h"

#define NO_INDEX UINT32_MAX
#define OVERLAY_PREFIX "trusted.overlay."

struct xattr_set {
	struct xattr_list list;
	uint32_t index;
};

/* The zone's overlay would obey its own attributes; SELinux labels belong to the building host. */
static bool is_kept(const char *key)
{
	return sqfs_get_xattr_prefix_id(key) >= 0 &&
	       strncmp(key, OVERLAY_PREFIX, strlen(OVERLAY_PREFIX)) != 0 &&
	       strcmp(key, "security.selinux") != 0;
}

static int compare_sets(const void *left, const void *right)
{
	const struct xattr_list *one = &((const struct xattr_set *)left)->list,
				*other = &((const struct xattr_set *)right)->list;

	if (one->length != other->length)
		return one->length < other->length ? -1 : 1;
	return memcmp(one->bytes, other->bytes, one->length);
}

static void free_set(void *set)
{
	xattr_list_free(&((struct xattr_set *)set)->list);
	free(set);
}

/* Takes the list over. */
static struct xattr_set *share(struct xattr_pool *pool, struct xattr_list *list)
{
	struct xattr_set *set = memory_zeroed(sizeof(*set));

	*set = (struct xattr_set){*list, NO_INDEX};
	*list = (struct xattr_list){0};

	struct xattr_set **found = tsearch(set, &pool->sets, compare_sets);

	if (!found)
		abort();
	if (*found != set)
		free_set(set);
	return *found;
}

int xattrs_read(struct xattr_pool *pool, struct archive_entry *entry, struct xattr_set **set,
		struct error *error)
{
	scoped_xattr_list struct xattr_list list = {0};
	struct xattr each;

	archive_entry_xattr_reset(entry);
	while (!archive_entry_xattr_next(entry, &each.name, &each.value, &each.length)) {
		if (strlen(each.name) > XATTR_NAME_MAX || each.length > XATTR_SIZE_MAX)
			return error_set(error, E2BIG, "its attribute '%.80s' is too long",
					 each.name);
		if (is_kept(each.name))
			xattr_list_add(&list, &each);
	}
	*set = list.length ? share(pool, &list) : NULL;
	return 0;
}

int xattrs_write(struct xattr_set *set, sqfs_xattr_writer_t *writer, uint32_t *index)
{
	struct xattr each;

	*index = set ? set->index : NO_INDEX;
	if (!set || *index != NO_INDEX)
		return 0;

	int status = sqfs_xattr_writer_begin(writer, 0);

	for (size_t position = 0; !status && xattr_list_next(&set->list, &position, &each);)
		status = sqfs_xattr_writer_add(writer, each.name, each.value, each.length);
	if (!status)
		status = sqfs_xattr_writer_end(writer, &set->index);
	*index = set->index;
	return status;
}

void xattrs_release(struct xattr_pool *pool)
{
	tdestroy(pool->sets, free_set);
	pool->sets = NULL;
}
