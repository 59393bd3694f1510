#include "agent/audit/mask.h"

#include <ctype.h>
#include <string.h>

#include "agent/audit/credential.h"
#include "base/memory.h"
#include "base/scope.h"

#define BLANKS " \t\r\n"
#define QUOTES "'\""
#define COMMAND_ENDS ";&|\n"
#define MAX_VARIABLE_LENGTH 64
#define KEY_BLOCK_START "PRIVATE KEY"
#define KEY_BLOCK_END "-----END"

/* The words of a command, each with a NUL after it, and the bytes that must not be shown. */
struct scan {
	const char *text, *end;
	bool *is_hidden;
	const char *word;     /* the start of the present one */
	bool is_script;	      /* that word is a line for a shell, or prose */
	int program;	      /* see credential_find_program() */
	bool is_git;	      /* whose hexadecimal arguments are commits */
	struct span previous; /* the name before the present one */
};

static bool is_one_of(char character, const char *set)
{
	return character && strchr(set, character);
}

static bool is_name_character(char character)
{
	return isalnum((unsigned char)character) || is_one_of(character, "_-.");
}

static char before(const struct scan *scan, const char *place)
{
	return place > scan->text ? place[-1] : '\0';
}

static void hide(struct scan *scan, const char *start, const char *end)
{
	memset(scan->is_hidden + (start - scan->text), true, (size_t)(end - start));
}

/* A quote, also one that is escaped for a shell or for JSON. */
static size_t quote_length(const char *text)
{
	return *text == '\\' ? 2 * is_one_of(text[1], QUOTES) : is_one_of(*text, QUOTES);
}

static bool closes_quotation(const char *text)
{
	size_t length = quote_length(text);

	return length && (!text[length] || is_one_of(text[length], BLANKS QUOTES ",;)]}&|>\\"));
}

/* $TOKEN or ${TOKEN}, which only says where a credential is. */
static bool is_variable(const char *start, const char *end)
{
	if (*start != '$' || end - start < 2 || end - start > MAX_VARIABLE_LENGTH)
		return false;
	for (const char *place = start + 1; place < end; place++)
		if (!isupper((unsigned char)*place) && !is_one_of(*place, "_{}"))
			return false;
	return true;
}

static const char *find_closing_quote(const char *opening, size_t length)
{
	const char *place = opening + length;

	while (*place && strncmp(place, opening, length) != 0)
		place += *place == '\\' && place[1] ? 2 : 1;
	return place;
}

/* With stops NULL, the value is all the rest of its word. */
static void hide_value(struct scan *scan, const char *start, const char *stops)
{
	size_t quote = stops ? quote_length(start) : 0;
	const char *end = start;

	if (scan->is_hidden[start + quote - scan->text])
		return;
	if (!stops)
		end += strlen(start);
	else if (quote)
		end = find_closing_quote(start, quote);
	else
		while (*end && !is_one_of(*end, stops) && !closes_quotation(end))
			end += *end == '\\' && end[1] ? 2 : 1;
	if (!is_variable(start + quote, end))
		hide(scan, start + quote, end);
}

/* Outside a script, what a word starts with takes all the rest of it. */
static const char *stops_for(const struct scan *scan, const char *start)
{
	return start == scan->word && !scan->is_script ? NULL : BLANKS COMMAND_ENDS;
}

/* Returns the start of the operand that follows a name which ends there, or NULL. */
static const char *find_operand(const struct scan *scan, const char *end)
{
	if (!*end)
		return end < scan->end ? end + 1 : NULL;
	return is_one_of(*end, " \t") ? end + strspn(end, " \t") : NULL;
}

static void hide_operand(struct scan *scan, const char *end)
{
	const char *operand = find_operand(scan, end);

	if (operand && strncmp(operand, "--", 2) != 0)
		hide_value(scan, operand, *end ? BLANKS COMMAND_ENDS : NULL);
}

static void hide_after_user(struct scan *scan, const char *login)
{
	if (!login)
		return;

	const char *stops = before(scan, login) && !quote_length(login) ? BLANKS COMMAND_ENDS : "";
	size_t user = 0;

	while (user < MAX_VARIABLE_LENGTH && login[user] && !is_one_of(login[user], ":,%" BLANKS))
		user++;
	if (is_one_of(login[user], ":,%"))
		hide_value(scan, login + user + 1, stops);
}

/* -p, -u and their like mean a credential only to some programs. */
static void scan_program_option(struct scan *scan, struct span name)
{
	const char *end = name.text + name.length;
	enum credential_option kind = credential_classify_option(scan->program, name);
	const char *attached = *end && !is_one_of(*end, BLANKS) ? end + (*end == '=') : NULL;

	if (!kind && name.length > 2 && name.text[1] != '-') {
		kind = credential_classify_option(scan->program, (struct span){name.text, 2});
		attached = name.text + 2;
	}
	/* The last of several letters, as in curl -su. */
	if (!kind && name.length > 2 && name.text[1] != '-' &&
	    credential_classify_option(scan->program, (struct span){(char[]){'-', end[-1]}, 2}) ==
		    OPTION_LOGIN)
		hide_after_user(scan, find_operand(scan, end));
	if (kind == OPTION_LOGIN)
		hide_after_user(scan, attached ?: find_operand(scan, end));
	else if (kind && attached)
		hide_value(scan, attached, stops_for(scan, name.text));
	else if (kind == OPTION_PASSWORD)
		hide_operand(scan, end);
}

/* The scheme says how the client logs in, and is worth showing. */
static void hide_header_value(struct scan *scan, const char *start)
{
	size_t length = 0;

	while (isalpha((unsigned char)start[length]))
		length++;
	if (start[length] == ' ' &&
	    span_is_among((struct span){start, length}, "bearer basic token"))
		start += length + 1;
	hide_value(scan, start, "\r\n");
}

/* NAME=VALUE, NAME: VALUE and "NAME": "VALUE". */
static void scan_assignment(struct scan *scan, struct span name)
{
	const char *end = name.text + name.length, *sign = end + quote_length(end);
	bool is_quoted = sign > end;

	sign += strspn(sign, " ");
	if (!is_one_of(*sign, "=:") || !strncmp(sign, "::", 2))
		return;

	const char *value = sign + 1 + strspn(sign + 1, " ");
	bool is_prose = before(scan, name.text) == ' ' && sign[1] == ' ' &&
			!span_is_among(name, "authorization cookie password");

	/* Kubernetes copies a pod's variables into an annotation, as names and values. */
	if (!credential_is_named_by(name) && !(is_quoted && span_is_among(name, "value")))
		return;
	if (*sign == '=')
		hide_value(scan, sign > end ? value : sign + 1, stops_for(scan, name.text));
	else if (!is_prose && before(scan, name.text) != '/')
		hide_header_value(scan, value);
}

/* Whether a name with no sign after it is followed by a credential all the same. */
static bool announces_credential(const struct scan *scan, struct span name)
{
	const char *end = name.text + name.length;

	if (*name.text == '-' || span_is_among(scan->previous, "set"))
		return strncmp(name.text, "--no-", 5) != 0 && credential_is_named_by(name);
	if (span_is_among(name, "password"))
		return *end == ' ' && quote_length(end + 1);
	if (span_is_among(name, "by"))
		return span_is_among(scan->previous, "identified");
	return span_is_among(name, "bearer") || (scan->program && span_is_among(name, "auth"));
}

static void scan_name(struct scan *scan, struct span name)
{
	int program = credential_find_program(name);
	const char *end = name.text + name.length;
	size_t prefix = credential_prefix_length(name);

	if (prefix)
		hide(scan, name.text + prefix, end);
	if (program && (!*end || is_one_of(*end, BLANKS)))
		scan->program = program;
	if (*name.text == '-' && scan->program)
		scan_program_option(scan, name);
	if (announces_credential(scan, name))
		hide_operand(scan, end);
	scan_assignment(scan, name);
}

static bool is_hexadecimal(struct span span)
{
	for (size_t i = 0; i < span.length; i++)
		if (!isxdigit((unsigned char)span.text[i]))
			return false;
	return true;
}

/* Digests, commits and the ids in paths look as random as any key. */
static bool is_identifier(const struct scan *scan, struct span run)
{
	char sign = before(scan, run.text);

	return is_hexadecimal(run) && (scan->is_git || sign == '/' ||
				       ((!sign || is_one_of(sign, "=: \"")) &&
					credential_is_ruled_out_by(scan->previous)));
}

static void scan_runs(struct scan *scan, struct span name)
{
	for (const char *start = name.text, *end = start; start < name.text + name.length;
	     start = ++end) {
		while (isalnum((unsigned char)*end))
			end++;

		struct span run = {start, (size_t)(end - start)};

		if (credential_looks_random(run) && !is_identifier(scan, run))
			hide(scan, start, end);
	}
}

static void scan_names(struct scan *scan)
{
	for (const char *place = scan->word; *place;) {
		struct span name = {place, 0};

		while (is_name_character(place[name.length]))
			name.length++;
		if (!name.length) {
			if (scan->is_script && is_one_of(*place, COMMAND_ENDS) &&
			    before(scan, place) != '\\' &&
			    (!place[1] || is_one_of(place[1], BLANKS)))
				scan->program = scan->is_git = 0;
			place++;
			continue;
		}
		scan_name(scan, name);
		scan_runs(scan, name);
		scan->is_git |= span_is_among(name, "git");
		scan->previous = name;
		place += name.length;
	}
}

/* Base64, which its own signs cut into runs that are too short to judge. */
static void scan_encoded(struct scan *scan)
{
	for (const char *start = scan->word, *end = start; *start; start = end += *end != '\0') {
		size_t capitals = 0;

		for (; isalnum((unsigned char)*end) || is_one_of(*end, "+/_-"); end++)
			capitals += isupper((unsigned char)*end) != 0;

		struct span run = {start, (size_t)(end - start)};

		if (capitals * 5 >= run.length && credential_looks_random(run) &&
		    !credential_prefix_length(run))
			hide(scan, start, end);
	}
}

/* USER:PASSWORD@HOST, with or without a scheme. The password may hold any sign. */
static void scan_logins(struct scan *scan)
{
	for (const char *start = scan->word, *end; *start; start = end + (*end != '\0')) {
		end = start + strcspn(start, BLANKS);

		const char *at = memrchr(start, '@', (size_t)(end - start));
		const char *scheme = at ? memmem(start, (size_t)(at - start), "://", 3) : NULL;
		const char *user = scheme ? scheme + 3 : start;
		const char *colon = at ? memchr(user, ':', (size_t)(at - user)) : NULL;

		if (!colon || memchr(user, '/', scheme ? (size_t)(colon - user) : 0) ||
		    !strncmp(at, "@sha256:", 8) || is_variable(colon + 1, at))
			continue;

		size_t digits = strspn(colon + 1, "0123456789");
		bool is_port = digits && colon[1 + digits] == '/';

		if (!is_port)
			hide(scan, colon + 1, at);
	}
}

static void scan_key_blocks(struct scan *scan)
{
	for (const char *place = scan->word; (place = strstr(place, KEY_BLOCK_START));) {
		const char *body = place + strlen(KEY_BLOCK_START);

		body += strncmp(body, " BLOCK", 6) != 0 ? 0 : 6;
		place = body;
		if (strncmp(body, "-----", 5) != 0)
			continue;
		place = strstr(body + 5, KEY_BLOCK_END) ?: body + strlen(body);
		hide(scan, body + 5, place);
		place += strcspn(place, "\n\\");
	}
}

static char *render(const struct scan *scan, const char *word)
{
	const bool *is_hidden = scan->is_hidden + (word - scan->text);
	char *shown = memory_resize(NULL, strlen(word) * strlen(MASK) + 1), *end = shown;

	for (size_t i = 0; word[i]; i++) {
		if (!is_hidden[i])
			*end++ = word[i];
		else if (!i || !is_hidden[i - 1])
			end = stpcpy(end, MASK);
	}
	*end = '\0';
	return shown;
}

static void scan_word(struct scan *scan, const char *word, bool is_script)
{
	scan->word = word;
	scan->is_script = is_script;
	scan_names(scan);
	scan_encoded(scan);
	scan_logins(scan);
	scan_key_blocks(scan);
}

static char *mask_after(struct span name, const char *text)
{
	size_t length = strlen(text);
	scoped_memory bool *is_hidden = memory_zeroed(length + 1);
	struct scan scan = {text, text + length, is_hidden, .previous = name};

	scan_word(&scan, text, true);
	return render(&scan, text);
}

char *mask_text(const char *text)
{
	return mask_after((struct span){"", 0}, text);
}

char *mask_value(const char *name, const char *value)
{
	struct span span = {name, strlen(name)};

	if (*value && credential_is_named_by(span))
		return memory_printf(MASK);
	return mask_after(span, value);
}

/* As in sh -c, and bash -euc. */
static bool takes_script(const char *word)
{
	return word[0] == '-' && word[1] != '-' && word[strlen(word) - 1] == 'c';
}

cJSON *mask_words(const cJSON *words)
{
	size_t length = 0;
	const cJSON *word;

	cJSON_ArrayForEach(word, words) length += strlen(cJSON_GetStringValue(word) ?: "") + 1;

	scoped_memory char *text = memory_zeroed(length + 1);
	scoped_memory bool *is_hidden = memory_zeroed(length + 1);
	struct scan scan = {text, text + length, is_hidden, .previous = {"", 0}};
	cJSON *masked = cJSON_CreateArray();
	char *end = text;

	cJSON_ArrayForEach(word, words) end = stpcpy(end, cJSON_GetStringValue(word) ?: "") + 1;
	for (const char *place = text, *last = ""; place < end; place += strlen(place) + 1) {
		scan_word(&scan, place, takes_script(last));
		last = place;

		scoped_memory char *shown = render(&scan, place);

		json_append_string(masked, shown);
	}
	return masked;
}
