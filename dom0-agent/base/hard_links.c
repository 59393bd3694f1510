#include "base/hard_links.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

static int compare_files(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(((struct linked_file *)NULL)->identity));
}

const struct linked_file *hard_links_meet(struct hard_links *links, const struct stat *status,
					  const char *path)
{
	if (S_ISDIR(status->st_mode) || status->st_nlink < 2)
		return NULL;

	size_t path_bytes = strlen(path) + 1;
	struct linked_file *file = memory_zeroed(sizeof(*file) + path_bytes);

	*file = (struct linked_file){.identity = {status->st_dev, status->st_ino, status->st_size,
						  status->st_mtim.tv_sec, status->st_mtim.tv_nsec}};
	memcpy(file->first_path, path, path_bytes);

	struct linked_file **found = tsearch(file, &links->files, compare_files);

	if (!found)
		abort();
	if (*found == file)
		file->number = ++links->count;
	else
		free(file);
	(*found)->meetings++;
	return *found;
}

void hard_links_free(struct hard_links *links)
{
	int saved = errno;

	tdestroy(links->files, free);
	*links = (struct hard_links){0};
	errno = saved;
}

int hard_links_open_holder(int root, const char *path, const char **last_name)
{
	int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);

	for (const char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		scoped_memory char *name = memory_printf("%.*s", (int)(slash - path), path);
		scoped_fd int outer = folder;

		folder = openat(outer, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	*last_name = path;
	return folder;
}
