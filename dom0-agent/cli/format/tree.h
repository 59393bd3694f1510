/* A template once it is parsed: what parse.c makes, and run.c walks. */
#ifndef ALCOVE_CLI_FORMAT_TREE_H
#define ALCOVE_CLI_FORMAT_TREE_H

#include "cli/format/functions.h"

enum node_kind {
	NODE_TEXT,  /* text */
	NODE_PRINT, /* first is a pipeline, as for the next three, which also have bodies */
	NODE_IF,
	NODE_WITH,
	NODE_RANGE,
	NODE_PIPELINE, /* first is the first of its commands */
	NODE_COMMAND, /* first is the first of its words, which are the kinds below, or pipelines */
	NODE_LITERAL,
	NODE_DOT,
	NODE_VARIABLE, /* text, with its $ */
	NODE_FUNCTION,
	NODE_FIELD, /* text, of what first gives */
};

struct node {
	enum node_kind kind;
	size_t offset; /* in the source */
	char *text;
	cJSON *literal;
	const struct function *function;
	char *variables[2]; /* that a pipeline sets; only a range has a second */
	bool is_assignment; /* with =, and not := */
	struct node *first, *next;
	struct node *body, *otherwise;
	struct node *made_before;
};

struct template
{
	char *source;
	struct node *top, *made_last;
};

/* Puts the line and column before the message. */
int template_blame(const struct template *template, size_t offset, struct error *error);

#endif
