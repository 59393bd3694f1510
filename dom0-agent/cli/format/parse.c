/* From a template's text to its tree, by recursive descent. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/format/template.h"
#include "cli/format/tree.h"

#define MAX_DEPTH 100
#define SPACES " \t\r\n"

struct parser {
	struct template *template;
	const char *at;
	const char *action; /* where the present one began */
	bool has_escapes;
	int depth;
	struct error *error;
};

int template_blame(const struct template *template, size_t offset, struct error *error)
{
	size_t line = 1, column = 1;

	for (const char *at = template->source; offset--; at++) {
		line += *at == '\n';
		column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
	}
	if (line > 1)
		return error_wrap(error, "the template, line %zu, column %zu", line, column);
	return error_wrap(error, "the template, column %zu", column);
}

static void *blame(const struct parser *parser, const char *place)
{
	template_blame(parser->template, (size_t)(place - parser->template->source), parser->error);
	return NULL;
}

static void *refuse(const struct parser *parser, const char *place, const char *reason)
{
	error_set(parser->error, EINVAL, "%s", reason);
	return blame(parser, place);
}

static void *refuse_next(const struct parser *parser, const char *wanted)
{
	if (!*parser->at)
		return refuse(parser, parser->action, "this action is not closed with }}");
	error_set(parser->error, EINVAL, "expected %s, and found '%.12s'", wanted, parser->at);
	return blame(parser, parser->at);
}

static struct node *add_node(const struct parser *parser, enum node_kind kind)
{
	struct node *node = memory_zeroed(sizeof(*node));

	*node = (struct node){kind, (size_t)(parser->at - parser->template->source),
			      .made_before = parser->template->made_last};
	return parser->template->made_last = node;
}

static bool is_space(char character)
{
	return character && strchr(SPACES, character);
}

static void skip_spaces(struct parser *parser)
{
	parser->at += strspn(parser->at, SPACES);
}

static bool is_next(const struct parser *parser, const char *text)
{
	return !strncmp(parser->at, text, strlen(text));
}

static bool take(struct parser *parser, const char *text)
{
	bool is_there = is_next(parser, text);

	parser->at += is_there ? strlen(text) : 0;
	return is_there;
}

static size_t measure_name(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || (text[length] & 0x80))
		length++;
	return length;
}

/* The name may have a sign of that many bytes before it. */
static char *take_name(struct parser *parser, size_t sign_bytes)
{
	size_t length = sign_bytes + measure_name(parser->at + sign_bytes);

	parser->at += length;
	return memory_printf("%.*s", (int)length, parser->at - length);
}

static bool take_keyword(struct parser *parser, const char *keyword)
{
	skip_spaces(parser);
	return measure_name(parser->at) == strlen(keyword) && take(parser, keyword);
}

static bool is_at_close(const struct parser *parser)
{
	return is_next(parser, "}}") || (is_next(parser, "-}}") && is_space(parser->at[-1]));
}

static bool close_action(struct parser *parser)
{
	skip_spaces(parser);
	if (!is_at_close(parser))
		return refuse_next(parser, "}}");
	if (take(parser, "-}}"))
		skip_spaces(parser);
	else
		take(parser, "}}");
	return true;
}

static bool take_escape(struct parser *parser, struct byte_queue *bytes)
{
	static const char letters[] = "abfnrtv\\\"", meanings[] = "\a\b\f\n\r\t\v\\\"";
	const char *known = *parser->at ? strchr(letters, *parser->at) : NULL;
	char byte = known ? meanings[known - letters] : '\0';

	if (!known && *parser->at == 'x' && isxdigit((unsigned char)parser->at[1]) &&
	    isxdigit((unsigned char)parser->at[2])) {
		byte = (char)strtol((char[]){parser->at[1], parser->at[2], '\0'}, NULL, 16);
		parser->at += 2;
	}
	if (!byte)
		return false;
	parser->at++;
	byte_queue_append(bytes, &byte, 1);
	return true;
}

static cJSON *parse_string(struct parser *parser)
{
	scoped_text struct byte_queue bytes = {0};
	const char *start = parser->at++;

	while (*parser->at != *start) {
		const char *next = parser->at++;

		if (!*next)
			return refuse(parser, start, "this string has no end");
		if (*next != '\\' || *start == '`')
			byte_queue_append(&bytes, next, 1);
		else if (!take_escape(parser, &bytes))
			return refuse(parser, next,
				      "unknown escape; write the character itself, or \\\\");
	}
	parser->at++;
	return value_from_text(&bytes);
}

static cJSON *parse_number(struct parser *parser)
{
	char *end;
	double number = strtod(parser->at, &end);

	if (end == parser->at || !isfinite(number) || measure_name(end))
		return refuse_next(parser, "a value");
	parser->at = end;
	return cJSON_CreateNumber(number);
}

static struct node *parse_name(struct parser *parser, struct node *node)
{
	const char *start = parser->at;
	scoped_memory char *name = take_name(parser, 0);

	if (!strcmp(name, "true") || !strcmp(name, "false") || !strcmp(name, "nil")) {
		node->literal = *name == 'n' ? cJSON_CreateNull() : cJSON_CreateBool(*name == 't');
		return node;
	}
	node->kind = NODE_FUNCTION;
	node->function = function_find(name, parser->error);
	return node->function ? node : blame(parser, start);
}

static bool descend(struct parser *parser)
{
	return ++parser->depth <= MAX_DEPTH ||
	       refuse(parser, parser->at, "it is nested too deeply");
}

/* NOLINTBEGIN(misc-no-recursion): bounded by MAX_DEPTH */
static struct node *parse_pipeline(struct parser *parser, size_t max_variables);

static struct node *parse_parentheses(struct parser *parser)
{
	struct node *node = descend(parser) ? parse_pipeline(parser, 1) : NULL;

	parser->depth--;
	return !node || take(parser, ")") ? node : refuse_next(parser, ")");
}

static struct node *parse_term(struct parser *parser)
{
	unsigned char first = (unsigned char)*parser->at;

	if (take(parser, "("))
		return parse_parentheses(parser);

	struct node *node = add_node(parser, NODE_LITERAL);

	if (first == '.' && !isdigit((unsigned char)parser->at[1])) {
		node->kind = NODE_DOT;
		/* Otherwise the dot is also that of the first field. */
		parser->at += !measure_name(parser->at + 1);
	} else if (first == '$') {
		node->kind = NODE_VARIABLE;
		node->text = take_name(parser, 1);
	} else if (isalpha(first) || first == '_') {
		return parse_name(parser, node);
	} else {
		node->literal =
			first == '"' || first == '`' ? parse_string(parser) : parse_number(parser);
		return node->literal ? node : NULL;
	}
	return node;
}

static struct node *parse_word(struct parser *parser)
{
	struct node *node = parse_term(parser);
	int depth = parser->depth;

	while (node && *parser->at == '.' && measure_name(parser->at + 1)) {
		struct node *field = add_node(parser, NODE_FIELD);

		parser->at++;
		field->text = take_name(parser, 0);
		field->first = node;
		node = descend(parser) ? field : NULL;
	}
	parser->depth = depth;
	return node;
}

static bool ends_command(const struct parser *parser)
{
	return *parser->at == '|' || *parser->at == ')' || is_at_close(parser);
}

static struct node *parse_command(struct parser *parser)
{
	skip_spaces(parser);

	struct node *command = add_node(parser, NODE_COMMAND);

	for (struct node **word = &command->first; (*word = parse_word(parser));
	     word = &(*word)->next) {
		if (!is_space(*parser->at) && !ends_command(parser))
			return refuse_next(parser, "a space or }}");
		skip_spaces(parser);
		if (ends_command(parser))
			return command;
	}
	return NULL;
}

/* Takes nothing unless the variables are being set. */
static void parse_variables(struct parser *parser, struct node *pipeline, size_t max_variables)
{
	const char *start = parser->at;

	for (size_t i = 0; i < max_variables && *parser->at == '$'; i++) {
		pipeline->variables[i] = take_name(parser, 1);
		skip_spaces(parser);
		pipeline->is_assignment = take(parser, "=");
		if (pipeline->is_assignment || take(parser, ":="))
			return;
		if (!take(parser, ","))
			break;
		skip_spaces(parser);
	}
	for (size_t i = 0; i < max_variables; i++) {
		free(pipeline->variables[i]);
		pipeline->variables[i] = NULL;
	}
	parser->at = start;
}

static struct node *parse_pipeline(struct parser *parser, size_t max_variables)
{
	skip_spaces(parser);

	struct node *pipeline = add_node(parser, NODE_PIPELINE);

	parse_variables(parser, pipeline, max_variables);
	for (struct node **command = &pipeline->first; (*command = parse_command(parser));
	     command = &(*command)->next)
		if (!take(parser, "|"))
			return pipeline;
	return NULL;
}

/* Up to the next action, which it opens. Returns false in has_action if there is none. */
static struct node *parse_text(struct parser *parser, bool *has_action)
{
	struct node *node = add_node(parser, NODE_TEXT);
	const char *at = parser->at, *end = strstr(at, "{{") ?: at + strlen(at);
	char *to = node->text = memory_zeroed((size_t)(end - at) + 1);

	parser->action = parser->at = end;
	*has_action = take(parser, "{{");
	if (*parser->at == '-' && is_space(parser->at[1])) {
		parser->at++;
		while (end > at && is_space(end[-1]))
			end--;
	}
	for (; at < end; at++) {
		if (parser->has_escapes && *at == '\\' && (at[1] == 't' || at[1] == 'n'))
			*to++ = *++at == 't' ? '\t' : '\n';
		else
			*to++ = *at;
	}
	return node;
}

enum list_end {
	LIST_FAILED,
	LIST_AT_END_OF_TEXT,
	LIST_AT_END, /* just past that keyword, like the next */
	LIST_AT_ELSE,
};

static enum list_end parse_list(struct parser *parser, struct node **link);
static struct node *parse_block(struct parser *parser, enum node_kind kind);

/* "else if" and "else with" share the end of the block that they are in. */
static struct node *parse_bodies(struct parser *parser, struct node *node)
{
	const char *opening = parser->action;
	enum list_end end = parse_list(parser, &node->body);

	if (end == LIST_AT_ELSE && node->kind != NODE_RANGE &&
	    take_keyword(parser, node->kind == NODE_IF ? "if" : "with"))
		return (node->otherwise = parse_block(parser, node->kind)) ? node : NULL;
	if (end == LIST_AT_ELSE)
		end = close_action(parser) ? parse_list(parser, &node->otherwise) : LIST_FAILED;
	if (end == LIST_AT_ELSE)
		return refuse(parser, parser->action, "this is a second {{else}}");
	if (end == LIST_AT_END_OF_TEXT)
		return refuse(parser, opening, "this has no {{end}}");
	return end == LIST_AT_END && close_action(parser) ? node : NULL;
}

static struct node *parse_block(struct parser *parser, enum node_kind kind)
{
	struct node *node = add_node(parser, kind);

	node->first = descend(parser) ? parse_pipeline(parser, kind == NODE_RANGE ? 2 : 1) : NULL;
	node = node->first && close_action(parser) ? parse_bodies(parser, node) : NULL;
	parser->depth--;
	return node;
}

static struct node *parse_comment(struct parser *parser)
{
	const char *end = strstr(parser->at, "*/");
	struct node *node = add_node(parser, NODE_TEXT);

	if (!end)
		return refuse(parser, parser->action, "this comment has no end");
	node->text = memory_zeroed(1);
	parser->at = end + strlen("*/");
	return close_action(parser) ? node : NULL;
}

static struct node *parse_action(struct parser *parser)
{
	if (take_keyword(parser, "if"))
		return parse_block(parser, NODE_IF);
	if (take_keyword(parser, "with"))
		return parse_block(parser, NODE_WITH);
	if (take_keyword(parser, "range"))
		return parse_block(parser, NODE_RANGE);
	if (take(parser, "/*"))
		return parse_comment(parser);

	struct node *node = add_node(parser, NODE_PRINT);

	node->first = parse_pipeline(parser, 1);
	return node->first && close_action(parser) ? node : NULL;
}

static enum list_end parse_list(struct parser *parser, struct node **link)
{
	for (bool has_action;; link = &(*link)->next) {
		*link = parse_text(parser, &has_action);
		link = &(*link)->next;
		if (!has_action)
			return LIST_AT_END_OF_TEXT;
		if (take_keyword(parser, "end"))
			return LIST_AT_END;
		if (take_keyword(parser, "else"))
			return LIST_AT_ELSE;
		if (!(*link = parse_action(parser)))
			return LIST_FAILED;
	}
}
/* NOLINTEND(misc-no-recursion) */

struct template *template_parse(const char *text, size_t start, bool has_escapes,
				struct error *error)
{
	struct template *template = memory_zeroed(sizeof(*template));

	template->source = memory_printf("%s", text);

	struct parser parser = {template, template->source + start, .has_escapes = has_escapes,
				.error = error};
	enum list_end end = parse_list(&parser, &template->top);

	if (end == LIST_AT_END || end == LIST_AT_ELSE)
		refuse(&parser, parser.action, "no if, with or range is open here");
	if (end != LIST_AT_END_OF_TEXT)
		template_release(&template);
	return template;
}

void template_release(struct template **template)
{
	if (!*template)
		return;
	for (struct node *node = (*template)->made_last, *before; node; node = before) {
		before = node->made_before;
		free(node->text);
		free(node->variables[0]);
		free(node->variables[1]);
		cJSON_Delete(node->literal);
		free(node);
	}
	free((*template)->source);
	free(*template);
	*template = NULL;
}
