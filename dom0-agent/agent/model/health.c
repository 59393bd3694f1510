#include "agent/model/health.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define DEFAULT_INTERVAL_MS 30000
#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_START_INTERVAL_MS 5000
#define DEFAULT_RETRIES 3
/* An image chooses the interval, and each probe takes a thread of the agent's. */
#define MIN_PAUSE_MS 100
#define MAX_AMOUNT INT32_MAX

#define TEST_KEY "test"
#define AMOUNT(member) #member, INTO(struct health_check, member), .max = MAX_AMOUNT

const struct field health_fields[] = {
	{AMOUNT(interval_ms)},
	{AMOUNT(timeout_ms)},
	{AMOUNT(start_period_ms)},
	{AMOUNT(start_interval_ms)},
	{AMOUNT(retries)},
	{TEST_KEY, INTO_LIST(struct health_check, test)},
	{0},
};

/* What an image calls the first rows of that table, and how many of its units make one of ours. */
static const struct {
	const char *key;
	double scale;
} in_image[] = {
	{"Interval", NS_PER_MS},      {"Timeout", NS_PER_MS}, {"StartPeriod", NS_PER_MS},
	{"StartInterval", NS_PER_MS}, {"Retries", 1},
};

static bool is_kind(const struct health_check *check, const char *kind)
{
	return check->test.count && !strcmp(check->test.each[0], kind);
}

bool health_is_checked(const struct health_check *check)
{
	return check->test.count > 1 && (is_kind(check, "CMD") || is_kind(check, "CMD-SHELL"));
}

int health_check_config(const struct health_check *check, struct error *error)
{
	if (!check->test.count || is_kind(check, "NONE") || health_is_checked(check))
		return 0;
	return error_set(error, EINVAL,
			 "%s: its test is NONE, or CMD or CMD-SHELL and then a command",
			 CONFIG_KEY(healthcheck));
}

/* As in Docker, a test that makes no sense counts as none. */
static bool is_usable(const cJSON *test)
{
	const char *kind = cJSON_GetStringValue(cJSON_GetArrayItem(test, 0)) ?: "";

	if (!cJSON_IsArray(test) || (strcmp(kind, "CMD") != 0 && strcmp(kind, "CMD-SHELL") != 0))
		return false;
	for (const cJSON *word = test->child; word; word = word->next)
		if (!cJSON_IsString(word))
			return false;
	return cJSON_GetArraySize(test) > 1;
}

void health_complete(const struct image *image, cJSON *document)
{
	const cJSON *theirs = json_get(image->config, "Healthcheck");
	const cJSON *test = json_get(theirs, "Test");
	bool has_test = json_first(json_get(document, CONFIG_KEY(healthcheck)), TEST_KEY);

	if (!has_test && !is_usable(test))
		return;

	cJSON *own = json_ensure_object(document, CONFIG_KEY(healthcheck));

	if (!has_test)
		json_set(own, TEST_KEY, cJSON_Duplicate(test, true));
	for (size_t i = 0; i < ARRAY_LENGTH(in_image); i++) {
		double amount = json_number(theirs, in_image[i].key, 0) / in_image[i].scale;

		if (amount >= 1 && !json_integer(own, health_fields[i].key, 0))
			json_set_integer(own, health_fields[i].key,
					 (int64_t)MIN(amount, MAX_AMOUNT));
	}
}

void health_add_to_image(const struct health_check *check, cJSON *settings)
{
	const uint64_t amounts[] = {check->interval_ms, check->timeout_ms, check->start_period_ms,
				    check->start_interval_ms, check->retries};

	if (!check->test.count)
		return;

	cJSON *theirs = cJSON_CreateObject();

	json_set(settings, "Healthcheck", theirs);
	json_set(theirs, "Test", cJSON_CreateStringArray(check->test.each, (int)check->test.count));
	for (size_t i = 0; i < ARRAY_LENGTH(in_image); i++)
		if (amounts[i])
			json_set(theirs, in_image[i].key,
				 cJSON_CreateNumber((double)amounts[i] * in_image[i].scale));
}

uint64_t health_timeout_ms(const struct health_check *check)
{
	return check->timeout_ms ?: DEFAULT_TIMEOUT_MS;
}

static void add_shell(const struct image *image, struct spec *spec)
{
	const cJSON *word = json_first(image->config, "Shell");

	if (!cJSON_IsString(word)) {
		spec_add(spec, ALCOVE_SPEC_ARG, "/bin/sh");
		spec_add(spec, ALCOVE_SPEC_ARG, "-c");
	}
	for (; cJSON_IsString(word); word = word->next)
		spec_add(spec, ALCOVE_SPEC_ARG, word->valuestring);
}

void health_probe_spec(const struct health_check *check, const struct image *image,
		       struct spec *spec)
{
	if (is_kind(check, "CMD-SHELL"))
		add_shell(image, spec);
	for (size_t i = 1; i < check->test.count; i++)
		spec_add(spec, ALCOVE_SPEC_ARG, check->test.each[i]);
	spec_add_format(spec, ALCOVE_SPEC_TIMEOUT, "%" PRIu64, health_timeout_ms(check));
}

static bool is_in_start_period(const struct health_check *check, const struct health *health,
			       int64_t age_ms)
{
	return health->state == HEALTH_STARTING && check->start_period_ms &&
	       age_ms < (int64_t)check->start_period_ms;
}

uint64_t health_pause_ms(const struct health_check *check, const struct health *health,
			 int64_t age_ms)
{
	uint64_t pause_ms = is_in_start_period(check, health, age_ms) ? check->start_interval_ms ?: DEFAULT_START_INTERVAL_MS : check->interval_ms ?: DEFAULT_INTERVAL_MS;

	return MAX(pause_ms, MIN_PAUSE_MS);
}

void health_note_probe(const struct health_check *check, struct health *health, int64_t age_ms,
		       bool has_passed)
{
	if (has_passed)
		*health = (struct health){.state = HEALTH_HEALTHY};
	else if (!is_in_start_period(check, health, age_ms) &&
		 ++health->failing_streak >= (int64_t)(check->retries ?: DEFAULT_RETRIES))
		health->state = HEALTH_UNHEALTHY;
}

const char *health_state_name(enum health_state state)
{
	return state == HEALTH_HEALTHY	   ? "healthy"
	       : state == HEALTH_UNHEALTHY ? "unhealthy"
					   : "starting";
}
