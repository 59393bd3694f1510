#include "cli/format/layout.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"

#define TABLE_WORD "table"
#define MIN_COLUMN_WIDTH 10
#define GAP 3

/* Headings are all strings, so a template that suits the rows may fail here in other ways. */
static int make_headings(struct layout *layout, struct error *error)
{
	scoped_json cJSON *headings = cJSON_CreateObject();

	for (const struct heading *each = layout->listing->headings; each->field; each++)
		json_set(headings, each->field,
			 each->text ? cJSON_CreateString(each->text) : value_method(NULL));
	if (template_run_headings(layout->template, headings, &layout->headings, error) &&
	    error->code == ENOENT)
		return -1;
	text_append(&layout->headings, "\n");
	return 0;
}

int layout_open(struct layout *layout, const cJSON *options, const struct listing *listing,
		struct error *error)
{
	const char *format = json_string(options, "format", "");
	size_t start = 0;

	*layout =
		(struct layout){.listing = listing, .is_whole = json_is_true(options, "no_trunc")};
	if (!*format)
		return 0;
	if (json_is_true(options, "json"))
		return error_set(error, EINVAL, "give either --json or --format");
	layout->is_table = listing && !strncmp(format, TABLE_WORD, strlen(TABLE_WORD));
	if (!strcmp(format, "json"))
		format = "{{json .}}";
	else if (layout->is_table && !format[strlen(TABLE_WORD)])
		format = listing->table;
	else if (layout->is_table)
		start = strlen(TABLE_WORD);
	if (listing)
		start += strspn(format + start, " ");

	size_t end = strlen(format);

	while (listing && end > start && format[end - 1] == ' ')
		end--;

	scoped_memory char *trimmed = memory_printf("%.*s", (int)end, format);

	layout->template = template_parse(trimmed, start, listing, error);
	if (!layout->template)
		return -1;
	return listing ? make_headings(layout, error) : 0;
}

void layout_release(struct layout *layout)
{
	template_release(&layout->template);
	byte_queue_clear(&layout->headings);
}

/* Steps to the tab or the newline that ends it. */
static size_t measure_cell(const char **at)
{
	size_t characters = 0;

	for (; **at != '\t' && **at != '\n'; ++*at)
		characters += (**at & 0xc0) != 0x80;
	return characters;
}

/* The text ends with a newline. A line's last cell takes no part in the widths. */
static void print_aligned(const char *text, const char *end, FILE *stream)
{
	scoped_memory size_t *widths = NULL;
	size_t columns = 0, column = 0;

	for (const char *at = text; at < end; column = *at++ == '\t' ? column + 1 : 0) {
		size_t width = measure_cell(&at) + GAP;

		if (column == columns) {
			widths = memory_resize(widths, ++columns * sizeof(*widths));
			widths[column] = MIN_COLUMN_WIDTH;
		}
		if (*at == '\t')
			widths[column] = MAX(widths[column], width);
	}
	for (const char *at = text; at < end; column = *at++ == '\t' ? column + 1 : 0) {
		const char *cell = at;
		size_t width = measure_cell(&at);

		(void)fwrite(cell, 1, (size_t)(at - cell), stream);
		if (*at == '\t' && column < columns)
			(void)fprintf(stream, "%*s", (int)(widths[column] - width), "");
		else
			(void)fputc('\n', stream);
	}
}

/* Only the template may end a cell or a row. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by the nesting of a row */
static void escape_separators(cJSON *value)
{
	for (cJSON *member = value->child; member; member = member->next)
		escape_separators(member);
	if (!cJSON_IsString(value) || !strpbrk(value->valuestring, "\t\n"))
		return;

	scoped_text struct byte_queue text = {0};

	for (const char *at = value->valuestring; *at; at++)
		if (*at == '\t' || *at == '\n')
			text_append(&text, *at == '\t' ? "\\u0009" : "\\u000a");
		else
			byte_queue_append(&text, at, 1);
	byte_queue_append(&text, "", 1);
	cJSON_SetValuestring(value, byte_queue_front(&text));
}

int layout_print_all(const struct layout *layout, const cJSON *item, FILE *stream,
		     struct error *error)
{
	scoped_text struct byte_queue text = {0};

	if (layout->is_table)
		byte_queue_append(&text, byte_queue_front(&layout->headings),
				  layout->headings.length);
	for (; item; item = item->next) {
		scoped_json cJSON *row = layout->listing->make_row(item, layout->is_whole);

		if (layout->is_table)
			escape_separators(row);
		if (template_run(layout->template, row, &text, error))
			return -1;
		text_append(&text, "\n");
	}
	if (layout->is_table)
		print_aligned(byte_queue_front(&text), byte_queue_front(&text) + text.length,
			      stream);
	else if (text.length)
		(void)fwrite(byte_queue_front(&text), 1, text.length, stream);
	return 0;
}

int layout_print(const struct layout *layout, const cJSON *fields, FILE *stream,
		 struct error *error)
{
	scoped_text struct byte_queue text = {0};

	if (template_run(layout->template, fields, &text, error))
		return -1;
	text_append(&text, "\n");
	(void)fwrite(byte_queue_front(&text), 1, text.length, stream);
	return 0;
}
