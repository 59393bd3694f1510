#include "review/patch.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <zlib.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/printable.h"
#include "base/scope.h"
#include "base/spawn.h"

#define MAX_FILE_BYTES (256 << 20)
#define TOO_LARGE "it is or was over Alcove's limit of 256 MiB for a file in a patch"
#define GIT_FILE 0100644
#define GIT_EXECUTABLE 0100755
/* The rest is from git's diff.c and base85.c. */
#define LITERAL_LINE_BYTES 52
#define BASE85                                                                                     \
	"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"

#define scoped_blob __attribute__((cleanup(release_blob)))

struct blob {
	mode_t mode; /* git's, or 0 for no file */
	char *bytes;
	size_t size;
};

static const struct blob nothing = {.bytes = ""};

static void release_blob(struct blob *blob)
{
	free(blob->bytes);
}

static mode_t git_mode(mode_t mode)
{
	return S_ISLNK(mode)	? S_IFLNK
	       : !S_ISREG(mode) ? 0
	       : mode & S_IXUSR ? GIT_EXECUTABLE
				: GIT_FILE;
}

static bool is_gits_own(const char *path)
{
	scoped_memory char *framed = memory_printf("/%s/", path);

	return strcasestr(framed, "/.git/");
}

const char *patch_why_left_out(const struct item *item)
{
	if (is_gits_own(item->path) || (!git_mode(item->mode) && !git_mode(item->host.mode)))
		return "git cannot apply it";
	return MAX(item->size, item->host.size) > MAX_FILE_BYTES ? TOO_LARGE : NULL;
}

bool patch_hides_mode(const struct item *item)
{
	return S_ISREG(item->mode) && S_ISREG(item->host.mode) &&
	       (item->mode ^ item->host.mode) &
		       (git_mode(item->mode) == git_mode(item->host.mode) ? ACCESSPERMS
									  : DEFFILEMODE);
}

static int load_old(const struct review *review, const struct item *item, struct blob *blob,
		    struct error *error)
{
	blob->mode = git_mode(item->host.mode);

	scoped_fd int fd =
		review_open_beneath(&review->sources[item->mount], item->path,
				    S_ISREG(blob->mode) ? O_RDONLY | O_NONBLOCK : O_PATH);

	if (blob->mode && fd < 0)
		return error_from_errno(error, "cannot read it");
	if (S_ISREG(blob->mode))
		return -!(blob->bytes = file_read_fd(fd, MAX_FILE_BYTES, &blob->size, error));
	blob->bytes = memory_zeroed(PATH_MAX + 1);
	if (blob->mode && readlinkat(fd, "", blob->bytes, PATH_MAX) < 0)
		return error_from_errno(error, "cannot read it");
	blob->size = strlen(blob->bytes);
	return 0;
}

static int load_new(const struct review *review, const struct item *item, struct blob *blob,
		    struct error *error)
{
	*blob = (struct blob){git_mode(item->mode), memory_zeroed(item->size + 1), item->size};
	if (item->target)
		memcpy(blob->bytes, item->target, item->size);
	else if (pread(review->spool, blob->bytes, item->size, (off_t)item->offset) !=
		 (ssize_t)item->size)
		return error_from_errno(error, "cannot read its new contents");
	return 0;
}

/* With output, prints it with escapes and behind "# ". Returns whether it needs none. */
static bool scan_text(const char *bytes, size_t size, FILE *output)
{
	char escape[PRINTABLE_ESCAPE_BYTES + 1];
	bool is_plain = true;

	for (size_t at = 0, length; at < size && (output || is_plain); at += length) {
		/* The NUL after the bytes ends a character that is cut short. */
		length = printable_next(bytes + at, size + 1 - at, escape);
		if (bytes[at] == '\n' || bytes[at] == '\t' || !strncmp(bytes + at, "\r\n", 2))
			*escape = '\0';
		is_plain &= !*escape;
		if (output && (!at || bytes[at - 1] == '\n'))
			(void)fputs("# ", output);
		if (output)
			(void)fwrite(*escape ? escape : bytes + at, 1,
				     *escape ? strlen(escape) : length, output);
	}
	return is_plain;
}

/* Leaves the hunks, with no header. */
static int find_hunks(const struct blob *old, const struct blob *new, struct blob *hunks,
		      struct error *error)
{
	static char *const arguments[] = {"diff", "-au", "/dev/fd/3", "/dev/fd/4", NULL};
	scoped_fd int one = spawn_memory_file(old->bytes, old->size, error);
	scoped_fd int other = spawn_memory_file(new->bytes, new->size, error);
	scoped_fd int output = spawn_memory_file(NULL, 0, error);
	const int fds[] = {one, output, STDERR_FILENO, one, other};
	struct spawn spawn = {"/usr/bin/diff", arguments, .fds = fds,
			      .fd_count = ARRAY_LENGTH(fds)};
	int status = one < 0 || other < 0 || output < 0 ? -1 : spawn_run(&spawn, -1, -1, error);

	if (status < 0)
		return -1;
	if (!WIFEXITED(status) || WEXITSTATUS(status) > 1 || lseek(output, 0, SEEK_SET))
		return error_set(error, EIO, "diff failed");
	if (!(hunks->bytes = file_read_fd(output, INT_MAX, &hunks->size, error)))
		return -1;

	size_t header =
		(size_t)((strstr(hunks->bytes, "\n@@") ?: hunks->bytes - 1) + 1 - hunks->bytes);

	memmove(hunks->bytes, hunks->bytes + header, (hunks->size -= header) + 1);
	return 0;
}

/* In C's quotes, unless it is plain ASCII. */
static char *quote(const char *side, const char *path)
{
	char *quoted = memory_zeroed(4 * strlen(path) + sizeof("\"a/\""));
	char *end = stpcpy(stpcpy(quoted, "\""), side);
	bool is_plain = true;

	for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
		bool is_bare = *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';

		end += is_bare ? sprintf(end, "%c", *at) : sprintf(end, "\\%03o", *at);
		is_plain &= is_bare && *at != ' ';
	}
	*end = is_plain ? '\0' : '"';
	return memmove(quoted, quoted + is_plain, strlen(quoted) + !is_plain);
}

static void print_object_id(const struct blob *blob, FILE *output)
{
	scoped_memory char *header = memory_printf("blob %zu", blob->size);
	unsigned char id[SHA_DIGEST_LENGTH] = {0};
	char text[HEX_TEXT_BYTES(sizeof(id))];
	EVP_MD_CTX *context = EVP_MD_CTX_new();

	if (blob->mode && !(EVP_DigestInit(context, EVP_sha1()) &&
			    EVP_DigestUpdate(context, header, strlen(header) + 1) &&
			    EVP_DigestUpdate(context, blob->bytes, blob->size) &&
			    EVP_DigestFinal(context, id, NULL)))
		abort();
	EVP_MD_CTX_free(context);
	hex_encode(id, sizeof(id), text);
	(void)fputs(text, output);
}

static void print_literal(const struct blob *blob, FILE *output)
{
	uLongf size = compressBound(blob->size);
	scoped_memory unsigned char *packed = memory_zeroed(size + sizeof(uint32_t));

	if (compress(packed, &size, (const Bytef *)blob->bytes, blob->size) != Z_OK)
		abort();
	(void)fprintf(output, "literal %zu\n", blob->size);
	for (size_t line = 0; line < size; line += LITERAL_LINE_BYTES) {
		size_t length = MIN(size - line, LITERAL_LINE_BYTES);

		(void)putc(length <= 26 ? 'A' + (int)length - 1 : 'a' + (int)length - 27, output);
		for (const unsigned char *at = packed + line; at < packed + line + length;
		     at += 4) {
			uint32_t word = (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];
			char digits[6] = "";

			for (int i = 5; i--; word /= 85)
				digits[i] = BASE85[word % 85];
			(void)fputs(digits, output);
		}
		(void)putc('\n', output);
	}
	(void)putc('\n', output);
}

static void print_header(const char *one, const char *other, mode_t old, mode_t new, FILE *output)
{
	(void)fprintf(output, "diff --git %s %s\n", one, other);
	if (!old || !new)
		(void)fprintf(output, "%s file mode %06o\n", new ? "new" : "deleted", new ?: old);
	else if (old != new)
		(void)fprintf(output, "old mode %06o\nnew mode %06o\n", old, new);
}

static int print_file(const char *path, const struct blob *old, const struct blob *new,
		      FILE *output, struct error *error)
{
	scoped_memory char *one = quote("a/", path), *other = quote("b/", path);
	bool is_same = old->size == new->size && !memcmp(old->bytes, new->bytes, old->size);
	scoped_blob struct blob hunks = {0};

	if (is_same && old->mode == new->mode)
		return 0;

	/* One NUL in a script must not be enough to keep it from being read. */
	bool is_readable = memchr(new->bytes, '\0', new->size) == NULL ||
			   memchr(new->bytes, '\n', strlen(new->bytes));

	if (!is_same && is_readable && find_hunks(old, new, &hunks, error))
		return -1;

	bool is_text = is_same || (is_readable && scan_text(hunks.bytes, hunks.size, NULL));

	if (!is_text && is_readable) {
		(void)fprintf(output, "# %s has characters that cannot be shown:\n", other);
		scan_text(hunks.bytes, hunks.size, output);
	}
	print_header(one, other, old->mode, new->mode, output);
	if (is_text && !is_same)
		(void)fprintf(output, "--- %s\n+++ %s\n%s", old->mode ? one : "/dev/null",
			      new->mode ? other : "/dev/null", hunks.bytes);
	if (is_text)
		return 0;
	(void)fputs("index ", output);
	print_object_id(old, output);
	(void)fputs("..", output);
	print_object_id(new, output);
	(void)fputs("\nGIT binary patch\n", output);
	print_literal(new, output);
	return 0;
}

static int print_item(const struct review *review, const struct item *item, FILE *output,
		      struct error *error)
{
	scoped_blob struct blob old = {0}, new = {0};

	if (load_old(review, item, &old, error) || !old.bytes ||
	    load_new(review, item, &new, error) || !new.bytes)
		return -1;
	if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
		return print_file(item->path, &old, &new, output, error);
	return print_file(item->path, &old, &nothing, output, error)
		       ?: print_file(item->path, &nothing, &new, output, error);
}

int patch_print(const struct review *review, FILE *output, struct error *error)
{
	const struct item *first = NULL;

	for_each(item, review->items) {
		if (!review_is_listed(item))
			continue;
		first = first ?: item;
		if (item->mount != first->mount)
			return error_set(error, EINVAL,
					 "a patch is for one directory; name %s or %s",
					 review->sources[first->mount].path,
					 review->sources[item->mount].path);
	}
	for_each(item, review->items) {
		if (!review_is_listed(item) || patch_why_left_out(item) ||
		    !print_item(review, item, output, error))
			continue;

		scoped_memory char *name = review_name(review, item);

		return error_wrap(error, "%s", name);
	}
	return 0;
}
