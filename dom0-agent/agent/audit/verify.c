#include "agent/audit/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "agent/audit/report/signature.h"

#define MAX_PROBLEMS 20
#define PROBLEM_BYTES 256

struct inspection {
	EVP_PKEY *key;
	cJSON *problems;
	uint64_t line_count, record_count;
	uint64_t first; /* the number of the first record */
	struct link last;
	bool ends_in_seal;
	struct seal seal;		  /* the latest genuine one */
	struct signature_check signature; /* in place of the above, for a zone's report */
};

__attribute__((format(printf, 2, 3))) static void complain(struct inspection *inspection,
							   const char *format, ...)
{
	char text[PROBLEM_BYTES];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (cJSON_GetArraySize(inspection->problems) < MAX_PROBLEMS)
		json_append_string(inspection->problems, text);
}

static void complain_of_gap(struct inspection *inspection, const char *kind, uint64_t first,
			    uint64_t last)
{
	if (first == last)
		complain(inspection, "%s: record %" PRIu64 " is missing", kind, first);
	else
		complain(inspection, "%s: records %" PRIu64 " to %" PRIu64 " are missing", kind,
			 first, last);
}

/* Holds the last record that was read against what the next record, or a seal, says it is. */
static void check_link(struct inspection *inspection, const struct link *claimed,
		       const char *kind_of_gap)
{
	const struct link *last = &inspection->last;

	if (!inspection->record_count)
		return;
	if (claimed->seq > last->seq)
		complain_of_gap(inspection, kind_of_gap, last->seq + 1, claimed->seq);
	else if (claimed->seq < last->seq)
		complain(inspection, "an edit: what follows record %" PRIu64 " is out of order",
			 last->seq);
	else if (!digest_equals(&claimed->hash, &last->hash))
		complain(inspection, "an edit: record %" PRIu64 " is not as it was written",
			 last->seq);
}

static void check_record(struct inspection *inspection, const struct record_head *record,
			 const char *line, size_t length)
{
	check_link(inspection, &(struct link){record->seq - 1, record->prev}, "a gap");
	if (!strcmp(record->type, RECORD_TYPE_DAMAGE))
		complain(inspection,
			 "damage: see record %" PRIu64 "; those before it cannot be vouched for",
			 record->seq);
	if (!inspection->record_count++)
		inspection->first = record->seq;
	inspection->last = (struct link){record->seq, digest_of(line, length)};
}

static void check_line(struct inspection *inspection, const char *line, size_t length)
{
	struct record_head record;
	struct seal seal;

	inspection->line_count++;
	inspection->ends_in_seal = seal_parse(line, &seal);
	if (record_parse(line, &record)) {
		check_record(inspection, &record, line, length);
	} else if (!inspection->ends_in_seal) {
		complain(inspection, "an edit: line %" PRIu64 " is no record",
			 inspection->line_count);
	} else if (!seal_is_genuine(inspection->key, line, length)) {
		complain(inspection,
			 "a bad signature: the seal on line %" PRIu64
			 " was edited, or made with another key",
			 inspection->line_count);
	} else {
		check_link(inspection, &seal.last, "a cut tail");
		inspection->seal = seal;
	}
}

static int visit_line(void *inspection, const struct line_reader *reader, struct error *error)
{
	check_line(inspection, reader->line, reader->length);
	/* It may be a device, which never ends. */
	if (reader->length == LINE_READER_MAX_BYTES && !((struct inspection *)inspection)->first)
		return error_set(error, EINVAL, "it is not an audit log");
	return 0;
}

static int visit_file_line(void *context, const struct line_reader *reader, struct error *error)
{
	struct inspection *inspection = context;
	struct signature_check *signature = &inspection->signature;

	if (signature->form ||
	    (!inspection->line_count && signature_begin_check(signature, reader->line)))
		return signature_take_line(signature, reader, error);
	return visit_line(inspection, reader, error);
}

static void conclude(struct inspection *inspection, cJSON *report)
{
	const struct seal *seal = &inspection->seal;
	uint64_t first = inspection->record_count ? inspection->first : seal->last.seq + 1;

	if (seal->first && first > seal->first)
		complain_of_gap(inspection, "a gap at the start", seal->first, first - 1);
	json_set_string(report, "kind", "log");
	json_set_integer(report, "records", (int64_t)inspection->record_count);
	json_set_integer(report, "first", (int64_t)inspection->first);
	json_set_integer(report, "last", (int64_t)inspection->last.seq);
	json_set_string(report, "sealed", seal->time.text[0] ? seal->time.text : NULL);
}

int verify_log(const struct audit_snapshot *snapshot, EVP_PKEY *key, cJSON *report,
	       struct error *error)
{
	struct inspection inspection = {.key = key,
					.problems = json_ensure_array(report, "problems")};

	if (audit_snapshot_visit(snapshot, visit_line, &inspection, error))
		return -1;
	check_line(&inspection, snapshot->seal_line, strlen(snapshot->seal_line) - 1);
	conclude(&inspection, report);
	return 0;
}

/* That file may grow while it is read. */
static const struct segment *find_own(int fd, const struct audit_snapshot *live)
{
	struct stat given, own;

	for (size_t i = 0; live && !fstat(fd, &given) && i < live->segments.count; i++)
		if (!fstat(live->segments.each[i].fd, &own) && own.st_dev == given.st_dev &&
		    own.st_ino == given.st_ino)
			return &live->segments.each[i];
	return NULL;
}

static void check_open_end(struct inspection *inspection, const struct audit_snapshot *live)
{
	if (!inspection->record_count || !live || inspection->last.seq != live->extent.last.seq) {
		complain(inspection,
			 "a cut tail: no seal follows record %" PRIu64
			 "; 'alcove audit --json' makes a sealed copy",
			 inspection->last.seq);
		return;
	}
	check_link(inspection, &live->extent.last, "a cut tail");
	inspection->seal = (struct seal){.first = live->open_segment};
}

int verify_file(int fd, const struct audit_snapshot *live, EVP_PKEY *key, cJSON *report,
		struct error *error)
{
	struct inspection inspection = {.key = key,
					.problems = json_ensure_array(report, "problems")};
	struct segment whole = {.fd = fd, .bytes = UINT64_MAX};
	int result =
		segment_visit(find_own(fd, live) ?: &whole, visit_file_line, &inspection, error);

	if (inspection.signature.form) {
		json_set_string(report, "kind", "report");
		if (!signature_end_check(&inspection.signature, key))
			complain(
				&inspection,
				"a bad signature: the report was edited, or made with another key");
		return result;
	}
	if (result)
		return -1;
	if (!inspection.ends_in_seal)
		check_open_end(&inspection, live);
	conclude(&inspection, report);
	return 0;
}
