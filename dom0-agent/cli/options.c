#include "cli/options.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/suggest.h"

struct parser {
	char **next_word;
	const struct cli_option *options;
	struct invocation *invocation;
	struct error *error;
};

int options_parse_flag(cJSON *object, const char *key, const char *value, struct error *error)
{
	bool is_true = !strcasecmp(value, "true") || !strcasecmp(value, "t") || !strcmp(value, "1");

	if (!is_true && strcasecmp(value, "false") != 0 && strcasecmp(value, "f") != 0 &&
	    strcmp(value, "0") != 0)
		return error_set(error, EINVAL, "'%s' is neither true nor false", value);
	json_set_bool(object, key, is_true);
	return 0;
}

/* attached is the value that came in the option's own word, if any. */
static int apply(struct parser *parser, const struct cli_option *option, const char *attached)
{
	cJSON *object = option->is_local ? parser->invocation->local : parser->invocation->params;
	option_parser *parse = option->parse ?: options_parse_flag;
	const char *value = attached;

	if (!option->key)
		return error_set(parser->error, ENOTSUP, "--%s is not supported: %s", option->name,
				 option->help);
	if (!value && option->value_name && !*parser->next_word)
		return error_set(parser->error, EINVAL, "--%s needs a value: --%s %s", option->name,
				 option->name, option->value_name);
	if (!value)
		value = option->value_name ? *parser->next_word++ : "true";
	if (parse(object, option->key, value, parser->error))
		return error_wrap(parser->error, "--%s", option->name);
	return 0;
}

static int refuse_unknown(struct parser *parser, const char *name)
{
	struct suggestion suggestion = {.typed = name};

	for (const struct cli_option *option = parser->options; option->name; option++)
		if (option->key)
			suggestion_offer(&suggestion, option->name);
	if (suggestion.best)
		return error_set(parser->error, EINVAL, "unknown option --%s; did you mean --%s?",
				 name, suggestion.best);
	return error_set(parser->error, EINVAL, "unknown option --%s", name);
}

static int parse_long(struct parser *parser, const char *word)
{
	const char *equals = strchrnul(word, '=');
	scoped_memory char *name = memory_printf("%.*s", (int)(equals - word), word);

	if (!strcmp(word, "help")) {
		parser->invocation->wants_help = true;
		return 0;
	}
	for (const struct cli_option *option = parser->options; option->name; option++)
		if (!strcmp(option->name, name))
			return apply(parser, option, *equals ? equals + 1 : NULL);
	return refuse_unknown(parser, name);
}

static int parse_letters(struct parser *parser, const char *letters)
{
	for (; *letters; letters++) {
		const struct cli_option *option = parser->options;
		const char *rest = letters + 1;

		while (option->name && option->letter != *letters)
			option++;
		if (!option->name && *letters == 'h')
			return parse_long(parser, "help");
		if (!option->name)
			return error_set(parser->error, EINVAL, "unknown option -%c", *letters);
		if (*rest == '=')
			return apply(parser, option, rest + 1);
		if (option->value_name)
			return apply(parser, option, *rest ? rest : NULL);
		if (apply(parser, option, NULL))
			return -1;
	}
	return 0;
}

int options_parse(char **words, const struct cli_option *options, bool ends_at_operand,
		  struct invocation *invocation, struct error *error)
{
	struct parser parser = {words, options, invocation, error};
	bool takes_options = true;

	*invocation = (struct invocation){
		.params = cJSON_CreateObject(), .local = cJSON_CreateObject(), .operands = words};
	while (*parser.next_word && !invocation->wants_help) {
		char *word = *parser.next_word++;

		if (!takes_options || word[0] != '-' || !word[1]) {
			words[invocation->operand_count++] = word;
			takes_options = takes_options && !ends_at_operand;
		} else if (!strcmp(word, "--")) {
			takes_options = false;
		} else if (word[1] == '-' ? parse_long(&parser, word + 2)
					  : parse_letters(&parser, word + 1)) {
			return -1;
		}
	}
	words[invocation->operand_count] = NULL;
	return 0;
}

void invocation_release(struct invocation *invocation)
{
	cJSON_Delete(invocation->params);
	cJSON_Delete(invocation->local);
}
