#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/printable.h"
#include "base/units.h"

#define SHORT_DIGEST_LENGTH 12
#define MAX_STEP_BYTES 64
#define BAR "=============================="
#define BAR_WIDTH ((int)sizeof(BAR) - 1)

/* A line that wrapped would upset the count of lines to go back up. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define ERASE_LINES_ABOVE "\033[%dA\033[J"

static bool is_silenced;

int progress_parse_quiet(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (options_parse_flag(object, key, value, error))
		return -1;
	is_silenced = json_is_true(object, key);
	return 0;
}

static bool is_step(const cJSON *news, const char *step)
{
	return !strcmp(json_string(news, "step", ""), step);
}

static void print_heading(FILE *output, const cJSON *news)
{
	const char *digest = json_string(news, "digest", ""), *colon = strchr(digest, ':');
	char name[SHORT_DIGEST_LENGTH + 1], step[MAX_STEP_BYTES];

	/* The bars need a stream that passes escape sequences, so nothing else guards these. */
	printable_copy(name, sizeof(name), colon ? colon + 1 : digest);
	printable_copy(step, sizeof(step), json_string(news, "step", ""));
	(void)fprintf(output, "%s: %s", name, step);
}

static void print_line(FILE *output, const cJSON *news)
{
	int64_t total_bytes = json_integer(news, "total_bytes", 0);

	print_heading(output, news);
	if (total_bytes > 0)
		(void)fprintf(output, " (%s)", units_format_size((uint64_t)total_bytes).text);
	(void)fputc('\n', output);
}

static void draw_bar(FILE *output, const cJSON *news)
{
	int64_t bytes = json_integer(news, "bytes", 0),
		total = json_integer(news, "total_bytes", 0);
	int filled = bytes < total ? (int)(bytes * BAR_WIDTH / total) : BAR_WIDTH;

	(void)fputs(WRAP_OFF, output);
	print_heading(output, news);
	(void)fprintf(output, " [%-*.*s] %s of %s" WRAP_ON "\n", BAR_WIDTH, filled, BAR,
		      units_format_size((uint64_t)bytes).text,
		      units_format_size((uint64_t)total).text);
}

static bool can_draw(FILE *output)
{
	const char *terminal = getenv("TERM");

	return isatty(fileno(output)) && !(terminal && !strcmp(terminal, "dumb"));
}

/* Finished layers scroll away as lines, so the bars fit any screen however many layers there are.
 */
void progress_show(struct progress *progress, const cJSON *news)
{
	const char *digest = json_string(news, "digest", "");
	bool is_active = is_step(news, "downloading") || is_step(news, "retrying");
	bool is_new = !is_step(json_get(progress->active, digest), json_string(news, "step", ""));
	bool has_bars = can_draw(progress->output);

	if (is_silenced)
		return;
	if (!progress->active)
		progress->active = cJSON_CreateObject();
	if (is_active)
		json_set(progress->active, digest, cJSON_Duplicate(news, true));
	else
		cJSON_DeleteItemFromObjectCaseSensitive(progress->active, digest);
	if (progress->bars_drawn)
		(void)fprintf(progress->output, ERASE_LINES_ABOVE, progress->bars_drawn);
	if (has_bars ? !is_active : is_new)
		print_line(progress->output, news);
	progress->bars_drawn = 0;
	for (const cJSON *bar = progress->active->child; bar && has_bars; bar = bar->next) {
		draw_bar(progress->output, bar);
		progress->bars_drawn++;
	}
}

void progress_release(struct progress *progress)
{
	cJSON_Delete(progress->active);
}
