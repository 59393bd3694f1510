#include "image/path.h"

#include <string.h>

bool path_clean(char *path)
{
	size_t used = 0;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		size_t length = strcspn(name, "/");

		if (length == 2 && !strncmp(name, "..", 2)) {
			if (!used)
				return false;

			const char *slash = memrchr(path, '/', used);

			used = slash ? (size_t)(slash - path) : 0;
		} else if (length != 1 || *name != '.') {
			if (used)
				path[used++] = '/';
			memmove(path + used, name, length);
			used += length;
		}
		name += length;
	}
	path[used] = '\0';
	return true;
}
