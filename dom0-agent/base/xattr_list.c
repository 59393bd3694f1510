#include "base/xattr_list.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/memory.h"
#include "base/scope.h"

void xattr_list_add(struct xattr_list *list, const struct xattr *attribute)
{
	size_t name_bytes = strlen(attribute->name) + 1;
	uint32_t length = (uint32_t)attribute->length;

	list->bytes =
		memory_resize(list->bytes, list->length + sizeof(length) + name_bytes + length);

	char *end = mempcpy(list->bytes + list->length, &length, sizeof(length));

	end = mempcpy(end, attribute->name, name_bytes);
	if (length)
		memcpy(end, attribute->value, length);
	list->length = (size_t)(end - list->bytes) + length;
}

void xattr_list_free(struct xattr_list *list)
{
	free(list->bytes);
	*list = (struct xattr_list){0};
}

bool xattr_list_next(const struct xattr_list *list, size_t *position, struct xattr *attribute)
{
	size_t left = list->length - *position;
	uint32_t length;

	if (left <= sizeof(length))
		return false;
	memcpy(&length, list->bytes + *position, sizeof(length));
	left -= sizeof(length);

	const char *name = list->bytes + *position + sizeof(length);
	size_t name_bytes = strnlen(name, left) + 1;

	if (name_bytes > left || length > left - name_bytes)
		return false;
	*attribute = (struct xattr){name, name + name_bytes, length};
	*position += sizeof(length) + name_bytes + length;
	return true;
}

/* The working directory that a holder's name has displaced. */
struct detour {
	bool is_taken;
	int way_back; /* -1 if it could not be searched, and so was of no use */
};

/* Before Linux 6.13 no call for attributes takes a folder and a name, and there may be no /proc. */
static int begin_detour(struct detour *detour, struct xattr_holder holder)
{
	if (!holder.name || holder.fd == AT_FDCWD)
		return 0;
	*detour = (struct detour){true, open(".", O_PATH | O_CLOEXEC)};
	return fchdir(holder.fd);
}

static void end_detour(const struct detour *detour)
{
	int saved = errno;

	if (detour->is_taken && detour->way_back >= 0) {
		(void)!fchdir(detour->way_back);
		close(detour->way_back);
	}
	errno = saved;
}

static ssize_t list_names(struct xattr_holder holder, char *names, size_t capacity)
{
	return holder.name ? llistxattr(holder.name, names, capacity)
			   : flistxattr(holder.fd, names, capacity);
}

int xattr_list_read(struct xattr_list *list, struct xattr_holder holder)
{
	__attribute__((cleanup(end_detour))) struct detour detour = {0};
	int failure = 0;

	if (begin_detour(&detour, holder) < 0)
		return -1;

	/* Most files have none, and asking only for the size spares both sides a large buffer. */
	ssize_t names_bytes = list_names(holder, NULL, 0);

	if (names_bytes <= 0)
		return !names_bytes || errno == ENOTSUP ? 0 : -1;

	scoped_memory char *names = memory_resize(NULL, XATTR_LIST_MAX + XATTR_SIZE_MAX);
	char *value = names + XATTR_LIST_MAX;

	names_bytes = list_names(holder, names, XATTR_LIST_MAX);
	if (names_bytes < 0)
		return -1;
	for (const char *name = names; name < names + names_bytes; name += strlen(name) + 1) {
		ssize_t length = holder.name ? lgetxattr(holder.name, name, value, XATTR_SIZE_MAX)
					     : fgetxattr(holder.fd, name, value, XATTR_SIZE_MAX);

		if (length >= 0)
			xattr_list_add(list, &(struct xattr){name, value, (size_t)length});
		else if (errno != ENODATA)
			failure = errno;
	}
	errno = failure;
	return failure ? -1 : 0;
}

int xattr_set(struct xattr_holder holder, const struct xattr *attribute)
{
	__attribute__((cleanup(end_detour))) struct detour detour = {0};

	if (!holder.name)
		return fsetxattr(holder.fd, attribute->name, attribute->value, attribute->length,
				 0);
	if (begin_detour(&detour, holder) < 0)
		return -1;
	return lsetxattr(holder.name, attribute->name, attribute->value, attribute->length, 0);
}
