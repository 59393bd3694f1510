#include "agent/zone/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/scope.h"

#define LIST_NAME "layers.json"
#define LIST_VERSION 1

/* Each file has a number, lowest layer first. The flat disk that a zone starts with has 0. */
struct stack {
	size_t count;
	int64_t numbers[DISK_MAX_LAYERS];
};

struct layer_name {
	char text[32];
};

static struct layer_name name_of(int64_t number)
{
	struct layer_name name = {DISK_FLAT_NAME};

	if (number)
		(void)snprintf(name.text, sizeof(name.text), DISK_FLAT_NAME ".%" PRId64, number);
	return name;
}

static bool has_file(int folder, const char *name)
{
	return !faccessat(folder, name, F_OK, 0);
}

static int read_stack(int folder, struct stack *stack, struct error *error)
{
	*stack = (struct stack){.count = 1};
	if (!has_file(folder, LIST_NAME))
		return 0;

	scoped_json cJSON *list = json_read_versioned(folder, LIST_NAME, LIST_VERSION, error);
	const cJSON *each = json_first(list, "layers");

	if (!list)
		return -1;
	for (stack->count = 0; cJSON_IsNumber(each) && stack->count < DISK_MAX_LAYERS;
	     each = each->next)
		stack->numbers[stack->count++] = each->valueint;
	return each || !stack->count ? error_set(error, EINVAL, LIST_NAME " is damaged") : 0;
}

static int write_stack(int folder, const struct stack *stack, bool is_durable, struct error *error)
{
	scoped_json cJSON *list = cJSON_CreateObject();

	for (size_t i = 0; i < stack->count; i++)
		cJSON_AddItemToArray(json_ensure_array(list, "layers"),
				     cJSON_CreateNumber((double)stack->numbers[i]));
	return json_write_versioned(folder, LIST_NAME, list, LIST_VERSION, is_durable, error);
}

void disk_close(struct disk_files *files)
{
	while (files->count)
		close(files->fds[--files->count]);
}

static int open_stack(int folder, const struct stack *stack, int top_flags,
		      struct disk_files *files, struct error *error)
{
	for (size_t i = 0; i < stack->count; i++) {
		struct layer_name name = name_of(stack->numbers[i]);
		int fd = openat(folder, name.text,
				(i + 1 < stack->count ? O_RDONLY : top_flags) | O_NONBLOCK |
					O_CLOEXEC);

		if (fd < 0)
			return error_from_errno(error, "cannot open %s", name.text);
		files->fds[files->count++] = fd;
	}
	return 0;
}

/*
 * Without its list, a zone that has been saved would write to a layer that others read, and would
 * have lost its later work.
 */
int disk_open(int folder, struct disk_files *files, struct error *error)
{
	struct stack stack;
	struct stat top;

	if (read_stack(folder, &stack, error) || open_stack(folder, &stack, O_RDWR, files, error))
		return -1;
	if (files->count == 1 && !fstat(files->fds[0], &top) && !(top.st_mode & S_IWUSR))
		return error_set(error, EINVAL, "the zone's " LIST_NAME " is missing");
	return 0;
}

/* Linux gives a lease for reading only on a file that nobody has open for writing. */
static bool has_writer(int fd)
{
	fcntl(fd, F_SETSIG, SIGURG);

	bool is_refused = fcntl(fd, F_SETLEASE, F_RDLCK);

	fcntl(fd, F_SETLEASE, F_UNLCK);
	return is_refused;
}

static int64_t next_number(const struct stack *stack)
{
	int64_t highest = 0;

	for (size_t i = 0; i < stack->count; i++)
		highest = MAX(highest, stack->numbers[i]);
	return highest + 1;
}

/* What has the name already is left over from a crash. */
static int create_layer(int folder, int64_t number, struct error *error)
{
	unlinkat(folder, name_of(number).text, 0);

	int fd = openat(folder, name_of(number).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? error_from_errno(error, "cannot add a layer to the disk") : fd;
}

static void remove_unlisted(int folder, const struct stack *stack)
{
	struct dirent **entries = NULL;

	for (int count = scandirat(folder, ".", &entries, NULL, NULL); count-- > 0;
	     free(entries[count])) {
		const char *name = entries[count]->d_name;
		bool is_kept = strcmp(name, DISK_FLAT_NAME) != 0 &&
			       strncmp(name, DISK_FLAT_NAME ".", sizeof(DISK_FLAT_NAME)) != 0;

		for (size_t i = 0; i < stack->count; i++)
			is_kept |= !strcmp(name, name_of(stack->numbers[i]).text);
		if (!is_kept)
			unlinkat(folder, name, 0);
	}
	free(entries);
}

/* The neighbours with the least in them, of those that the VMM is done with; or the count. */
static size_t choose_pair(const struct disk_files *files)
{
	blkcnt_t least = INT64_MAX;
	size_t chosen = files->count;

	for (size_t i = 0; i + 2 < files->count; i++) {
		struct stat lower, upper;

		if (fstat(files->fds[i], &lower) || fstat(files->fds[i + 1], &upper) ||
		    lower.st_blocks + upper.st_blocks >= least || has_writer(files->fds[i]) ||
		    has_writer(files->fds[i + 1]))
			continue;
		least = lower.st_blocks + upper.st_blocks;
		chosen = i;
	}
	return chosen;
}

static int merge_two(int folder, struct stack *stack, struct error *error)
{
	scoped_disk struct disk_files files = {0};
	scoped_disk_layers struct disk_layers layers = {0};

	if (open_stack(folder, stack, O_RDONLY, &files, error))
		return -1;

	size_t lower = choose_pair(&files);
	int64_t number = next_number(stack);

	if (lower == files.count)
		return error_set(error, EBUSY,
				 "its VMM still writes to the lower layers of its disk");

	/* Only now, since a writer could have cut a file short beneath its mapping. */
	if (disk_layers_map(&layers, files.fds, files.count, error))
		return -1;

	scoped_fd int merged = create_layer(folder, number, error);

	if (merged < 0 || disk_layers_merge(&layers, lower, merged, error))
		return -1;
	if (fsync(merged))
		return error_from_errno(error, "cannot write a layer of the disk");
	stack->numbers[lower] = number;
	memmove(&stack->numbers[lower + 1], &stack->numbers[lower + 2],
		(--stack->count - lower - 1) * sizeof(number));
	return 0;
}

static int add_top(int folder, struct stack *stack, bool is_durable, struct error *error)
{
	int64_t number = next_number(stack);
	scoped_fd int top = create_layer(folder, number, error);
	struct stat flat;

	if (top < 0)
		return -1;
	if (fstatat(folder, name_of(stack->numbers[0]).text, &flat, 0) ||
	    ftruncate(top, (off_t)disk_layer_bytes((uint64_t)flat.st_size)) ||
	    (is_durable && fsync(top)))
		return error_from_errno(error, "cannot add a layer to the disk");
	stack->numbers[stack->count++] = number;
	return write_stack(folder, stack, is_durable, error);
}

int disk_add_layer(int folder, bool is_durable, struct error *error)
{
	struct error ignored;
	struct stack stack;

	if (read_stack(folder, &stack, error))
		return -1;

	bool has_failed = (stack.count == DISK_MAX_LAYERS && merge_two(folder, &stack, error)) ||
			  add_top(folder, &stack, is_durable, error);

	if (!read_stack(folder, &stack, &ignored))
		remove_unlisted(folder, &stack);
	return -has_failed;
}

static int link_layers(int from, int to, const struct stack *stack, struct error *error)
{
	for (size_t i = 0; i < stack->count; i++) {
		struct layer_name name = name_of(stack->numbers[i]);

		if (linkat(from, name.text, to, name.text, 0))
			return error_from_errno(error, "cannot share the layer %s", name.text);
	}
	return 0;
}

int disk_share(int from, int to, struct error *error)
{
	scoped_disk struct disk_files files = {0};
	struct stack stack;

	if (read_stack(from, &stack, error))
		return -1;
	stack.count--;
	if (open_stack(from, &stack, O_RDONLY, &files, error))
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		if (has_writer(files.fds[i]))
			return error_set(
				error, EBUSY,
				"something still writes to its disk's layers, or the file system gives no leases");
		fchmod(files.fds[i], S_IRUSR);
	}
	return link_layers(from, to, &stack, error) ?: write_stack(to, &stack, false, error);
}

int disk_inherit(int from, int to, bool is_durable, struct error *error)
{
	struct stack stack;

	if (read_stack(from, &stack, error))
		return -1;
	if (stack.count == DISK_MAX_LAYERS)
		return error_set(error, EINVAL, LIST_NAME " is damaged");
	return link_layers(from, to, &stack, error) ?: add_top(to, &stack, is_durable, error);
}
