/* alcove-review: protocol/review.h says how the command starts it. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/errand.h"
#include "review/apply.h"
#include "review/compare.h"
#include "review/export.h"
#include "review/patch.h"
#include "review/shown.h"

/* So that the audit log has no need to cut its record. */
#define MAX_NOTED_CHANGES 200
#define MAX_NOTED_BYTES 16384
#define MAX_NOTED_PATH_BYTES 4096

static struct errand errand = {.fd = REVIEW_FD_STREAM};

static cJSON *describe(const struct review *review, const struct item *item)
{
	scoped_memory char *name = review_name(review, item);
	cJSON *change = cJSON_CreateObject();

	json_set_string(change, "status", (char[]){item->status, '\0'});
	json_set_string(change, "path", name);
	return change;
}

static void print_changes(const struct review *review, bool is_json)
{
	scoped_json cJSON *changes = cJSON_CreateArray();

	for_each(item, review->items) {
		if (!review_is_listed(item))
			continue;

		scoped_json cJSON *change = describe(review, item);

		json_set_string(change, "warning", item->hazard);
		json_set_string(change, "conflict", item->conflict);
		if (is_json)
			cJSON_AddItemToArray(changes, cJSON_Duplicate(change, true));
		else
			printf("%c %s\n", item->status, json_string(change, "path", ""));
	}

	scoped_memory char *text = cJSON_Print(changes);

	if (is_json)
		puts(text);
}

static void print_left_out(const struct review *review)
{
	for_each(item, review->items)
		if (item->is_chosen && item->left_out && *item->left_out)
			review_remark(review, item, "left out", item->left_out);
}

/* Last, so that no long listing can push them out of sight. */
static void print_warnings(const struct review *review, bool is_patch)
{
	for_each(item, review->items) {
		const char *why = patch_why_left_out(item);

		if (is_patch && review_is_listed(item) && why &&
		    !strcasestr(item->path, ".git/objects/"))
			review_remark(review, item, "not in the patch", why);
		else if (is_patch && review_is_listed(item) && patch_hides_mode(item))
			review_remark(review, item, "not in the patch", "its new mode");
		if (item->status && item->is_chosen && item->conflict)
			review_remark(review, item, "conflict", item->conflict);
	}
	for_each(item, review->items)
		if (item->status && item->is_chosen && item->hazard)
			review_remark(review, item, "warning", item->hazard);
}

static int show(struct review *review, const cJSON *job, struct error *error)
{
	bool is_patch = json_is_true(job, "patch");

	if (shown_begin_look(REVIEW_FD_SHOWN, review, error) ||
	    (is_patch && patch_print(review, stdout, error)))
		return -1;
	if (!is_patch)
		print_changes(review, json_is_true(job, "json"));
	if (fflush(stdout) || ferror(stdout))
		return error_from_errno(error, "cannot print the changes");
	print_left_out(review);
	print_warnings(review, is_patch);
	return shown_end_look(REVIEW_FD_SHOWN, review, error);
}

static int apply(struct review *review, bool is_forced, struct error *error)
{
	bool has_conflict = false, is_blocked = false;

	if (shown_check(REVIEW_FD_SHOWN, review, error))
		return -1;
	for_each(item, review->items) {
		if (!item->status || !item->is_chosen || !item->conflict ||
		    (is_forced && !item->is_blocked))
			continue;
		review_remark(review, item, "conflict", item->conflict);
		has_conflict = true;
		is_blocked |= item->is_blocked;
	}
	if (has_conflict)
		return error_set(error, EBUSY, "nothing was written; %s",
				 is_blocked
					 ? "look again with 'alcove changes'"
					 : "discard those paths, or overwrite them with --force");
	print_left_out(review);
	return apply_changes(review, error);
}

static uint8_t verdict_on(const struct review *review, const struct item *item)
{
	/* What another mount covers is left out with no reason, like all within a hidden folder. */
	if (review->action == REVIEW_DISCARD && item->is_chosen &&
	    (item->status ||
	     (item->left_out && (*item->left_out || (item->parent && item->parent->is_done)))))
		return ALCOVE_REVIEW_DISCARD;
	return item->is_done || (!item->status && !item->left_out) ? ALCOVE_REVIEW_SAME
								   : ALCOVE_REVIEW_KEEP;
}

static int send_verdicts(struct review *review, struct error *error)
{
	scoped_memory uint8_t *verdicts = memory_zeroed(review->items.count + 1);

	for_each_item(item, review) {
		verdicts[item->number] = verdict_on(review, item);
		item->is_done |= verdicts[item->number] == ALCOVE_REVIEW_DISCARD && item->left_out;
	}
	if (shown_settle(REVIEW_FD_SHOWN, review, verdicts, error))
		return -1;

	FILE *output = errand_open(&errand, "w");

	if (!output)
		return error_from_errno(error, "cannot write to the stream");
	(void)fwrite(verdicts, 1, review->items.count, output);
	(void)fclose(output);
	if (errand_await_exit(&errand, error))
		return review->action == REVIEW_APPLY ? error_wrap(error, "all is written, but")
						      : -1;
	for_each_item(item, review)
		item->is_done |= verdicts[item->number] == ALCOVE_REVIEW_DISCARD;
	if (review->is_whole && !review->lacks_shown_change)
		shown_forget(REVIEW_FD_SHOWN);
	return 0;
}

/* A misspelt path must not pass for one with no change. */
static int check_scopes(const struct review *review, struct error *error)
{
	for_each(scope, review->scopes) {
		const struct source *source = &review->sources[scope->mount];
		scoped_fd int fd =
			review_open_beneath(source, *scope->path ? scope->path : ".", O_PATH);

		if (fd < 0 && !review_find(review, scope->mount, scope->path))
			return error_set(error, ENOENT, "neither the zone nor the host has %s/%s",
					 source->path, scope->path);
	}
	return 0;
}

static int read_export(struct review *review, struct error *error)
{
	FILE *input = errand_open(&errand, "r");

	if (!input)
		return error_from_errno(error, "cannot read the stream");

	int result = export_read(review, input, error);

	(void)fclose(input);
	/* If it was cut short, the zone's side knows why. */
	if (result && errand.has_ended)
		errand_await_exit(&errand, error);
	return result;
}

static int confine(struct review *review, bool is_patch, struct error *error)
{
	const char *temporary = getenv("TMPDIR") ?: "/var/tmp";
	bool writes = review->action == REVIEW_APPLY;
	int folders[ALCOVE_MAX_REVIEWS];

	if ((writes || is_patch) &&
	    (review->spool = open(temporary, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
		return error_from_errno(error, "cannot make a file in %s", temporary);
	for (size_t i = 0; i < review->source_count; i++)
		folders[i] = review->sources[i].fd;
	if (fence_raise(folders, writes ? review->source_count : 0, is_patch))
		return error_from_errno(error, "cannot confine itself");
	return 0;
}

static void note_change(const struct review *review, const struct item *item, cJSON *changes,
			size_t *room)
{
	scoped_memory char *name = review_name(review, item);

	if (strlen(name) > MIN(*room, MAX_NOTED_PATH_BYTES))
		return;
	*room -= strlen(name);
	cJSON_AddItemToArray(changes, describe(review, item));
}

/* For the audit log, also when only a part was written. */
static void write_note(const struct review *review)
{
	static const char *const actions[] = {"found", "shown", "applied", "discarded"};
	scoped_json cJSON *note = cJSON_CreateObject();
	cJSON *changes = json_ensure_array(note, "changes");
	int64_t count = 0, remaining = 0;
	size_t room = MAX_NOTED_BYTES;

	for_each(item, review->items) {
		remaining += item->status && !item->is_done && !item->is_implied;
		if (review_is_listed(item) && (item->is_done || review->action < REVIEW_APPLY) &&
		    count++ < MAX_NOTED_CHANGES)
			note_change(review, item, changes, &room);
	}
	json_set_string(note, "action", actions[review->action]);
	json_set_integer(note, "count", count);
	json_set_integer(note, "remaining", remaining);
	json_set_bool(note, "is_whole", review->is_whole);

	scoped_memory char *text = cJSON_PrintUnformatted(note);

	(void)!pwrite(REVIEW_FD_JOB, text, strlen(text), 0);
}

static int act(struct review *review, const cJSON *job, struct error *error)
{
	if (review->action == REVIEW_SHOW)
		return show(review, job, error);
	if (review->action == REVIEW_APPLY && apply(review, json_is_true(job, "force"), error))
		return -1;
	return review->action == REVIEW_FIND ? 0 : send_verdicts(review, error);
}

static int run(struct review *review, const cJSON *job, struct error *error)
{
	/* The lock keeps two commands from writing one tree, or judging by each other's record. */
	if (ftruncate(REVIEW_FD_JOB, 0) || flock(REVIEW_FD_SHOWN, LOCK_EX))
		return error_from_errno(error, "only the alcove command can start this");
	if (review_open(review, job, error) || confine(review, json_is_true(job, "patch"), error) ||
	    read_export(review, error) || check_scopes(review, error) ||
	    compare_with_host(review, error))
		return -1;

	int result = act(review, job, error);

	write_note(review);
	return result;
}

int main(void)
{
	struct review review = {.spool = -1};
	struct error error;
	size_t length;

	json_abort_without_memory();

	scoped_memory char *text =
		file_read_fd(REVIEW_FD_JOB, REVIEW_MAX_JOB_BYTES, &length, &error);
	scoped_json cJSON *job = text ? cJSON_Parse(text) : NULL;
	int result = run(&review, job, &error);

	review_close(&review);
	if (result)
		(void)fprintf(stderr, "alcove: %s\n", error.message);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
