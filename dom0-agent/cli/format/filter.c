#include "cli/format/filter.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/format/value.h"

/* The C library writes each repetition out, so nested ones would grow without bound. */
#define MAX_REGEX_BYTES 256
#define MAX_REGEX_COPIES 256

static const struct filter_key *find_key(const struct filter_key *keys, const char *name,
					 size_t length, struct error *error)
{
	scoped_text struct byte_queue names = {0};

	for (const struct filter_key *key = keys; key->name; key++) {
		if (strlen(key->name) == length && !strncasecmp(key->name, name, length))
			return key;
		text_append(&names, key == keys ? "" : ", ");
		text_append(&names, key->name);
	}
	error_set(error, EINVAL, "there is no such key here; there are %.*s", (int)names.length,
		  byte_queue_front(&names));
	return NULL;
}

static int check_choice(const char *choices, const char *value, struct error *error)
{
	scoped_memory char *all = memory_printf(", %s, ", choices),
			   *one = memory_printf(", %s, ", value);

	return !strchr(value, ',') && strstr(all, one)
		       ? 0
		       : error_set(error, EINVAL, "it must be one of %s", choices);
}

/* How many copies the repetition there makes of what it repeats. */
static long count_copies(const char *at)
{
	char *end;
	long least = *at == '{' ? strtol(at + 1, &end, 10) : 0;
	long most = *at == '{' && *end == ',' ? strtol(end + 1, NULL, 10) : 0;
	long copies = most > least ? most : least;

	if (*at == '{')
		return copies >= 0 && copies < MAX_REGEX_COPIES ? copies + 1 : MAX_REGEX_COPIES + 1;
	return *at == '+' ? 2 : 1;
}

/* From Go's syntax to POSIX's. Leaves in place how far it got. */
static int translate_regex(const char *value, struct byte_queue *regex, size_t *place,
			   struct error *error)
{
	long copies = 1;

	for (const char *at = value; *at; at++) {
		bool is_escape = *at == '\\' && at[1];

		*place = (size_t)(at - value);
		copies *= count_copies(at);
		if (copies > MAX_REGEX_COPIES || *place > MAX_REGEX_BYTES)
			return error_set(error, EINVAL,
					 "the pattern is too long, or repeats too much");
		if (at[0] == '(' && at[1] == '?')
			return error_set(error, EINVAL,
					 "(? is not supported; use plain parentheses");
		if (is_escape && isalnum((unsigned char)at[1]) && !strchr("dwWsS", at[1]))
			return error_set(error, EINVAL,
					 "\\%c is not supported; \\d, \\w and \\s are", at[1]);
		if (is_escape && at[1] == 'd')
			text_append(regex, "[0-9]");
		else
			byte_queue_append(regex, at, 1 + is_escape);
		at += is_escape;
	}
	*place = 0;
	byte_queue_append(regex, "", 1);
	return 0;
}

static int compile_regex(struct filter_term *term, size_t *place, struct error *error)
{
	scoped_text struct byte_queue text = {0};
	char reason[128];

	if (translate_regex(term->value, &text, place, error))
		return -1;
	term->regex = memory_zeroed(sizeof(*term->regex));

	int code = regcomp(term->regex, byte_queue_front(&text), REG_EXTENDED | REG_NOSUB);

	if (!code)
		return 0;
	regerror(code, term->regex, reason, sizeof(reason));
	free(term->regex);
	term->regex = NULL;
	return error_set(error, EINVAL, "it is no regular expression: %s", reason);
}

static void replace_value(struct filter_term *term, char *value)
{
	free(term->value);
	term->value = value;
}

static int parse_bool(struct filter_term *term, struct error *error)
{
	bool is_true = !strcasecmp(term->value, "true") || !strcmp(term->value, "1");

	if (!is_true && strcasecmp(term->value, "false") != 0 && strcmp(term->value, "0") != 0)
		return error_set(error, EINVAL, "it must be true or false");
	replace_value(term, memory_printf("%s", is_true ? "true" : "false"));
	return 0;
}

/* Leaves in place where in the value an error lies. */
static int parse_value(struct filter_term *term, size_t *place, struct error *error)
{
	const struct filter_key *key = term->key;
	int64_t number;

	if (key->choices)
		return check_choice(key->choices, term->value, error);
	if (key->resolve)
		replace_value(term, key->resolve(term->value, error));
	if (!term->value)
		return -1;
	switch (key->kind) {
	case FILTER_REGEX:
		return compile_regex(term, place, error);
	case FILTER_BOOL:
		return parse_bool(term, error);
	case FILTER_INTEGER:
		if (units_parse_integer(term->value, &number, error))
			return -1;
		replace_value(term, memory_printf("%" PRId64, number));
		return 0;
	case FILTER_PORTS:
		return port_range_parse(term->value, &term->ports, error);
	case FILTER_BEFORE:
	case FILTER_AFTER:
		return timestamp_parse_moment(term->value, timestamp_now(), &term->time_ms, error);
	default:
		return 0;
	}
}

static int blame(const char *text, size_t offset, struct error *error)
{
	return error_wrap(error, "the filter '%.100s', column %zu", text, offset + 1);
}

int filter_add(struct filter *filter, const struct filter_key *keys, const char *text,
	       struct error *error)
{
	size_t length = strcspn(text, "="), place = 0;
	const struct filter_key *key = find_key(keys, text, length, error);

	if (!key)
		return blame(text, 0, error);
	if (!text[length]) {
		error_set(error, EINVAL, "= and a value must follow");
		return blame(text, length, error);
	}

	struct filter_term term = {key, .value = memory_printf("%s", text + length + 1)};

	if (parse_value(&term, &place, error)) {
		free(term.value);
		return blame(text, length + 1 + place, error);
	}
	filter->terms.each =
		memory_resize(filter->terms.each, (filter->terms.count + 1) * sizeof(term));
	filter->terms.each[filter->terms.count++] = term;
	return 0;
}

int filter_open(struct filter *filter, const struct filter_key *keys, const cJSON *options,
		struct error *error)
{
	for (const cJSON *text = json_first(options, "filters"); text; text = text->next)
		if (filter_add(filter, keys, text->valuestring, error))
			return -1;
	return 0;
}

void filter_release(struct filter *filter)
{
	for_each(term, filter->terms) {
		if (term->regex)
			regfree(term->regex);
		free(term->regex);
		free(term->value);
	}
	free(filter->terms.each);
}

bool filter_has(const struct filter *filter, const char *name)
{
	for_each(term, filter->terms)
		if (!strcmp(term->key->name, name))
			return true;
	return false;
}

static bool matches_text(const struct filter_term *term, const char *fact)
{
	struct port_range ports;
	struct error ignored;

	switch (term->key->kind) {
	case FILTER_PREFIX:
		return !strncmp(fact, term->value, strlen(term->value));
	case FILTER_REGEX:
		return !regexec(term->regex, fact, 0, NULL, 0);
	case FILTER_GLOB:
		return !fnmatch(term->value, fact, FNM_PATHNAME);
	case FILTER_PORTS:
		return !port_range_parse(fact, &ports, &ignored) &&
		       port_range_overlaps(&ports, &term->ports);
	default:
		return !strcmp(fact, term->value);
	}
}

static bool has_label(const cJSON *labels, const char *wanted)
{
	const char *equals = strchrnul(wanted, '=');
	scoped_memory char *name = memory_printf("%.*s", (int)(equals - wanted), wanted);
	const char *value = json_string(labels, name, NULL);

	return value && (!*equals || !strcmp(value, equals + 1));
}

static bool matches_term(const struct filter_term *term, const cJSON *facts)
{
	const cJSON *fact = json_get(facts, term->key->name);
	enum filter_kind kind = term->key->kind;

	if (kind == FILTER_LABEL || kind == FILTER_NOT_LABEL)
		return has_label(json_get(facts, "labels"), term->value) == (kind == FILTER_LABEL);
	if (kind == FILTER_BEFORE)
		return json_integer(facts, "created_ms", 0) < term->time_ms;
	if (kind == FILTER_AFTER)
		return json_integer(facts, "created_ms", 0) > term->time_ms;
	if (cJSON_IsString(fact))
		return matches_text(term, fact->valuestring);
	for (const cJSON *each = fact ? fact->child : NULL; each; each = each->next)
		if (cJSON_IsString(each) && matches_text(term, each->valuestring))
			return true;
	return false;
}

static bool matches_key(const struct filter *filter, const struct filter_key *key,
			const cJSON *facts)
{
	for_each(term, filter->terms)
		if (term->key == key && matches_term(term, facts))
			return true;
	return false;
}

bool filter_matches(const struct filter *filter, const cJSON *facts)
{
	for_each(term, filter->terms)
		if (term->key->kind == FILTER_LABEL ? !matches_term(term, facts)
						    : !matches_key(filter, term->key, facts))
			return false;
	return true;
}

void filter_apply(const struct filter *filter, cJSON *items,
		  cJSON *(*make_facts)(const cJSON *item))
{
	for (cJSON *item = items && filter->terms.count ? items->child : NULL, *next; item;
	     item = next) {
		scoped_json cJSON *facts = make_facts(item);

		next = item->next;
		if (!filter_matches(filter, facts))
			cJSON_Delete(cJSON_DetachItemViaPointer(items, item));
	}
}
