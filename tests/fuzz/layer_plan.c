#include "layer_plan.h"

#include <archive.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/unpacker.h"

#define MAX_FILE_BYTES (200 << 10) /* more than three of the disk's blocks */

/* Those of odd entries do not compress. */
uint8_t *layer_plan_contents(const struct planned_entry *file)
{
	uint8_t *bytes = calloc(file->size + sizeof(uint64_t), 1);
	uint64_t word = file->number;

	for (size_t at = file->hole_bytes; at < file->size; at += sizeof(word)) {
		word = file->number % 2 ? word * 6364136223846793005 + 1 : word;
		memcpy(bytes + at, &word, sizeof(word));
	}
	return bytes;
}

static void describe_file(struct planned_entry *file, struct archive_entry *entry,
			  struct input *input)
{
	file->size = input_u32(input) % MAX_FILE_BYTES;
	file->hole_bytes = input_u32(input) % (file->size ?: 1);
	archive_entry_set_size(entry, file->size);
	if (file->hole_bytes)
		archive_entry_sparse_add_entry(entry, file->hole_bytes,
					       file->size - file->hole_bytes);
}

static void describe(struct planned_entry *planned, struct archive_entry *entry, char letter,
		     struct input *input)
{
	bool has_word = letter == 'l' || letter == 'h' || letter == 'x';
	scoped_memory char *word = has_word ? input_line(input) : NULL;

	planned->type = AE_IFREG;
	if (letter == 'f') {
		describe_file(planned, entry, input);
	} else if (letter == 'x') {
		archive_entry_xattr_add_entry(entry, word, word, strlen(word) / 2);
		archive_entry_set_uid(entry, input_u32(input));
	} else if (letter == 'l') {
		planned->type = AE_IFLNK;
		archive_entry_set_symlink(entry, word);
	} else if (letter == 'h') {
		planned->type = 0;
		archive_entry_set_hardlink(entry, word);
	} else if (letter == 'c' || letter == 'b') {
		planned->type = letter == 'c' ? AE_IFCHR : AE_IFBLK;
		archive_entry_set_rdevmajor(entry, input_u16(input));
		archive_entry_set_rdevminor(entry, input_u32(input));
	} else {
		planned->type = letter == 'p' ? AE_IFIFO : AE_IFDIR;
	}
	archive_entry_set_mode(entry, (planned->type ?: AE_IFREG) | 0644);
	archive_entry_set_mtime(entry, planned->number, 0);
}

/* libarchive 3.6's writer reads out of bounds if a path is all slashes and dots. */
static void set_path(struct archive_entry *entry, const char *path)
{
	scoped_memory char *safe =
		memory_printf("%s%s", path[strspn(path, "/.")] ? "" : "./", path);

	archive_entry_set_pathname(entry, safe);
}

static void add_entry(struct layer_plan *plan, struct planned_entry *planned, struct archive *tar,
		      char letter, struct input *input)
{
	struct archive_entry *entry = archive_entry_new();

	planned->clean_path = input_line(input);
	set_path(entry, planned->clean_path);
	/* To tar, a file with no last name is a folder. */
	plan->is_inexact |= !*basename(planned->clean_path) && letter != 'd';
	unpacker_clean_path(planned->clean_path);
	describe(planned, entry, letter, input);
	plan->has_links |= letter == 'l' || letter == 'h';
	/* What libarchive warns of, it may not have written as it was asked to. */
	plan->is_inexact |= archive_write_header(tar, entry) != ARCHIVE_OK;

	scoped_memory uint8_t *contents = layer_plan_contents(planned);

	archive_write_data(tar, contents, planned->size);
	archive_entry_free(entry);
}

/* A header has a checksum, but the records that extend it, and a map of holes, do not. */
static void damage(int fd, struct input *input)
{
	off_t length = lseek(fd, 0, SEEK_END), offset = input_u16(input) % (length ?: 1);
	struct input bytes = input_take(input, input_u8(input));

	if (bytes.length)
		REQUIRE(pwrite(fd, bytes.bytes, bytes.length, offset) > 0);
	else
		REQUIRE(!ftruncate(fd, offset));
}

int layer_plan_pack(struct layer_plan *plan, struct input *input, unsigned int layer)
{
	struct archive *tar = archive_write_new();
	int fd = memfd_create("layer", 0);
	char letter;

	archive_write_set_format_pax_restricted(tar);
	archive_write_set_bytes_in_last_block(tar, 1);
	REQUIRE(!archive_write_open_fd(tar, fd));
	while (!strchr(".!", letter = (char)input_u8(input)) &&
	       plan->count < LAYER_PLAN_MAX_ENTRIES) {
		struct planned_entry *planned = &plan->entries[plan->count++];

		*planned = (struct planned_entry){.number = plan->count, .layer = layer};
		add_entry(plan, planned, tar, letter, input);
	}
	archive_write_free(tar);
	if (letter == '!') {
		damage(fd, input);
		plan->is_inexact = true;
	}
	return fd;
}

void layer_plan_clear(struct layer_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		free(plan->entries[i].clean_path);
	*plan = (struct layer_plan){0};
}
