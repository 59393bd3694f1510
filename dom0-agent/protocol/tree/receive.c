#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/hard_links.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/xattr_list.h"
#include "protocol/tree/format.h"
#include "protocol/tree/notes.h"
#include "protocol/tree/tree.h"

/* What a sender can make this process remember. */
#define MAX_LINKED_PATH_BYTES (256U << 20)
#define PATH_OVERHEAD_BYTES 40

#define scoped_draft __attribute__((cleanup(close_draft)))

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

/* Notes each that it leaves out, or that the file refuses, under that path. */
static void tree_attributes_set(const struct xattr_list *list, struct xattr_holder holder,
				bool is_trusted, const char *path, struct tree_notes *notes)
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

struct receiver {
	FILE *input;
	uint32_t version;
	bool is_trusted;
	struct tree_notes *notes;
	struct error *error;
	int root; /* the folder that holds the tree, from which paths start */
	/* Where this copy has put each file that has several names, so a link can name no other. */
	char **linked_paths;
	uint32_t linked_count;
	size_t linked_path_bytes;
	int depth;
	/* What all but a folder is called until it is whole. A sender cannot guess it. */
	char draft[sizeof(TREE_DRAFT_PREFIX) + 2 * sizeof(uint64_t)];
	char chunk[TREE_CHUNK_BYTES];
};

struct named_entry {
	struct tree_entry header;
	char name[NAME_MAX + 1];
	uint32_t link_number;
	const char *path;
};

struct draft_file {
	int fd;
	char self[sizeof("/proc/self/fd/2147483647")]; /* the way to it if it has no name, or "" */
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
	entry->link_number = 0;
	if (receiver->version > TREE_OLDEST_VERSION &&
	    get(receiver, &entry->link_number, sizeof(entry->link_number)) < 0)
		return -1;
	if (entry->link_number > (S_ISDIR(entry->header.mode) ? 0 : receiver->linked_count + 1))
		return malformed(receiver);
	return 1;
}

static int get_attributes(struct receiver *receiver, struct xattr_list *list)
{
	uint32_t length = 0;
	size_t position = 0;
	struct xattr each;

	if (receiver->version > TREE_OLDEST_VERSION && get(receiver, &length, sizeof(length)) < 0)
		return -1;
	if (!length)
		return 0;
	if (length > TREE_MAX_XATTR_BYTES)
		return malformed(receiver);
	*list = (struct xattr_list){memory_resize(NULL, length), length};
	if (get(receiver, list->bytes, length) < 0)
		return -1;
	while (xattr_list_next(list, &position, &each))
		continue;
	return position == length ? 0 : malformed(receiver);
}

static int cannot_write(struct receiver *receiver, const struct named_entry *entry)
{
	return error_from_errno(receiver->error, "cannot write %s", entry->name);
}

static int set_mode(struct receiver *receiver, int fd, const struct named_entry *entry)
{
	mode_t mode = entry->header.mode & ALLPERMS;

	if (!receiver->is_trusted && (mode & (S_ISUID | S_ISGID))) {
		tree_note(receiver->notes, "%.200s: set-id bits do not leave a zone", entry->path);
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	}
	return fchmod(fd, mode) < 0 ? cannot_write(receiver, entry) : 0;
}

/* The attributes come before the mode, which may forbid writing them. */
static int finish_entry(struct receiver *receiver, struct xattr_holder holder,
			const struct named_entry *entry)
{
	scoped_xattr_list struct xattr_list list = {0};

	if (get_attributes(receiver, &list) < 0)
		return -1;
	/* The destination itself stays as it is. */
	if (!strcmp(entry->name, "."))
		return 0;
	tree_attributes_set(&list, holder, receiver->is_trusted, entry->path, receiver->notes);
	return holder.name ? 0 : set_mode(receiver, holder.fd, entry);
}

static int set_time(struct receiver *receiver, int parent, const char *name,
		    const struct named_entry *entry)
{
	struct timespec time = {entry->header.modified_seconds, entry->header.modified_ns};

	if (utimensat(parent, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) < 0)
		return cannot_write(receiver, entry);
	return 0;
}

static void close_draft(struct draft_file *file)
{
	scope_close(&file->fd);
}

/* With no name where that is possible, so that not even a kill leaves it behind. */
static struct draft_file open_draft(const struct receiver *receiver, int parent)
{
	struct draft_file file = {
		.fd = openat(parent, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)};

	(void)snprintf(file.self, sizeof(file.self), "/proc/self/fd/%d", file.fd);
	if (file.fd >= 0 && !access(file.self, F_OK))
		return file;
	close_draft(&file);
	return (struct draft_file){.fd = openat(parent, receiver->draft,
						O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
}

/* No sync, which would cost a tree minutes: ext4 and btrfs write a file out before it replaces one.
 */
static int finish_draft(struct receiver *receiver, const struct draft_file *file, int parent,
			const struct named_entry *entry)
{
	if (*file->self &&
	    linkat(AT_FDCWD, file->self, parent, receiver->draft, AT_SYMLINK_FOLLOW) < 0)
		return cannot_write(receiver, entry);
	return 0;
}

static int create_file(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	scoped_draft struct draft_file file = open_draft(receiver, parent);

	if (file.fd < 0)
		return cannot_write(receiver, entry);
	for (uint64_t left = entry->header.size; left;) {
		size_t step = left < TREE_CHUNK_BYTES ? left : TREE_CHUNK_BYTES;

		if (get(receiver, receiver->chunk, step) < 0)
			return -1;
		if (file_write_fd(file.fd, receiver->chunk, step) < 0)
			return cannot_write(receiver, entry);
		left -= step;
	}
	return finish_entry(receiver, (struct xattr_holder){file.fd, NULL}, entry)
		       ?: finish_draft(receiver, &file, parent, entry);
}

/* For a destination that has no hard links, or spans file systems. */
static int duplicate(struct receiver *receiver, int original, int parent,
		     const struct named_entry *entry)
{
	scoped_xattr_list struct xattr_list list = {0};
	scoped_draft struct draft_file file = open_draft(receiver, parent);
	ssize_t count = -1;

	while (file.fd >= 0 && (count = sendfile(file.fd, original, NULL, INT_MAX)) > 0)
		continue;
	if (count < 0 || xattr_list_read(&list, (struct xattr_holder){original, NULL}) < 0)
		return cannot_write(receiver, entry);
	tree_attributes_set(&list, (struct xattr_holder){file.fd, NULL}, receiver->is_trusted,
			    entry->path, receiver->notes);
	return set_mode(receiver, file.fd, entry) ?: finish_draft(receiver, &file, parent, entry);
}

static int create_hard_link(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	const char *name;
	scoped_fd int holder = hard_links_open_holder(
		receiver->root, receiver->linked_paths[entry->link_number - 1], &name);

	if (holder >= 0 && !linkat(holder, name, parent, receiver->draft, 0))
		return 0;
	if (holder < 0 || !S_ISREG(entry->header.mode))
		return cannot_write(receiver, entry);
	tree_note(receiver->notes, "%.200s: a hard link became a file of its own: %s", entry->path,
		  strerror(errno));

	scoped_fd int original =
		openat(holder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return original < 0 ? cannot_write(receiver, entry)
			    : duplicate(receiver, original, parent, entry);
}

static int remember_path(struct receiver *receiver, const char *path)
{
	receiver->linked_path_bytes += strlen(path) + PATH_OVERHEAD_BYTES;
	if (receiver->linked_path_bytes > MAX_LINKED_PATH_BYTES)
		return error_set(receiver->error, E2BIG, "too many files have hard links");
	if (powerof2(receiver->linked_count))
		receiver->linked_paths = memory_resize(
			receiver->linked_paths, (2 * receiver->linked_count + 1) * sizeof(char *));
	receiver->linked_paths[receiver->linked_count++] = memory_printf("%s", path);
	return 0;
}

static int create_link(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	if (entry->header.size >= PATH_MAX ||
	    get(receiver, receiver->chunk, entry->header.size) < 0)
		return malformed(receiver);
	receiver->chunk[entry->header.size] = '\0';
	if (symlinkat(receiver->chunk, parent, receiver->draft) < 0)
		return cannot_write(receiver, entry);
	return finish_entry(receiver, (struct xattr_holder){parent, receiver->draft}, entry);
}

static int create_fifo(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	if (mkfifoat(parent, receiver->draft, entry->header.mode & ACCESSPERMS) < 0)
		return cannot_write(receiver, entry);
	return finish_entry(receiver, (struct xattr_holder){parent, receiver->draft}, entry);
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
	while ((result = get_entry(receiver, &child)) > 0) {
		scoped_memory char *path = memory_printf("%s/%s", entry->path, child.name);

		child.path = path;
		if (create_entry(receiver, fd, &child) < 0)
			return -1;
	}
	receiver->depth--;
	if (result || finish_entry(receiver, (struct xattr_holder){fd, NULL}, entry) < 0)
		return -1;
	return strcmp(entry->name, ".") ? set_time(receiver, parent, entry->name, entry) : 0;
}

static int create_draft(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	mode_t mode = entry->header.mode;

	if (entry->link_number && entry->link_number <= receiver->linked_count)
		return create_hard_link(receiver, parent, entry);
	if (entry->link_number && remember_path(receiver, entry->path) < 0)
		return -1;
	if (S_ISREG(mode))
		return create_file(receiver, parent, entry);
	return (S_ISLNK(mode) ? create_link : create_fifo)(receiver, parent, entry);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int create_entry(struct receiver *receiver, int parent, const struct named_entry *entry)
{
	mode_t mode = entry->header.mode;
	struct stat old;

	if (S_ISDIR(mode))
		return create_folder(receiver, parent, entry);
	if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
		return malformed(receiver);
	/* The rename would say so only when all has arrived. */
	if (!fstatat(parent, entry->name, &old, AT_SYMLINK_NOFOLLOW) && S_ISDIR(old.st_mode)) {
		errno = EISDIR;
		return cannot_write(receiver, entry);
	}

	int result = create_draft(receiver, parent, entry)
			     ?: set_time(receiver, parent, receiver->draft, entry);

	/* Replacing, not overwriting, is what keeps a write from going through a link. */
	if (!result && renameat(parent, receiver->draft, parent, entry->name) < 0)
		result = cannot_write(receiver, entry);
	/* Even a rename that succeeds leaves it, if both names were of one file. */
	(void)unlinkat(parent, receiver->draft, 0);
	return result;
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
static int open_parent(const char *destination, struct named_entry *root, bool is_trusted,
		       struct error *error)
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
	/* The same command would follow it the next time. */
	if (!is_trusted && S_ISLNK(root->header.mode))
		return error_set(
			error, ELOOP,
			"%s is a symbolic link; name what it points to, or copy it into a directory",
			root->name);
	if (rename_root(root, destination, error) < 0)
		return -1;
	scoped_memory char *path = memory_printf("%s", destination);
	const char *parent = dirname(path);

	fd = strcmp(root->name, ".") ? open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	return fd < 0 ? error_from_errno(error, "cannot open %s", parent) : fd;
}

int tree_receive(FILE *input, const char *destination, const char *untrusted_source,
		 struct tree_notes *notes, struct error *error)
{
	struct receiver receiver = {
		.input = input, .is_trusted = !untrusted_source, .notes = notes, .error = error};
	struct named_entry root;
	uint64_t random;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
		return error_from_errno(error, "cannot choose a name for drafts");
	(void)snprintf(receiver.draft, sizeof(receiver.draft), TREE_DRAFT_PREFIX "%016" PRIx64,
		       random);
	if (get(&receiver, &receiver.version, sizeof(receiver.version)) < 0 ||
	    receiver.version < TREE_OLDEST_VERSION || receiver.version > TREE_VERSION ||
	    get_entry(&receiver, &root) <= 0)
		return malformed(&receiver);
	if (untrusted_source && rename_root(&root, untrusted_source, error) < 0)
		return -1;
	scoped_fd int parent = open_parent(destination, &root, receiver.is_trusted, error);

	receiver.root = parent;
	root.path = root.name;
	int result = parent < 0 ? -1 : create_entry(&receiver, parent, &root);

	while (receiver.linked_count)
		free(receiver.linked_paths[--receiver.linked_count]);
	free(receiver.linked_paths);
	return result;
}
