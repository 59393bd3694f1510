#include "agent/audit/log.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define FOLDER_NAME "audit"
#define HEAD_NAME "head.json"
/* Beside the folder, so that the folder can be handed out, and so that its loss is noticed. */
#define KEY_NAME "audit.key"
#define SEGMENTS_KEPT 16

static const struct subject the_host;

struct segment_name segment_name(uint64_t first)
{
	struct segment_name name;

	(void)snprintf(name.text, sizeof(name.text), "%016" PRIu64 ".jsonl", first);
	return name;
}

static int is_segment(const struct dirent *entry)
{
	return !strcmp(entry->d_name, segment_name(strtoull(entry->d_name, NULL, 10)).text);
}

static int add(int folder, const char *name, struct segments *segments, struct error *error)
{
	scoped_fd int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return errno == ENOENT ? 0 : error_from_errno(error, "cannot open %s", name);
	segments->each[segments->count++] =
		(struct segment){strtoull(name, NULL, 10), (uint64_t)file.st_size, take_fd(&fd)};
	return 0;
}

int segments_open(int folder, struct segments *segments, struct error *error)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(folder, ".", &entries, is_segment, alphasort), result = 0;

	if (count < 0)
		return error_from_errno(error, "cannot list the audit log's files");
	segments->each = memory_zeroed(((size_t)count + 1) * sizeof(*segments->each));
	for (int i = 0; i < count; i++) {
		result = result ?: add(folder, entries[i]->d_name, segments, error);
		free(entries[i]);
	}
	return result;
}

void segments_release(struct segments *segments)
{
	while (segments->count)
		close(segments->each[--segments->count].fd);
	free(segments->each);
	segments->each = NULL;
}

int segment_visit(const struct segment *segment, line_visitor *visit, void *context,
		  struct error *error)
{
	scoped_line_reader struct line_reader reader = {.fd = segment->fd,
							.left_bytes = segment->bytes};
	int result;

	while ((result = line_reader_next(&reader, error)) > 0)
		if (visit(context, &reader, error))
			return -1;
	return result ? error_wrap(error, "cannot read the records") : 0;
}

/* Opened each time: after a file is moved or replaced, no record may vanish into the old one. */
static int open_segment(const struct audit_log *log, uint64_t first)
{
	return openat(log->folder, segment_name(first).text,
		      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

/* All of it or nothing. */
static int write_line(const struct audit_log *log, const char *line, struct error *error)
{
	scoped_fd int fd = open_segment(log, log->segment);
	off_t start = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (start >= 0 && !file_write_fd(fd, line, strlen(line)))
		return 0;
	error_from_errno(error, "cannot write the audit log");
	if (start >= 0)
		(void)!ftruncate(fd, start);
	return -1;
}

static int write_record(struct audit_log *log, const char *body, struct error *error)
{
	struct link last = log->extent.last;
	scoped_memory char *line = record_chain(&last, body);

	if (write_line(log, line, error))
		return -1;
	log->extent.last = last;
	return 0;
}

static int tell_of_losses(struct audit_log *log, struct error *error)
{
	if (log->lost_count == log->lost_and_told_count)
		return 0;

	scoped_json cJSON *details = cJSON_CreateObject();

	json_set_integer(details, "count", (int64_t)(log->lost_count - log->lost_and_told_count));

	scoped_memory char *body = record_make_body(&the_host, "records-lost", details);

	if (write_record(log, body, error))
		return -1;
	log->lost_and_told_count = log->lost_count;
	return 0;
}

uint64_t audit_log_append(struct audit_log *log, const struct subject *subject, const char *type,
			  const cJSON *details)
{
	scoped_memory char *body = record_make_body(subject, type, details);
	struct error error;

	pthread_mutex_lock(&log->lock);

	bool is_lost = tell_of_losses(log, &error) || write_record(log, body, &error);
	uint64_t seq = is_lost ? 0 : log->extent.last.seq;

	if (is_lost && log->lost_count++ == log->lost_and_told_count)
		warnx("%s", error.message);
	pthread_mutex_unlock(&log->lock);
	return seq;
}

/* The records go first, so that the head is never ahead of them. */
static int write_head(const struct audit_log *log, const struct seal *extent, struct error *error)
{
	scoped_fd int fd = open_segment(log, log->segment);

	if (fd < 0 || fdatasync(fd))
		return error_from_errno(error, "cannot sync the audit log");

	scoped_memory char *line = seal_sign(log->key, extent, error);

	return line ? file_replace(log->folder, HEAD_NAME, line, true, error) : -1;
}

/* The first record of the oldest segment that leaves room for a new one. */
static uint64_t choose_first(const struct audit_log *log, const struct segments *segments)
{
	uint64_t bytes = log->max_bytes / SEGMENTS_KEPT;

	for (size_t i = segments->count; i--;) {
		bytes += segments->each[i].bytes;
		if (bytes > log->max_bytes && i + 1 < segments->count &&
		    segments->each[i].first >= log->extent.first)
			return segments->each[i + 1].first;
	}
	return log->extent.first;
}

/* Needs both locks. At each step, a crash leaves what the next agent can go on from. */
static int rotate(struct audit_log *log, const struct segments *segments, struct error *error)
{
	struct seal own = {.first = log->segment, .last = log->extent.last};
	struct seal kept = {.first = choose_first(log, segments), .last = log->extent.last};
	scoped_memory char *line = seal_sign(log->key, &own, error);

	if (!line || write_line(log, line, error) || write_head(log, &kept, error))
		return -1;
	log->extent = kept;
	log->committed_seq = kept.last.seq;
	log->segment = kept.last.seq + 1;
	return 0;
}

static int rotate_if_full(struct audit_log *log, struct error *error)
{
	scoped_segments struct segments segments = {0};
	struct stat file;

	if (fstatat(log->folder, segment_name(log->segment).text, &file, 0) ||
	    (uint64_t)file.st_size < log->max_bytes / SEGMENTS_KEPT)
		return 0;
	if (segments_open(log->folder, &segments, error))
		return -1;
	pthread_mutex_lock(&log->lock);

	int result = rotate(log, &segments, error);

	pthread_mutex_unlock(&log->lock);
	for (size_t i = 0; i < segments.count && segments.each[i].first < log->extent.first; i++)
		unlinkat(log->folder, segment_name(segments.each[i].first).text, 0);
	return result;
}

static int commit(struct audit_log *log, struct error *error)
{
	pthread_mutex_lock(&log->lock);

	struct seal extent = log->extent;

	pthread_mutex_unlock(&log->lock);
	if (extent.last.seq == log->committed_seq)
		return 0;
	if (write_head(log, &extent, error))
		return -1;
	pthread_mutex_lock(&log->lock);
	log->committed_seq = extent.last.seq;
	pthread_mutex_unlock(&log->lock);
	return rotate_if_full(log, error);
}

int audit_log_commit(struct audit_log *log, struct error *error)
{
	pthread_mutex_lock(&log->commit_lock);

	int result = commit(log, error);

	pthread_mutex_unlock(&log->commit_lock);
	return result;
}

struct audit_counts audit_log_count(struct audit_log *log)
{
	pthread_mutex_lock(&log->lock);

	struct audit_counts counts = {log->extent.last.seq,
				      log->extent.last.seq - log->committed_seq, log->lost_count};

	pthread_mutex_unlock(&log->lock);
	return counts;
}

/* Nothing is ever written over such a file. */
static char *name_damaged(const char *name)
{
	return memory_printf("%s.damaged-%" PRId64, name, timestamp_now());
}

static int set_aside(int folder, const char *name, struct error *error)
{
	scoped_memory char *aside = name_damaged(name);

	if (renameat2(folder, name, folder, aside, RENAME_NOREPLACE) && errno != ENOENT)
		return error_from_errno(error, "cannot set %s aside", name);
	return 0;
}

/* Mostly a half-written record, but it may be a whole one whose newline was damaged. */
static void keep_torn_line(const struct audit_log *log, const struct line_reader *reader)
{
	scoped_memory char *name = name_damaged("tail");
	scoped_fd int fd =
		openat(log->folder, name, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || file_write_fd(fd, reader->line, reader->length))
		warn("cannot keep the audit log's half-written record");
}

/* What the newest segment holds beyond the head. */
struct recovery {
	struct audit_log *log;
	bool has_head;
	bool ends_in_seal;
	size_t torn_bytes;
};

static int recover_line(void *context, const struct line_reader *reader, struct error *error)
{
	struct recovery *recovery = context;
	struct link *last = &recovery->log->extent.last;
	struct record_head record;
	struct seal seal;

	(void)error;
	recovery->torn_bytes = reader->has_newline ? 0 : reader->length;
	if (recovery->torn_bytes) {
		keep_torn_line(recovery->log, reader);
		return 0;
	}
	recovery->ends_in_seal = seal_parse(reader->line, &seal);
	if (!record_parse(reader->line, &record) ||
	    (recovery->has_head &&
	     (record.seq != last->seq + 1 || !digest_equals(&record.prev, &last->hash))))
		return 0;
	*last = (struct link){record.seq, digest_of(reader->line, reader->length)};
	recovery->log->recovered_count++;
	return 0;
}

static int recover_tail(struct audit_log *log, bool has_head, struct error *error)
{
	scoped_segments struct segments segments = {0};
	struct recovery recovery = {.log = log, .has_head = has_head};

	if (segments_open(log->folder, &segments, error))
		return -1;
	log->segment = log->extent.last.seq + 1;
	if (!segments.count)
		return 0;

	const struct segment *newest = &segments.each[segments.count - 1];
	scoped_fd int fd = open_segment(log, newest->first);

	if (!has_head) {
		log->extent.first = segments.each[0].first;
		log->extent.last.seq = newest->first - 1;
	}
	if (segment_visit(newest, recover_line, &recovery, error))
		return -1;
	if (recovery.torn_bytes && ftruncate(fd, (off_t)(newest->bytes - recovery.torn_bytes)))
		return error_from_errno(error, "cannot drop a half-written record");
	log->segment = recovery.ends_in_seal ? log->extent.last.seq + 1 : newest->first;
	/* The head must not be left behind in a segment that the next agent will not read. */
	if (recovery.ends_in_seal && has_head && log->recovered_count)
		return fdatasync(fd) ? error_from_errno(error, "cannot sync the audit log")
				     : write_head(log, &log->extent, error);
	return 0;
}

/* Returns 1 if the head is genuine, 0 if it is not or is missing, or -1. */
static int read_head(struct audit_log *log, struct error *error)
{
	scoped_memory char *line = file_read_text(log->folder, HEAD_NAME, KIB, error);
	scoped_json cJSON *object = line ? json_parse(line, error) : NULL;
	struct seal seal;

	if (json_integer(object, "version", 0) > RECORD_VERSION)
		return error_set(error, EPROTONOSUPPORT, "it needs a newer agent");
	if (!line || !seal_parse(line, &seal) ||
	    !seal_is_genuine(log->key, line, strcspn(line, "\n")))
		return 0;
	log->extent = seal;
	log->committed_seq = seal.last.seq;
	return 1;
}

/* Sets is_new if there was none that could be read, and leaves that key to be saved. */
static int load_key(struct audit_log *log, int state, bool *is_new, struct error *error)
{
	scoped_memory char *text = file_read_text(state, KEY_NAME, KIB, error);

	log->key = text ? seal_parse_key(text, true, error) : NULL;
	*is_new = !log->key;
	if (*is_new && !set_aside(state, KEY_NAME, error))
		log->key = seal_make_key(error);
	return log->key ? 0 : -1;
}

static int save_key(const struct audit_log *log, int state, struct error *error)
{
	scoped_memory char *text = seal_format_key(log->key, true, error);

	return text ? file_replace(state, KEY_NAME, text, true, error) : -1;
}

static void tell_of_damage(struct audit_log *log, const char *problem)
{
	scoped_json cJSON *details = cJSON_CreateObject();

	warnx("the audit log is damaged: %s", problem);
	json_set_string(details, "problem", problem);
	audit_log_append(log, &the_host, RECORD_TYPE_DAMAGE, details);
}

/* A new key is saved after its first head, so a key with no head always means that one was lost. */
static int take_up(struct audit_log *log, int state, struct error *error)
{
	bool is_new;
	int has_head = load_key(log, state, &is_new, error) ? -1 : read_head(log, error);

	if (has_head < 0)
		return -1;
	/* The chain goes on in a segment of its own, and the unread one stays as it is. */
	if (recover_tail(log, has_head, error)) {
		if (!has_head)
			return -1;
		log->segment = log->extent.last.seq + 1;
		tell_of_damage(log, error->message);
	}
	if (has_head)
		return 0;
	if (set_aside(log->folder, HEAD_NAME, error))
		return -1;
	if (!is_new)
		tell_of_damage(log, "its signed head was missing or altered");
	else if (log->extent.last.seq)
		tell_of_damage(log, "its key was missing or altered");
	if (write_head(log, &log->extent, error))
		return -1;
	return is_new ? save_key(log, state, error) : 0;
}

int audit_log_open(struct audit_log *log, const char *state_folder, uint64_t max_bytes,
		   struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" FOLDER_NAME, state_folder);
	scoped_fd int state = file_open_folder(state_folder, error);

	*log = (struct audit_log){
		.folder = state < 0 ? -1 : file_open_folder(path, error),
		.max_bytes = max_bytes,
		.commit_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.extent = {.first = 1, .last = record_origin()},
	};
	if (log->folder >= 0 && !take_up(log, state, error))
		return 0;
	audit_log_close(log);
	return error_wrap(error, "the audit log in %s", state_folder);
}

void audit_log_close(struct audit_log *log)
{
	scope_close(&log->folder);
	EVP_PKEY_free(log->key);
	*log = (struct audit_log){.folder = -1};
}

int audit_log_snapshot(struct audit_log *log, struct audit_snapshot *snapshot, struct error *error)
{
	struct error failure;

	pthread_mutex_lock(&log->lock);

	int result = segments_open(log->folder, &snapshot->segments, error);

	snapshot->extent = log->extent;
	snapshot->open_segment = log->segment;
	pthread_mutex_unlock(&log->lock);
	if (result)
		return -1;
	/* On a full disk, the log is needed most. */
	if (audit_log_commit(log, &failure))
		warnx("%s", failure.message);
	snapshot->seal_line = seal_sign(log->key, &snapshot->extent, error);
	return snapshot->seal_line ? 0 : -1;
}

int audit_snapshot_visit(const struct audit_snapshot *snapshot, line_visitor *visit, void *context,
			 struct error *error)
{
	const struct segments *segments = &snapshot->segments;

	for (size_t i = 0; i < segments->count; i++) {
		const struct segment *segment = &segments->each[i];

		if (lseek(segment->fd, 0, SEEK_SET))
			return error_from_errno(error, "cannot read the records");
		if (segment->first >= snapshot->extent.first &&
		    segment_visit(segment, visit, context, error))
			return -1;
	}
	return 0;
}

void audit_snapshot_release(struct audit_snapshot *snapshot)
{
	segments_release(&snapshot->segments);
	free(snapshot->seal_line);
}
