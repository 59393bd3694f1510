#include "image/scan.h"

#include <archive_entry.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"
#include "image/store.h"
#include "image/unpacker.h"
#include "image/worker.h"

#define READ_BYTES (64 * KIB)

struct scan {
	struct archive *archive;
	bool is_in_place;
	uint64_t output_bytes;
};

static int report_damage(const struct scan *scan, struct error *error)
{
	return error_set(error, EBADMSG, "the archive is truncated or damaged (%s)",
			 unpacker_complaint(scan->archive));
}

/* Returns false for a name that no manifest can mean. */
static bool copy_name(char name[MEMBER_NAME_BYTES], const char *folder, const char *text)
{
	scoped_memory char *path = memory_printf("%s/%s", folder, text ? text : "");

	if (!unpacker_clean_path(path) || strlen(path) >= MEMBER_NAME_BYTES)
		return false;
	memcpy(name, path, strlen(path) + 1);
	return true;
}

static int copy_out(struct scan *scan, struct member *member, struct error *error)
{
	static char chunk[READ_BYTES];
	la_ssize_t length;

	member->is_in_output = true;
	member->offset = scan->output_bytes;
	while ((length = archive_read_data(scan->archive, chunk, sizeof(chunk))) > 0) {
		scan->output_bytes += (uint64_t)length;
		if (scan->output_bytes > limit_expansion(archive_filter_bytes(scan->archive, -1)))
			return error_set(error, EFBIG, BOMB_MESSAGE);
		if (file_write_fd(WORKER_OUTPUT, chunk, (size_t)length))
			return store_write_error(error);
	}
	member->size = scan->output_bytes - member->offset;
	return length ? report_damage(scan, error) : 0;
}

static int add_member(struct scan *scan, struct archive_entry *entry, struct error *error)
{
	struct member member = {.offset = archive_filter_bytes(scan->archive, 0),
				.size = archive_entry_size(entry)};
	bool is_wanted = copy_name(member.name, "", archive_entry_pathname(entry));
	scoped_memory char *folder = memory_printf("%s/..", member.name);

	if (member.size > MAX_IMAGE_BYTES - scan->output_bytes)
		return error_set(error, EFBIG, "the archive is larger than the limit of %s",
				 units_format_size(MAX_IMAGE_BYTES).text);
	if (archive_entry_hardlink(entry))
		is_wanted &= copy_name(member.link, "", archive_entry_hardlink(entry));
	else if (archive_entry_filetype(entry) == AE_IFLNK)
		is_wanted &= copy_name(member.link, folder, archive_entry_symlink(entry));
	else if (archive_entry_filetype(entry) != AE_IFREG)
		is_wanted = false;
	if ((!scan->is_in_place || archive_entry_sparse_count(entry)) &&
	    copy_out(scan, &member, error))
		return -1;
	if (is_wanted && file_write_fd(WORKER_TABLE, &member, sizeof(member)))
		return error_from_errno(error, "cannot list the archive");
	return 0;
}

int scan_job(struct error *error)
{
	scoped_unpacker struct archive *archive = unpacker_new(UNPACK_COMPRESSION | UNPACK_TAR);
	struct scan scan = {.archive = archive};
	struct archive_entry *entry;
	struct stat input;

	scan.is_in_place = !fstat(WORKER_INPUT, &input) && S_ISREG(input.st_mode) &&
			   lseek(WORKER_INPUT, 0, SEEK_CUR) == 0;
	if (archive_read_open_fd(archive, WORKER_INPUT, READ_BYTES))
		return error_set(error, EBADMSG,
				 "it is not a tar archive (%s); make one with 'docker save'",
				 unpacker_complaint(archive));
	scan.is_in_place &= archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE;
	for (int count = 0; count <= MAX_ARCHIVE_MEMBERS; count++) {
		int found = unpacker_next(archive, &entry);

		if (found <= 0)
			return found ? report_damage(&scan, error) : 0;
		if (add_member(&scan, entry, error))
			return -1;
	}
	return error_set(error, E2BIG,
			 "the archive has over %d files; use 'docker save', not 'docker export'",
			 MAX_ARCHIVE_MEMBERS);
}
