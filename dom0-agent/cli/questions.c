#include "cli/questions.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <termios.h>

#include "base/memory.h"
#include "base/printable.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/denials.h"
#include "cli/table.h"
#include "cli/terminal.h"

#define RECONNECT_MS 1000

static struct units_text time_left(const cJSON *question)
{
	int64_t left_ms = timestamp_parse(json_string(question, "expires", NULL)) - timestamp_now();

	return units_format_age(MAX(left_ms + 999, 0) / 1000);
}

static char *describe_allowing(const cJSON *question)
{
	const char *rule = json_string(question, "rule", "");

	return memory_printf("alcove allow %s %s%s", json_string(question, "name", ""),
			     *rule == '-' ? "-- " : "", rule);
}

void questions_print_table(const cJSON *first)
{
	struct table table = table_with_headings(
		(const char *[]){"LEFT", "ZONE", "WAITING", "TIMES", "TO ALLOW", NULL});

	for (const cJSON *question = first; question; question = question->next) {
		scoped_memory char *target = denials_describe_target(question);
		scoped_memory char *allowing = describe_allowing(question);

		table_add(&table, "%s", time_left(question).text);
		table_add(&table, "%s", json_string(question, "name", ""));
		table_add(&table, "%s", target);
		table_add(&table, "%.0f", json_number(question, "count", 0));
		table_add(&table, "%s", allowing);
	}
	table_finish(&table, stdout);
}

/* Not through stdio: a raw terminal needs a carriage return, which that would escape. */
static void tell(const cJSON *question, int64_t *last_told)
{
	scoped_memory char *target = denials_describe_target(question);
	scoped_memory char *allowing = describe_allowing(question);
	scoped_memory char *text =
		memory_printf("alcove: the zone asks for %s, and waits %s (%s, or deny)", target,
			      time_left(question).text, allowing);
	struct termios modes;
	bool is_raw = !tcgetattr(STDERR_FILENO, &modes) && !(modes.c_oflag & OPOST);
	char shown[ERROR_MESSAGE_BYTES];
	struct error ignored;

	printable_copy(shown, sizeof(shown), text);

	scoped_memory char *line = memory_printf(is_raw ? "\r\n%s\r\n" : "%s\n", shown);

	if (json_integer(question, "number", 0) <= *last_told)
		return;
	*last_told = json_integer(question, "number", 0);
	output_write(STREAM_STDERR, line, strlen(line), &ignored);
}

/* The list comes after the subscription, so that no question falls between the two. */
static void follow_one_agent(const char *zone_id, int64_t *last_told)
{
	scoped_call struct call events = {0}, pending = {0};
	scoped_json cJSON *params = cJSON_CreateObject();
	struct error ignored;

	json_set_string(params, "zone", zone_id);
	if (client_call(&events, "events", NULL, &ignored) ||
	    client_call(&pending, "pending", params, &ignored))
		return;
	for (const cJSON *each = json_first(pending.result, "pending"); each; each = each->next)
		tell(each, last_told);
	for (cJSON *event; (event = api_read(&events.reader, SIZE_MAX, -1, &ignored));
	     cJSON_Delete(event))
		if (!strcmp(json_string(event, "type", ""), "asked") &&
		    !strcmp(json_string(event, "zone", ""), zone_id))
			tell(event, last_told);
}

/* An attached client outlives the agent. */
static _Noreturn void *follow(void *zone_id)
{
	for (int64_t last_told = 0;; poll(NULL, 0, RECONNECT_MS))
		follow_one_agent(zone_id, &last_told);
}

int questions_follow(const char *zone_id, struct error *error)
{
	pthread_t thread;
	int failure = pthread_create(&thread, NULL, follow, (void *)zone_id);

	return failure ? error_set(error, failure, "cannot start a thread: %s", strerror(failure))
		       : 0;
}
