#include "cli/format/functions.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/suggest.h"

#define MAX_WIDTH 10000
#define MAX_PIECES 100000
#define MAX_EXACT_INTEGER 9007199254740992.0

#define FUNCTION(name)                                                                             \
	static cJSON *name(const cJSON *const *arguments,                                          \
			   struct error *error __attribute__((unused)))

static cJSON *refuse(struct error *error, const char *reason)
{
	error_set(error, EINVAL, "%s", reason);
	return NULL;
}

static bool is_full(const struct byte_queue *text)
{
	return text->length > FUNCTION_MAX_BYTES;
}

static bool is_integer(const cJSON *value)
{
	return cJSON_IsNumber(value) && value->valuedouble > -MAX_EXACT_INTEGER &&
	       value->valuedouble < MAX_EXACT_INTEGER &&
	       value->valuedouble == (double)(int64_t)value->valuedouble;
}

static bool is_count(const cJSON *value)
{
	return is_integer(value) && value->valuedouble >= 0 && value->valuedouble <= INT32_MAX;
}

static bool is_list(const cJSON *value)
{
	return cJSON_IsArray(value) || value_mark_of(value) == VALUE_NIL_LIST;
}

static cJSON *take_string(char *string)
{
	scoped_memory char *taken = string;

	return cJSON_CreateString(taken);
}

/* The caller has stopped at the argument that decides. */
FUNCTION(give_last)
{
	while (arguments[1])
		arguments++;
	return cJSON_Duplicate(*arguments, true);
}

FUNCTION(negate)
{
	return cJSON_CreateBool(!value_is_true(*arguments));
}

static int compare(const cJSON *one, const cJSON *other, int *order, struct error *error)
{
	if (cJSON_IsString(one) && cJSON_IsString(other))
		*order = strcmp(one->valuestring, other->valuestring);
	else if (cJSON_IsNumber(one) && cJSON_IsNumber(other))
		*order = (one->valuedouble > other->valuedouble) -
			 (one->valuedouble < other->valuedouble);
	else
		return error_set(error, EINVAL, "it compares two strings or two numbers");
	return 0;
}

FUNCTION(is_equal)
{
	const cJSON *one = *arguments;
	int order = 1;

	while (order && *++arguments) {
		if (cJSON_IsNull(one) || cJSON_IsNull(*arguments) ||
		    (cJSON_IsBool(one) && cJSON_IsBool(*arguments)))
			order = !cJSON_Compare(one, *arguments, true);
		else if (compare(one, *arguments, &order, error))
			return NULL;
	}
	return cJSON_CreateBool(!order);
}

FUNCTION(is_unequal)
{
	scoped_json cJSON *equal = is_equal(arguments, error);

	return equal ? cJSON_CreateBool(!cJSON_IsTrue(equal)) : NULL;
}

#define ORDERING(name, relation)                                                                   \
	FUNCTION(name)                                                                             \
	{                                                                                          \
		int order = 0;                                                                     \
                                                                                                   \
		return compare(arguments[0], arguments[1], &order, error)                          \
			       ? NULL                                                              \
			       : cJSON_CreateBool(order relation 0);                               \
	}

ORDERING(is_less, <)
ORDERING(is_at_most, <=)
ORDERING(is_greater, >)
ORDERING(is_at_least, >=)

static size_t length_of(const cJSON *value)
{
	return cJSON_IsString(value) ? strlen(value->valuestring)
				     : (size_t)cJSON_GetArraySize(value);
}

FUNCTION(measure)
{
	if (cJSON_IsNumber(*arguments) || cJSON_IsBool(*arguments))
		return refuse(error, "only strings, lists and maps have a length");
	return cJSON_CreateNumber((double)length_of(*arguments));
}

FUNCTION(look_up)
{
	const cJSON *value = *arguments;

	while (*++arguments) {
		const cJSON *key = *arguments;

		if (cJSON_IsObject(value) && cJSON_IsString(key)) {
			value = json_get(value, key->valuestring);
			if (!value && !arguments[1])
				return cJSON_CreateString("");
			if (!value)
				return refuse(error, "there is nothing under that key");
		} else if (!is_list(value) || !is_count(key)) {
			return refuse(error, "it takes a list and a number, or a map and a string");
		} else if (!(value = cJSON_GetArrayItem(value, key->valueint))) {
			return refuse(error, "the list is not that long");
		}
		if (value_mark_of(value) == VALUE_REFUSED)
			return refuse(error, value->valuestring);
	}
	return cJSON_Duplicate(value, true);
}

FUNCTION(slice)
{
	const cJSON *value = *arguments;
	size_t start = (size_t)arguments[1]->valueint,
	       end = arguments[2] ? (size_t)arguments[2]->valueint : length_of(value), place = 0;

	if ((!cJSON_IsString(value) && !is_list(value)) || (arguments[2] && arguments[3]))
		return refuse(error, "it takes a string or a list, a start, and perhaps an end");
	if (start > end || end > length_of(value))
		return refuse(error, "that is out of range");
	if (cJSON_IsString(value))
		return take_string(
			memory_printf("%.*s", (int)(end - start), value->valuestring + start));

	cJSON *part = cJSON_CreateArray();

	for (const cJSON *item = value->child; place < end; item = item->next)
		if (place++ >= start)
			cJSON_AddItemToArray(part, cJSON_Duplicate(item, true));
	return part;
}

/* Go's print has a space only where neither side is a string. */
static cJSON *print_all(const cJSON *const *arguments, bool is_line)
{
	scoped_text struct byte_queue text = {0};

	for (; *arguments && !is_full(&text); arguments++) {
		value_print(*arguments, &text);
		if (arguments[1] &&
		    (is_line || (!cJSON_IsString(arguments[0]) && !cJSON_IsString(arguments[1]))))
			text_append(&text, " ");
	}
	text_append(&text, is_line ? "\n" : "");
	return value_from_text(&text);
}

FUNCTION(print)
{
	return print_all(arguments, false);
}

FUNCTION(print_line)
{
	return print_all(arguments, true);
}

FUNCTION(encode_json)
{
	scoped_json cJSON *shown = value_strip(*arguments);

	return take_string(cJSON_PrintUnformatted(shown));
}

/* Returns the bytes of its first so many characters, and leaves in count how many it lacked. */
static size_t pass_characters(const char *text, long *count)
{
	size_t length = 0;

	for (; text[length] && *count; --*count)
		while ((text[++length] & 0xc0) == 0x80)
			continue;
	return length;
}

struct directive {
	bool is_left, has_zeros;
	long width, precision; /* that is -1 if there is none */
	char verb;
};

static const char *parse_directive(const char *at, struct directive *directive)
{
	char *end;

	*directive = (struct directive){.precision = -1};
	for (; *at == '-' || *at == '0' || *at == '+'; at++) {
		directive->is_left |= *at == '-';
		directive->has_zeros |= *at == '0';
	}
	if (isdigit((unsigned char)*at)) {
		directive->width = strtol(at, &end, 10);
		at = end;
	}
	if (*at == '.' && isdigit((unsigned char)at[1])) {
		directive->precision = strtol(at + 1, &end, 10);
		at = end;
	}
	directive->verb = *at;
	return at + (*at != '\0');
}

/* To be freed. NULL if the verb is not one for that value. */
static char *convert(const struct directive *directive, const cJSON *value)
{
	int zeros = directive->has_zeros && !directive->is_left ? (int)directive->width : 0;
	long characters = directive->precision;
	char verb = directive->verb;

	if ((verb == 'd' || verb == 'x') && is_integer(value))
		return memory_printf(verb == 'd' ? "%0*" PRId64 : "%0*" PRIx64, zeros,
				     (int64_t)value->valuedouble);
	if (verb == 'f' && cJSON_IsNumber(value))
		return memory_printf("%0*.*f", zeros, (int)directive->precision,
				     value->valuedouble);
	if (verb == 'q' && cJSON_IsString(value))
		return cJSON_PrintUnformatted(value);
	if (verb != 's' && verb != 'v' && (verb != 't' || !cJSON_IsBool(value)))
		return NULL;

	scoped_json cJSON *text = print_all((const cJSON *[]){value, NULL}, false);

	return memory_printf("%.*s", (int)pass_characters(text->valuestring, &characters),
			     text->valuestring);
}

static int print_directive(const struct directive *directive, const cJSON *value,
			   struct byte_queue *text, struct error *error)
{
	if (!value)
		return error_set(error, EINVAL, "it has more %% than values");
	if (directive->width > MAX_WIDTH || directive->precision > MAX_WIDTH)
		return error_set(error, EINVAL, "a width can be %d at most", MAX_WIDTH);

	scoped_memory char *converted = convert(directive, value);
	long lacking = directive->width;

	if (!converted)
		return error_set(error, EINVAL, "%%%c is not for that value; %%v is for any",
				 directive->verb ?: ' ');
	pass_characters(converted, &lacking);

	scoped_memory char *padded =
		memory_printf("%*s%s%*s", directive->is_left ? 0 : (int)lacking, "", converted,
			      directive->is_left ? (int)lacking : 0, "");

	text_append(text, padded);
	return 0;
}

FUNCTION(print_formatted)
{
	scoped_text struct byte_queue text = {0};
	struct directive directive;

	for (const char *at = (*arguments++)->valuestring; *at && !is_full(&text);) {
		if (*at != '%' || *++at == '%') {
			byte_queue_append(&text, at++, 1);
			continue;
		}
		at = parse_directive(at, &directive);
		if (print_directive(&directive, *arguments++, &text, error))
			return NULL;
	}
	return *arguments ? refuse(error, "it has more values than %") : value_from_text(&text);
}

FUNCTION(join)
{
	scoped_text struct byte_queue text = {0};

	if (!is_list(*arguments))
		return refuse(error, "it takes a list first");
	for (const cJSON *item = arguments[0]->child; item && !is_full(&text); item = item->next) {
		value_print(item, &text);
		text_append(&text, item->next ? arguments[1]->valuestring : "");
	}
	return value_from_text(&text);
}

/* With no separator, into characters. */
FUNCTION(split)
{
	const char *rest = arguments[0]->valuestring, *separator = arguments[1]->valuestring;
	cJSON *pieces = cJSON_CreateArray();

	for (int count = 0; count < MAX_PIECES; count++) {
		const char *end = *separator ? strstr(rest, separator) ?: rest + strlen(rest)
					     : rest + pass_characters(rest, &(long){1});

		if (*separator || *rest)
			cJSON_AddItemToArray(pieces, take_string(memory_printf(
							     "%.*s", (int)(end - rest), rest)));
		if (!*end)
			return pieces;
		rest = end + strlen(separator);
	}
	cJSON_Delete(pieces);
	return refuse(error, "that makes too many pieces");
}

static cJSON *change_case(const cJSON *value, int (*change)(int), bool only_initials)
{
	cJSON *changed = cJSON_CreateString(value->valuestring);
	bool is_in_word = false;

	for (unsigned char *at = (unsigned char *)changed->valuestring; *at; at++) {
		if (!only_initials || !is_in_word)
			*at = (unsigned char)change(*at);
		is_in_word = isalnum(*at) || *at == '_' || *at > 0x7f;
	}
	return changed;
}

FUNCTION(make_lower)
{
	return change_case(*arguments, tolower, false);
}

FUNCTION(make_upper)
{
	return change_case(*arguments, toupper, false);
}

FUNCTION(make_title)
{
	return change_case(*arguments, toupper, true);
}

FUNCTION(pad)
{
	const char *text = arguments[0]->valuestring;
	int before = *text ? arguments[1]->valueint : 0, after = *text ? arguments[2]->valueint : 0;

	if (MAX(before, after) > MAX_WIDTH)
		return refuse(error, "that is too much padding");
	return take_string(memory_printf("%*s%s%*s", before, "", text, after, ""));
}

FUNCTION(cut_short)
{
	return take_string(
		memory_printf("%.*s", arguments[1]->valueint, arguments[0]->valuestring));
}

static const struct function functions[] = {
	{"and", "a*a", give_last, FUNCTION_STOPS_AT_FALSE},
	{"or", "a*a", give_last, FUNCTION_STOPS_AT_TRUE},
	{"not", "a", negate, FUNCTION_PLAIN},
	{"eq", "aa*a", is_equal, FUNCTION_PLAIN},
	{"ne", "aa", is_unequal, FUNCTION_PLAIN},
	{"lt", "aa", is_less, FUNCTION_PLAIN},
	{"le", "aa", is_at_most, FUNCTION_PLAIN},
	{"gt", "aa", is_greater, FUNCTION_PLAIN},
	{"ge", "aa", is_at_least, FUNCTION_PLAIN},
	{"len", "a", measure, FUNCTION_PLAIN},
	{"index", "a*a", look_up, FUNCTION_PLAIN},
	{"slice", "an*n", slice, FUNCTION_PLAIN},
	{"print", "*a", print, FUNCTION_PLAIN},
	{"println", "*a", print_line, FUNCTION_PLAIN},
	{"printf", "s*a", print_formatted, FUNCTION_PLAIN},
	{"pad", "snn", pad, FUNCTION_PLAIN},
	{"json", "a", encode_json, FUNCTION_SPARES_HEADINGS},
	{"join", "as", join, FUNCTION_SPARES_HEADINGS},
	{"split", "ss", split, FUNCTION_SPARES_HEADINGS},
	{"lower", "s", make_lower, FUNCTION_SPARES_HEADINGS},
	{"upper", "s", make_upper, FUNCTION_SPARES_HEADINGS},
	{"title", "s", make_title, FUNCTION_SPARES_HEADINGS},
	{"truncate", "sn", cut_short, FUNCTION_SPARES_HEADINGS},
};

const struct function *function_find(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
		if (!strcmp(functions[i].name, name))
			return &functions[i];
		suggestion_offer(&suggestion, functions[i].name);
	}
	if (isupper((unsigned char)*name))
		error_set(error, EINVAL, "there is no function '%.40s'; did you mean .%.40s?", name,
			  name);
	else if (suggestion.best)
		error_set(error, EINVAL, "there is no function '%.40s'; did you mean %s?", name,
			  suggestion.best);
	else
		error_set(error, EINVAL, "there is no function '%.40s'", name);
	return NULL;
}

static int check_arguments(const char *signature, const struct arguments *arguments,
			   struct error *error)
{
	size_t needed = strcspn(signature, "*");

	if (arguments->count < needed || (arguments->count > needed && !signature[needed]))
		return error_set(error, EINVAL, "it takes %s%zu argument%s, and has %zu",
				 signature[needed] ? "at least " : "", needed,
				 needed == 1 ? "" : "s", arguments->count);
	for (size_t i = 0; i < arguments->count; i++) {
		char kind = signature[i < needed ? i : needed + 1];

		if ((kind == 's' && !cJSON_IsString(arguments->each[i])) ||
		    (kind == 'n' && !is_count(arguments->each[i])))
			return error_set(error, EINVAL, "argument %zu must be a %s", i + 1,
					 kind == 's' ? "string"
						     : "whole number that is not negative");
	}
	return 0;
}

cJSON *function_call(const struct function *function, const struct arguments *arguments,
		     struct error *error)
{
	cJSON *result = check_arguments(function->signature, arguments, error)
				? NULL
				: function->call(arguments->each, error);

	if (!result)
		error_wrap(error, "%s", function->name);
	return result;
}
