#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/tree.h"
#include "lib/tree_format.h"

struct receiver {
	FILE *input;
	struct error *error;
	mode_t kept_bits;
	int depth;
	char chunk[TREE_CHUNK_BYTES];
};

struct named_entry {
	struct tree_entry header;
	char name[NAME_MAX + 1];
};

static int create_entry(struct receiver *receiver, int parent, const struct named_entry *entry);

static int malformed(struct receiver *receiver)
{
	return error_set(receiver->error, EPROTO, "the files arrived malformed or cut short");
}

static int get(struct receiver *receiver, void *bytes, size_t length)
{
	return fread(bytes, 1, length, receiver->input) == length ? 0 : malformed(receiver);
}

/* Returns 1 with an entry whose name is one component, or 0 at the end of a folder. */
static int get_entry(struct receiver *receiver, struct named_entry *entry)
{
	if (get(receiver, &entry->header, sizeof(entry->header)) < 0)
		return -1;
	size_t length = entry->header.name_length;

	if (!entry->header.mode)
		return 0;
	if (!length || length > NAME_MAX || get(receiver, entry->name, length) < 0)
		return malformed(receiver);
	entry->name[length] = '\0';
	if (strlen(entry->name) != length || strchr(entry->name, '/') ||
	    !strcmp(entry->name, "..") || (receiver->depth && !strcmp(entry->name, ".")))
		return malformed(receiver);
	return 1;
}

static int cannot_write(struct receiver *receiver, const struct named_entry *entry)
{
	return error_from_errno(receiver->error, "cannot write %s", entry->name);
}

static int set_time(int parent, const struct named_entry *entry)
{
	struct timespec time = {entry->header.modified_seconds, entry->header.modified_ns};

	return utimensat(parent, entry->name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
}

static int create_file(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	scoped_fd int fd =
		openat(parent, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return cannot_write(receiver, entry);
	for (uint64_t left = entry->header.size; left;) {
		size_t step = left < TREE_CHUNK_BYTES ? left : TREE_CHUNK_BYTES;

		if (get(receiver, receiver->chunk, step) < 0)
			return -1;
		if (file_write_fd(fd, receiver->chunk, step) < 0)
			return cannot_write(receiver, entry);
		left -= step;
	}
	if (fchmod(fd, entry->header.mode & receiver->kept_bits) < 0)
		return cannot_write(receiver, entry);
	return 0;
}

static int create_link(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	if (entry->header.size >= PATH_MAX ||
	    get(receiver, receiver->chunk, entry->header.size) < 0)
		return malformed(receiver);
	receiver->chunk[entry->header.size] = '\0';
	if (symlinkat(receiver->chunk, parent, entry->name) < 0)
		return cannot_write(receiver, entry);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int create_folder(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	struct named_entry child;
	int result;

	if (receiver->depth == TREE_MAX_DEPTH)
		return malformed(receiver);
	if (mkdirat(parent, entry->name, 0700) < 0 && errno != EEXIST)
		return cannot_write(receiver, entry);
	scoped_fd int fd = openat(parent, entry->name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return cannot_write(receiver, entry);
	receiver->depth++;
	while ((result = get_entry(receiver, &child)) > 0)
		if (create_entry(receiver, fd, &child) < 0)
			return -1;
	receiver->depth--;
	/* The destination itself keeps its mode. */
	if (!result && strcmp(entry->name, ".") != 0 &&
	    fchmod(fd, entry->header.mode & receiver->kept_bits) < 0)
		return cannot_write(receiver, entry);
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int create_contents(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	mode_t mode = entry->header.mode;

	if (S_ISDIR(mode))
		return create_folder(receiver, parent, entry);
	if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
		return malformed(receiver);
	/* Replacing, not overwriting, is what keeps a write from going through a link. */
	if (unlinkat(parent, entry->name, 0) < 0 && errno != ENOENT)
		return cannot_write(receiver, entry);
	if (S_ISREG(mode))
		return create_file(receiver, parent, entry);
	if (S_ISLNK(mode))
		return create_link(receiver, parent, entry);
	return mkfifoat(parent, entry->name, mode & ACCESSPERMS) ? cannot_write(receiver, entry)
								 : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int create_entry(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	if (create_contents(receiver, parent, entry) < 0)
		return -1;
	if (strcmp(entry->name, ".") != 0 && set_time(parent, entry) < 0)
		return cannot_write(receiver, entry);
	return 0;
}

static int rename_root(struct named_entry *root, const char *path, struct error *error)
{
	scoped_memory char *name = tree_root_name(path);

	if (strlen(name) > NAME_MAX)
		return error_set(error, ENAMETOOLONG, "the name %s is too long", name);
	memcpy(root->name, name, strlen(name) + 1);
	return 0;
}

/* Opens the folder that will hold the root, renaming the root if it is to be the destination. */
static int open_parent(const char *destination, struct named_entry *root, struct error *error)
{
	int fd = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (!*destination || (errno != ENOENT && errno != ENOTDIR))
		return error_from_errno(error, "cannot open %s", destination);
	if (errno == ENOTDIR && S_ISDIR(root->header.mode))
		return error_set(error, ENOTDIR, "cannot copy a directory to the file %s",
				 destination);
	if (destination[strlen(destination) - 1] == '/' && !S_ISDIR(root->header.mode))
		return error_set(error, ENOENT, "the directory %s does not exist", destination);
	if (rename_root(root, destination, error) < 0)
		return -1;
	scoped_memory char *path = memory_printf("%s", destination);
	const char *parent = dirname(path);

	fd = strcmp(root->name, ".") ? open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	return fd < 0 ? error_from_errno(error, "cannot open %s", parent) : fd;
}

int tree_receive(FILE *input, const char *destination, const char *untrusted_source,
		 struct error *error)
{
	struct receiver receiver = {.input = input, .error = error, .kept_bits = ALLPERMS};
	struct named_entry root;
	uint32_t version;

	if (get(&receiver, &version, sizeof(version)) < 0 || version != TREE_VERSION ||
	    get_entry(&receiver, &root) <= 0)
		return malformed(&receiver);
	if (untrusted_source) {
		receiver.kept_bits &= ~(mode_t)(S_ISUID | S_ISGID);
		if (rename_root(&root, untrusted_source, error) < 0)
			return -1;
	}
	scoped_fd int parent = open_parent(destination, &root, error);

	return parent < 0 ? -1 : create_entry(&receiver, parent, &root);
}
