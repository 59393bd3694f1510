/* Walks a template's tree. All the values that a run makes last until it is over. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/format/template.h"
#include "cli/format/tree.h"

#define MAX_STEPS 1000000

struct variable {
	const char *name;
	const cJSON *value;
};

struct run {
	const struct template *template;
	bool is_for_headings;
	struct byte_queue *output;
	size_t output_start;
	LIST_OF(struct variable) variables; /* the innermost last */
	cJSON *made;
	size_t made_bytes, steps;
	struct error *error;
};

static const cJSON *blame(const struct run *run, const struct node *node)
{
	template_blame(run->template, node->offset, run->error);
	return NULL;
}

static const cJSON *refuse(const struct run *run, const struct node *node, const char *reason)
{
	error_set(run->error, EINVAL, "%s", reason);
	return blame(run, node);
}

static bool may_go_on(struct run *run, const struct node *node)
{
	if (++run->steps <= MAX_STEPS &&
	    run->made_bytes + run->output->length - run->output_start <= FUNCTION_MAX_BYTES)
		return true;
	return refuse(run, node, "it takes too many steps, or makes too much text");
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the nesting of the values, and of the template */
static size_t weigh(const cJSON *value)
{
	size_t bytes = sizeof(*value) + strlen(value->valuestring ?: "");

	for (const cJSON *member = value->child; member; member = member->next)
		bytes += weigh(member);
	return bytes;
}

static const cJSON *keep(struct run *run, cJSON *value)
{
	run->made_bytes += weigh(value);
	cJSON_AddItemToArray(run->made, value);
	return value;
}

static void declare(struct run *run, const char *name, const cJSON *value)
{
	run->variables.each = memory_resize(run->variables.each,
					    (run->variables.count + 1) * sizeof(struct variable));
	run->variables.each[run->variables.count++] = (struct variable){name, value};
}

static struct variable *find_variable(const struct run *run, const struct node *node,
				      const char *name)
{
	for (size_t i = run->variables.count; i--;)
		if (!strcmp(run->variables.each[i].name, name))
			return &run->variables.each[i];
	error_set(run->error, ENOENT, "the variable %.40s is not set", name);
	blame(run, node);
	return NULL;
}

static bool set_variable(struct run *run, const struct node *pipeline, size_t number,
			 const cJSON *value)
{
	const char *name = pipeline->variables[number];

	if (name && !pipeline->is_assignment)
		declare(run, name, value);
	if (!name || !pipeline->is_assignment)
		return true;

	struct variable *variable = find_variable(run, pipeline, name);

	if (variable)
		variable->value = value;
	return variable;
}

static const cJSON *refuse_field(const struct run *run, const struct node *node,
				 const cJSON *holder)
{
	scoped_text struct byte_queue names = {0};

	for (const cJSON *field = holder->child; field; field = field->next) {
		if (value_mark_of(field) == VALUE_REFUSED)
			continue;
		text_append(&names, " .");
		text_append(&names, field->string);
	}

	scoped_json cJSON *known = value_from_text(&names);

	error_set(run->error, ENOENT, "there is no field .%.40s%s%s", node->text,
		  names.length ? "; there are" : "", known->valuestring);
	return blame(run, node);
}

static const cJSON *find_field(struct run *run, const struct node *node, const cJSON *holder)
{
	enum value_mark mark = value_mark_of(holder);

	if (mark == VALUE_MAP || mark == VALUE_ABSENT)
		return json_get(holder, node->text) ?: keep(run, value_absent());
	if (!cJSON_IsObject(holder)) {
		error_set(run->error, EINVAL, "there is no field .%.40s in %s", node->text,
			  cJSON_IsNull(holder) ? "nil; guard it with 'if' or 'with'"
					       : "a plain value or a list");
		return blame(run, node);
	}

	const cJSON *field = json_get(holder, node->text);

	/* Go's name for a field and its name in JSON may differ in case, as ID and Id do. */
	if (!field && isupper((unsigned char)*node->text))
		field = cJSON_GetObjectItem(holder, node->text);
	if (field && value_mark_of(field) == VALUE_REFUSED) {
		error_set(run->error, ENOENT, ".%s is not supported: %s", field->string,
			  field->valuestring);
		return blame(run, node);
	}
	return field ?: refuse_field(run, node, holder);
}

static const cJSON *call_method(struct run *run, const struct node *node, const cJSON *method,
				const struct arguments *arguments)
{
	const char *key = arguments->count == 1 ? cJSON_GetStringValue(arguments->each[0]) : NULL;

	if (!key)
		return refuse(run, node, "this takes one string");
	if (!run->is_for_headings)
		return json_get(method, key) ?: keep(run, cJSON_CreateString(""));

	cJSON *heading = cJSON_CreateString(strrchr(key, '.') ? strrchr(key, '.') + 1 : key);

	for (char *at = heading->valuestring; (at = strpbrk(at, "-_"));)
		*at = ' ';
	return keep(run, heading);
}

static const cJSON *call_function(struct run *run, const struct node *node,
				  const struct arguments *arguments)
{
	if (run->is_for_headings && node->function->habit == FUNCTION_SPARES_HEADINGS &&
	    arguments->count)
		return arguments->each[0];

	cJSON *result = function_call(node->function, arguments, run->error);

	return result ? keep(run, result) : blame(run, node);
}

static const cJSON *run_pipeline(struct run *run, const struct node *pipeline, const cJSON *dot);

static const struct arguments no_arguments;

static const cJSON *run_word(struct run *run, const struct node *word, const cJSON *dot,
			     const struct arguments *arguments)
{
	const struct variable *variable;
	const cJSON *value = dot;

	if (!may_go_on(run, word))
		return NULL;
	if (word->kind == NODE_FUNCTION)
		return call_function(run, word, arguments);
	if (word->kind == NODE_LITERAL)
		value = word->literal;
	else if (word->kind == NODE_PIPELINE)
		value = run_pipeline(run, word, dot);
	else if (word->kind == NODE_VARIABLE)
		value = (variable = find_variable(run, word, word->text)) ? variable->value : NULL;
	else if (word->kind == NODE_FIELD &&
		 (value = run_word(run, word->first, dot, &no_arguments)))
		value = find_field(run, word, value);
	if (value && value_mark_of(value) == VALUE_METHOD)
		return call_method(run, word, value, arguments);
	return value && arguments->count
		       ? refuse(run, word, "this is no function, so it takes no arguments")
		       : value;
}

static bool decides(const struct node *head, const cJSON *value)
{
	return head->function &&
	       head->function->habit ==
		       (value_is_true(value) ? FUNCTION_STOPS_AT_TRUE : FUNCTION_STOPS_AT_FALSE);
}

/* piped is the value of the command before, or NULL. */
static const cJSON *run_command(struct run *run, const struct node *command, const cJSON *dot,
				const cJSON *piped)
{
	const struct node *head = command->first;
	struct arguments arguments = {0};

	for (const struct node *word = head->next; word; word = word->next) {
		const cJSON *value = run_word(run, word, dot, &no_arguments);

		if (!value || decides(head, value))
			return value;
		if (arguments.count == FUNCTION_MAX_ARGUMENTS - 1)
			return refuse(run, word, "there are too many arguments");
		arguments.each[arguments.count++] = value;
	}
	if (piped)
		arguments.each[arguments.count++] = piped;
	return run_word(run, head, dot, &arguments);
}

static const cJSON *run_commands(struct run *run, const struct node *pipeline, const cJSON *dot)
{
	const cJSON *value = NULL;

	for (const struct node *command = pipeline->first; command; command = command->next)
		if (!(value = run_command(run, command, dot, value)))
			break;
	return value;
}

static const cJSON *run_pipeline(struct run *run, const struct node *pipeline, const cJSON *dot)
{
	const cJSON *value = run_commands(run, pipeline, dot);

	return value && set_variable(run, pipeline, 0, value) ? value : NULL;
}

static bool run_list(struct run *run, const struct node *node, const cJSON *dot);

static bool run_range(struct run *run, const struct node *node, const cJSON *dot)
{
	const struct node *pipeline = node->first;
	const cJSON *all = run_commands(run, pipeline, dot);
	size_t outer_variables = run->variables.count, place = 0;
	bool wants_keys = pipeline->variables[1];

	if (!all)
		return false;
	if (!cJSON_IsArray(all) && !cJSON_IsNull(all) && value_mark_of(all) != VALUE_MAP)
		return refuse(run, pipeline, "range takes a list or a map");
	for (const cJSON *item = all->child; item; item = item->next, place++) {
		if (wants_keys &&
		    !set_variable(run, pipeline, 0,
				  keep(run, cJSON_IsArray(all) ? cJSON_CreateNumber((double)place)
							       : cJSON_CreateString(item->string))))
			return false;
		if (!set_variable(run, pipeline, wants_keys, item) ||
		    !run_list(run, node->body, item))
			return false;
		run->variables.count = outer_variables;
	}
	return all->child || run_list(run, node->otherwise, dot);
}

static bool run_block(struct run *run, const struct node *node, const cJSON *dot)
{
	if (node->kind == NODE_RANGE)
		return run_range(run, node, dot);

	const cJSON *value = run_pipeline(run, node->first, dot);

	if (value && value_is_true(value))
		return run_list(run, node->body, node->kind == NODE_WITH ? value : dot);
	return value && run_list(run, node->otherwise, dot);
}

static bool run_list(struct run *run, const struct node *node, const cJSON *dot)
{
	for (; node; node = node->next) {
		size_t outer_variables = run->variables.count;

		if (!may_go_on(run, node))
			return false;
		if (node->kind == NODE_TEXT) {
			text_append(run->output, node->text);
		} else if (node->kind == NODE_PRINT) {
			const cJSON *value = run_pipeline(run, node->first, dot);

			if (!value)
				return false;
			if (!node->first->variables[0])
				value_print(value, run->output);
		} else if (run_block(run, node, dot)) {
			run->variables.count = outer_variables;
		} else {
			return false;
		}
	}
	return true;
}
/* NOLINTEND(misc-no-recursion) */

static int run_all(struct run run, const cJSON *root)
{
	run.made = cJSON_CreateArray();
	run.output_start = run.output->length;
	declare(&run, "$", root);

	bool is_done = run_list(&run, run.template->top, root);

	cJSON_Delete(run.made);
	free(run.variables.each);
	return is_done ? 0 : -1;
}

int template_run(const struct template *template, const cJSON *root, struct byte_queue *output,
		 struct error *error)
{
	return run_all((struct run){template, false, output, .error = error}, root);
}

int template_run_headings(const struct template *template, const cJSON *headings,
			  struct byte_queue *output, struct error *error)
{
	return run_all((struct run){template, true, output, .error = error}, headings);
}
