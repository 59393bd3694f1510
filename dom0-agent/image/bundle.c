#include "image/bundle.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"
#include "image/scan.h"
#include "image/unpacker.h"
#include "image/worker.h"

static int read_table(struct bundle *bundle, int table, struct error *error)
{
	size_t length;

	lseek(table, 0, SEEK_SET);
	bundle->members = (struct member *)file_read_fd(
		table, (MAX_ARCHIVE_MEMBERS + 1) * sizeof(struct member), &length, error);
	if (!bundle->members)
		return error_wrap(error, "the archive's table");
	bundle->member_count = length / sizeof(struct member);
	for (size_t i = 0; i < bundle->member_count; i++) {
		bundle->members[i].name[MEMBER_NAME_BYTES - 1] = '\0';
		bundle->members[i].link[MEMBER_NAME_BYTES - 1] = '\0';
	}
	return 0;
}

int bundle_open(struct bundle *bundle, const struct store *store, int input, struct error *error)
{
	struct worker worker;
	struct stat status;

	*bundle = (struct bundle){.input = input, .spool = -1};
	if (fstat(input, &status))
		return error_from_errno(error, "cannot read descriptor %d", input);
	bundle->is_folder = S_ISDIR(status.st_mode);
	if (bundle->is_folder)
		return 0;

	scoped_fd int table = memfd_create("table", MFD_CLOEXEC);

	bundle->spool = openat(store->fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (table < 0 || bundle->spool < 0)
		return store_write_error(error);
	if (worker_start(&worker, SCAN_JOB, input, bundle->spool, table, error) ||
	    worker_wait(&worker, error))
		return -1;
	return read_table(bundle, table, error);
}

void bundle_close(struct bundle *bundle)
{
	scope_close(&bundle->spool);
	free(bundle->members);
}

static int report_missing(const char *name, struct error *error)
{
	return error_set(error, ENOENT, "%s is missing; is the archive or folder complete?", name);
}

/* This is root, in a folder of someone else's making: no link leads out, no device is opened. */
static int find_in_folder(int folder, const char *name, struct extent *extent, struct error *error)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
	scoped_fd int place = (int)syscall(SYS_openat2, folder, name, &how, sizeof(how));
	struct stat status;

	if (place < 0 && errno == ENOENT)
		return report_missing(name, error);
	if (place < 0 && errno == EXDEV)
		return error_set(error, EXDEV, "%s leads out of the folder", name);
	if (place < 0 || fstat(place, &status))
		return error_from_errno(error, "cannot open %s", name);
	if (!S_ISREG(status.st_mode))
		return error_set(error, EINVAL, "%s is not a regular file", name);

	scoped_memory char *path = memory_printf("/proc/self/fd/%d", place);

	*extent = (struct extent){open(path, O_RDONLY | O_CLOEXEC), 0, (uint64_t)status.st_size};
	return extent->fd < 0 ? error_from_errno(error, "cannot open %s", name) : 0;
}

/* As when unpacking, the last of a name wins. */
static const struct member *find_member(const struct bundle *bundle, const char *name)
{
	for (size_t i = bundle->member_count; i-- > 0;)
		if (!strcmp(bundle->members[i].name, name))
			return &bundle->members[i];
	return NULL;
}

static int find_in_archive(const struct bundle *bundle, const char *name, struct extent *extent,
			   struct error *error)
{
	const struct member *member = find_member(bundle, name);

	for (int links = 0; member && *member->link; links++) {
		if (links == MAX_LINKS_FOLLOWED)
			return error_set(error, ELOOP, "%s is a loop of links", name);
		member = find_member(bundle, member->link);
	}
	if (!member)
		return report_missing(name, error);

	int fd = fcntl(member->is_in_output ? bundle->spool : bundle->input, F_DUPFD_CLOEXEC, 0);

	*extent = (struct extent){fd, member->offset, member->size};
	return fd < 0 ? error_from_errno(error, "cannot open %s", name) : 0;
}

int bundle_find(const struct bundle *bundle, const char *name, struct extent *extent,
		struct error *error)
{
	scoped_memory char *path = memory_printf("%s", name);

	*extent = (struct extent){.fd = -1};
	if (!unpacker_clean_path(path))
		return error_set(error, EXDEV, "%s climbs out of the archive or folder", name);
	if (bundle->is_folder)
		return find_in_folder(bundle->input, path, extent, error);
	return find_in_archive(bundle, path, extent, error);
}

char *bundle_read(const struct bundle *bundle, const char *name, size_t *length,
		  struct error *error)
{
	struct extent extent;

	if (bundle_find(bundle, name, &extent, error))
		return NULL;

	char *text = extent_read_document(&extent, error);

	if (!text)
		error_wrap(error, "%s", name);
	*length = extent.size;
	close(extent.fd);
	return text;
}
