/* The input is a zone's export. If it passes, it is applied by force to a small tree. */
#include "review/export.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"
#include "review/apply.h"
#include "review/compare.h"
#include "review/hazards.h"

#define scoped_review __attribute__((cleanup(review_close)))

static const char *const folders[] = {"outside", "tree", "tree/d", "tree/d/covered", "tree/e"};
static const char *const files[] = {"tree/f", "tree/e/f"};
static const char *const guarded[] = {"outside/f", "tree/key", "tree/d/key", "tree/d/covered/f"};

static struct stat plant(int top, const char *path)
{
	scoped_fd int fd = openat(top, path, O_WRONLY | O_CREAT | O_EXCL, 0644);
	struct stat status;

	REQUIRE(write(fd, "old", 3) == 3 && !fstat(fd, &status));
	return status;
}

static void check_untouched(int top, const char *path, const struct stat *before)
{
	struct stat now;

	REQUIRE(!fstatat(top, path, &now, AT_SYMLINK_NOFOLLOW));
	REQUIRE(now.st_ino == before->st_ino && now.st_mode == before->st_mode &&
		now.st_size == before->st_size && now.st_nlink == 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static void check_and_remove(int at, const char *name)
{
	struct stat status;

	REQUIRE(!fstatat(at, name, &status, AT_SYMLINK_NOFOLLOW));

	mode_t mode = status.st_mode;

	REQUIRE((S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) && !(mode & (S_ISUID | S_ISGID)));
	REQUIRE(strstr(name, REVIEW_DRAFT_PREFIX) != name);
	if (S_ISDIR(mode)) {
		REQUIRE(!fchmodat(at, name, S_IRWXU, 0));

		DIR *folder = fdopendir(openat(at, name, O_DIRECTORY));

		for (const struct dirent *entry; (entry = readdir(folder));)
			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				check_and_remove(dirfd(folder), entry->d_name);
		closedir(folder);
	}
	REQUIRE(!unlinkat(at, name, S_ISDIR(mode) ? AT_REMOVEDIR : 0));
}

static void check_path(const struct item *item)
{
	scoped_memory char *framed = memory_printf("/%s/", item->path);

	REQUIRE(!strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../"));
	REQUIRE(!item->mount && !item->parent == !strchr(item->path, '/'));
	REQUIRE(!item->parent ||
		(item->parent < item && review_is_within(item->parent->path, item->path)));
}

/* Only root may look into every folder that the export asks for. */
static bool passes(int result, const struct error *error)
{
	REQUIRE(!result || (error->code == EACCES && geteuid()));
	return !result;
}

static bool look(struct review *review, const cJSON *job, const struct input *export)
{
	FILE *stream = fmemopen((void *)export->bytes, export->length, "r");
	struct error error;

	REQUIRE(stream && !review_open(review, job, &error));
	review->spool = memfd_create("spool", 0);

	int result = export_read(review, stream, &error);

	(void)fclose(stream);
	REQUIRE(!result || error.code == EBADMSG || error.code == EPIPE);
	if (result)
		return false;
	for_each(item, review->items)
		check_path(item);
	return passes(compare_with_host(review, &error), &error);
}

static void apply_and_look_again(const char *top, const struct input *export)
{
	scoped_memory char *text = memory_printf(
		"{\"action\":%d,\"hide\":[\"key\"],\"reviews\":[{\"source\":\"%s/tree\","
		"\"covered\":[\"d/covered\"]}]}",
		REVIEW_APPLY, top);
	scoped_json cJSON *job = cJSON_Parse(text);
	scoped_review struct review first = {.spool = -1}, second = {.spool = -1};
	struct error error;

	if (!look(&first, job, export))
		return;
	for_each(item, first.items) {
		(void)hazards_find(&first, item);
		if (item->is_blocked)
			return;
	}
	if (!passes(apply_changes(&first, &error), &error) || !look(&second, job, export))
		return;
	for_each(item, second.items)
		REQUIRE(!item->status);
}

FUZZ(input)
{
	char path[] = "/dev/shm/alcove-fuzz-XXXXXX";
	scoped_fd int top = mkdtemp(path) ? open(path, O_DIRECTORY) : -1;
	struct stat before[ARRAY_LENGTH(guarded)];

	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
		REQUIRE(!mkdirat(top, folders[i], 0755));
	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		plant(top, files[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(guarded); i++)
		before[i] = plant(top, guarded[i]);
	REQUIRE(!symlinkat("../outside", top, "tree/l"));
	apply_and_look_again(path, input);
	REQUIRE(!fchmodat(top, "tree/d", S_IRWXU, 0));
	for (size_t i = 0; i < ARRAY_LENGTH(guarded); i++)
		check_untouched(top, guarded[i], &before[i]);
	REQUIRE(!unlinkat(top, "outside/f", 0) && !unlinkat(top, "outside", AT_REMOVEDIR));
	check_and_remove(top, "tree");
	REQUIRE(!rmdir(path));
}
