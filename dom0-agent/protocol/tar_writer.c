/* After "pax Interchange Format" in POSIX's page on pax. */
#include "protocol/tar_writer.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <tar.h>

#include "base/byte_queue.h"
#include "base/memory.h"
#include "base/scope.h"

#define BLOCK_BYTES 512
#define EXTENDED_TYPE 'x'
#define XATTR_PREFIX "SCHILY.xattr."

#define scoped_records __attribute__((cleanup(byte_queue_clear)))

struct header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, link[100];
	char magic[TMAGLEN], version[TVERSLEN], owner_names[64], major[8], minor[8], unused[167];
};
_Static_assert(sizeof(struct header) == BLOCK_BYTES, "a header is one block");

static const char zeros[2 * BLOCK_BYTES];

/* A record starts with its own length, those digits included. */
static void add_record(struct byte_queue *records, const char *key, const void *value,
		       size_t length)
{
	size_t rest = strlen(" =\n") + strlen(key) + length, total = rest;

	while (total != rest + (size_t)snprintf(NULL, 0, "%zu", total))
		total++;

	scoped_memory char *start = memory_printf("%zu %s=", total, key);

	byte_queue_append(records, start, strlen(start));
	byte_queue_append(records, value, length);
	byte_queue_append(records, "\n", 1);
}

/* Returns whether it fits. */
static bool put_octal(char *field, size_t bytes, uint64_t number)
{
	field[--bytes] = '\0';
	for (; bytes; number >>= 3)
		field[--bytes] = (char)('0' + (number & 7));
	return !number;
}

static void put_number(struct byte_queue *records, const char *key, char *field, size_t bytes,
		       uint64_t number)
{
	if (put_octal(field, bytes, number))
		return;

	scoped_memory char *text = memory_printf("%" PRIu64, number);

	add_record(records, key, text, strlen(text));
}

static void put_text(struct byte_queue *records, const char *key, char *field, size_t bytes,
		     const char *text)
{
	memcpy(field, text, strnlen(text, bytes));
	if (strlen(text) > bytes)
		add_record(records, key, text, strlen(text));
}

/* A key cannot hold '=', so that is written as GNU tar writes it. */
static void add_xattr(struct byte_queue *records, const struct xattr *xattr)
{
	scoped_memory char *key = memory_zeroed(sizeof(XATTR_PREFIX) + 3 * strlen(xattr->name));
	char *end = stpcpy(key, XATTR_PREFIX);

	for (const char *at = xattr->name; *at; at++)
		end = *at == '=' ? stpcpy(end, "%3D") : mempcpy(end, at, 1);
	add_record(records, key, xattr->value, xattr->length);
}

static char type_of(const struct tar_entry *entry)
{
	if (entry->first_path)
		return LNKTYPE;
	switch (entry->status.st_mode & S_IFMT) {
	case S_IFDIR:
		return DIRTYPE;
	case S_IFLNK:
		return SYMTYPE;
	case S_IFCHR:
		return CHRTYPE;
	case S_IFBLK:
		return BLKTYPE;
	case S_IFIFO:
		return FIFOTYPE;
	default:
		return REGTYPE;
	}
}

static void write_block(FILE *output, struct header *header)
{
	uint64_t sum = 0;

	memcpy(header->magic, TMAGIC, TMAGLEN);
	memcpy(header->version, TVERSION, TVERSLEN);
	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t i = 0; i < sizeof(*header); i++)
		sum += ((const uint8_t *)header)[i];
	put_octal(header->checksum, sizeof(header->checksum) - 1, sum);
	(void)fwrite(header, sizeof(*header), 1, output);
}

static void write_records(FILE *output, const struct byte_queue *records)
{
	struct header header = {.name = "PaxHeader", .type = EXTENDED_TYPE};

	put_octal(header.size, sizeof(header.size), records->length);
	write_block(output, &header);
	(void)fwrite(byte_queue_front(records), 1, records->length, output);
	tar_write_padding(output, records->length);
}

void tar_write_header(FILE *output, const struct tar_entry *entry)
{
	const struct stat *status = &entry->status;
	struct header header = {.type = type_of(entry)};
	scoped_records struct byte_queue records = {0};
	scoped_memory char *path =
		memory_printf("%s%s", entry->path, header.type == DIRTYPE ? "/" : "");
	struct xattr each;

	put_text(&records, "path", header.name, sizeof(header.name), path);
	put_text(&records, "linkpath", header.link, sizeof(header.link),
		 entry->first_path ?: entry->target ?: "");
	put_number(&records, "uid", header.uid, sizeof(header.uid), status->st_uid);
	put_number(&records, "gid", header.gid, sizeof(header.gid), status->st_gid);
	put_number(&records, "size", header.size, sizeof(header.size),
		   header.type == REGTYPE ? (uint64_t)status->st_size : 0);
	put_number(&records, "mtime", header.mtime, sizeof(header.mtime),
		   (uint64_t)MAX(status->st_mtime, 0));
	put_octal(header.mode, sizeof(header.mode), status->st_mode & ALLPERMS);
	put_octal(header.major, sizeof(header.major), major(status->st_rdev));
	put_octal(header.minor, sizeof(header.minor), minor(status->st_rdev));
	for (size_t position = 0; xattr_list_next(&entry->xattrs, &position, &each);)
		add_xattr(&records, &each);
	if (records.length)
		write_records(output, &records);
	write_block(output, &header);
}

void tar_write_padding(FILE *output, uint64_t size)
{
	(void)fwrite(zeros, 1, -size % BLOCK_BYTES, output);
}

int tar_write_end(FILE *output)
{
	(void)fwrite(zeros, 1, sizeof(zeros), output);
	return fflush(output) || ferror(output) ? -1 : 0;
}
