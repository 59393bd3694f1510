#include "protocol/tree/attributes.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"

/* Overlays, rootless engines and file servers take these for orders, or for owners and modes. */
static const char *const obeyed_prefixes[] = {
	"user.overlay.",  "user.fuseoverlayfs.",     "user.containers.",
	"user.virtiofs.", "user.rootlesscontainers",
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_access_list(const char *name)
{
	return !strcmp(name, "system.posix_acl_access") ||
	       !strcmp(name, "system.posix_acl_default");
}

/* An access list gives no more than a mode can. Capabilities and labels are the host's to give. */
static bool is_harmless(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(obeyed_prefixes); i++)
		if (starts_with(name, obeyed_prefixes[i]))
			return false;
	return starts_with(name, "user.") || is_access_list(name);
}

void tree_attributes_set(const struct xattr_list *list, struct xattr_holder holder, bool is_trusted,
			 const char *path, struct tree_notes *notes)
{
	struct xattr each;

	/* Access lists come last, since one may take away the right to set the others. */
	for (int is_last = 0; is_last < 2; is_last++)
		for (size_t position = 0; xattr_list_next(list, &position, &each);) {
			if (is_access_list(each.name) != is_last)
				continue;
			if (!is_trusted && !is_harmless(each.name))
				tree_note(notes,
					  "%.200s: the attribute %.100s does not leave a zone",
					  path, each.name);
			else if (xattr_set(holder, &each) < 0)
				tree_note(notes, "%.200s: cannot keep the attribute %.100s: %s",
					  path, each.name, strerror(errno));
		}
}
