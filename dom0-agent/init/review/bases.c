#include "init/review/bases.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"

/* A uint64_t for the moment, then each base with its path and a NUL. */
#define FILE_NAME "bases"
#define DRAFT_NAME "bases.new"

struct record {
	const char *path;
	struct alcove_review_base base;
	char text[];
};

static int compare(const void *one, const void *other)
{
	return strcmp(((const struct record *)one)->path, ((const struct record *)other)->path);
}

static struct record *find(const struct bases *bases, const char *path)
{
	struct record **found = tfind(&(struct record){.path = path}, &bases->tree, compare);

	return found ? *found : NULL;
}

static void set(struct bases *bases, const char *path, struct alcove_review_base base)
{
	struct record *record = find(bases, path);

	if (!record) {
		record = memory_zeroed(sizeof(*record) + strlen(path) + 1);
		record->path = memcpy(record->text, path, strlen(path));
		if (!tsearch(record, &bases->tree, compare))
			abort();
	}
	record->base = base;
}

static FILE *open_file(const struct layers *layers, const char *name, int flags, const char *mode)
{
	int fd = openat(layers->home, name, flags | O_CLOEXEC, 0600);

	return fd < 0 ? NULL : fdopen(fd, mode);
}

void bases_load(const struct layers *layers, struct bases *bases)
{
	FILE *file = open_file(layers, FILE_NAME, O_RDONLY, "r");
	scoped_memory char *path = NULL;
	struct alcove_review_base base;
	size_t room = 0;

	if (!file)
		return;
	if (fread(&bases->moment_ns, sizeof(bases->moment_ns), 1, file) == 1)
		while (fread(&base, sizeof(base), 1, file) == 1 &&
		       getdelim(&path, &room, '\0', file) > 0)
			set(bases, path, base);
	(void)fclose(file);
}

void bases_free(struct bases *bases)
{
	tdestroy(bases->tree, free);
}

struct alcove_review_base bases_find(const struct bases *bases, const char *path, uint64_t since_ns)
{
	const struct record *record = find(bases, path);

	return record ? record->base
		      : (struct alcove_review_base){since_ns, .mode = ALCOVE_BASE_UNKNOWN};
}

static void write_record(const void *node, VISIT visit, void *file)
{
	const struct record *record = *(struct record *const *)node;

	if (visit != postorder && visit != leaf)
		return;
	(void)fwrite(&record->base, sizeof(record->base), 1, file);
	(void)fwrite(record->path, strlen(record->path) + 1, 1, file);
}

/* On a full disk the old file stays, whose older moment errs towards conflicts. */
static void save(const struct layers *layers, const struct bases *bases)
{
	FILE *file = open_file(layers, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC, "w");

	if (!file)
		return;
	(void)fwrite(&bases->moment_ns, sizeof(bases->moment_ns), 1, file);
	twalk_r(bases->tree, write_record, file);

	bool has_failed = ferror(file);

	if (!fclose(file) && !has_failed)
		(void)renameat(layers->home, DRAFT_NAME, layers->home, FILE_NAME);
}

static int take_lock(const struct layers *layers)
{
	int fd = layers_open(layers->home, ".", O_DIRECTORY);

	flock(fd, LOCK_EX);
	return fd;
}

/* What the zone's kernel has cached is what the zone saw, whatever the host has done since. */
static struct alcove_review_base recall(const struct layers *layers, const char *path,
					uint64_t since_ns)
{
	struct alcove_review_base base = {since_ns, .mode = ALCOVE_BASE_UNKNOWN};
	scoped_fd int fd = layers_open_cached(layers->lower, path);
	struct statx status;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		base.mode = 0;
	if (fd < 0 ||
	    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MODE | STATX_CTIME, &status))
		return base;
	base.mode = status.stx_mode;
	base.ctime_ns = (uint64_t)status.stx_ctime.tv_sec * 1000000000 + status.stx_ctime.tv_nsec;
	return base;
}

/*
 * A folder that the host lacked is as good as opaque: all within it counts from the same moment,
 * and needs no records. So a build's output costs nothing here.
 */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static void note_folder(const struct layers *layers, struct bases *bases, const char *path)
{
	int fd = layers_open(layers->upper, path, O_DIRECTORY);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	bool is_opaque = folder && layers_is_opaque(fd);

	for (const struct dirent *entry; folder && !is_opaque && (entry = readdir(folder));) {
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;

		scoped_memory char *inner = layers_join(path, entry->d_name);

		if (!find(bases, inner))
			set(bases, inner, recall(layers, inner, bases->moment_ns));

		uint32_t mode = find(bases, inner)->base.mode;

		if (entry->d_type == DT_DIR && (mode == ALCOVE_BASE_UNKNOWN || S_ISDIR(mode)))
			note_folder(layers, bases, inner);
	}
	if (folder)
		closedir(folder);
}

void bases_note(const struct layers *layers, uint64_t moment_ns)
{
	scoped_fd int lock = take_lock(layers);
	scoped_bases struct bases bases = {0};

	bases_load(layers, &bases);
	note_folder(layers, &bases, ".");
	bases.moment_ns = moment_ns ?: bases.moment_ns;
	save(layers, &bases);
}

/* The folder that holds the sources is as old as the file server, by the host's clock. */
void bases_begin(const struct layers *layers)
{
	struct stat sources;

	if (!fstatat(layers->lower, "..", &sources, 0))
		bases_note(layers, layers_ctime_ns(&sources));
}

static void renew(const struct layers *layers, struct bases *bases, const struct rebase *rebase)
{
	uint64_t ctime_ns = layers_ctime_ns(rebase->lower);
	scoped_memory struct record *old = find(bases, rebase->path);
	struct stat upper;

	if (old)
		tdelete(old, &bases->tree, compare);
	if (layers_stat(layers->upper, rebase->path, &upper) || upper.st_mode)
		set(bases, rebase->path,
		    (struct alcove_review_base){MAX(ctime_ns, bases->moment_ns), ctime_ns,
						rebase->lower->st_mode, 0});
}

void bases_renew(const struct layers *layers, const struct rebase *rebases, size_t count,
		 bool has_every_path)
{
	scoped_fd int lock = take_lock(layers);
	scoped_bases struct bases bases = {0};

	bases_load(layers, &bases);

	scoped_bases struct bases listed = {.moment_ns = bases.moment_ns};

	for (const struct rebase *each = rebases; each < rebases + count; each++) {
		if (each->lower)
			renew(layers, &bases, each);
		else if (each->kept)
			set(&bases, each->path, *each->kept);

		const struct record *record = find(&bases, each->path);

		if (record)
			set(&listed, each->path, record->base);
	}
	save(layers, has_every_path ? &listed : &bases);
}
