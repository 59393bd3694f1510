#include "agent/audit/report/signature.h"

#include "agent/audit/report/page.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define PURPOSE "alcove report v1 "
/* Several times what the bounds on a report's lists allow. */
#define MAX_REPORT_BYTES (256 * MIB)

/* What stands around the signature's digits. */
struct report_form {
	const char *before, *after;
};

static const struct report_form page_form = {"Signature: ", "\n"};
static const struct report_form json_form = {"\t\"signature\":\t\"", "\"}\n"};

/* Leaves the object open for its last member. */
static char *render_json(const cJSON *report)
{
	char *text = cJSON_Print(report);

	memcpy(text + strlen(text) - strlen("\n}"), ",\n", sizeof(",\n"));
	/* Only a damaged log holds such bytes, and cJSON lets them through. */
	for (char *at = text; *at; at++)
		if ((unsigned char)*at > '~')
			*at = '?';
	return text;
}

char *signature_sign_report(EVP_PKEY *key, const cJSON *report, bool is_json, struct error *error)
{
	const struct report_form *form = is_json ? &json_form : &page_form;
	scoped_memory char *body = is_json ? render_json(report) : page_render(report);
	scoped_memory char *claim = memory_printf(PURPOSE "%s", digest_of(body, strlen(body)).text);
	char digits[SEAL_SIGNATURE_DIGITS + 1];

	if (seal_sign_text(key, claim, digits, error))
		return NULL;
	return memory_printf("%s%s%s%s", body, form->before, digits, form->after);
}

bool signature_begin_check(struct signature_check *check, const char *first_line)
{
	if (!strncmp(first_line, PAGE_TITLE, strlen(PAGE_TITLE)))
		check->form = &page_form;
	else if (!strcmp(first_line, "{"))
		check->form = &json_form;
	if (check->form)
		hasher_start(&check->hasher);
	return check->form;
}

int signature_take_line(struct signature_check *check, const struct line_reader *reader,
			struct error *error)
{
	struct byte_queue *last = &check->last_line;

	if (last->length)
		hasher_add(&check->hasher, byte_queue_front(last), last->length);
	byte_queue_clear(last);
	if (reader->length)
		byte_queue_append(last, reader->line, reader->length);
	if (reader->has_newline)
		byte_queue_append(last, "\n", 1);
	check->bytes += last->length;
	return check->bytes > MAX_REPORT_BYTES
		       ? error_set(error, EFBIG, "it is too long for a report")
		       : 0;
}

static bool is_genuine(struct signature_check *check, EVP_PKEY *key)
{
	const struct report_form *form = check->form;
	size_t before = strlen(form->before), after = strlen(form->after);

	if (check->last_line.length != before + SEAL_SIGNATURE_DIGITS + after)
		return false;

	const char *line = byte_queue_front(&check->last_line);
	scoped_memory char *claim = memory_printf(PURPOSE "%s", hasher_finish(&check->hasher).text);
	scoped_memory char *digits = memory_printf("%.*s", SEAL_SIGNATURE_DIGITS, line + before);

	return !memcmp(line, form->before, before) &&
	       !memcmp(line + before + SEAL_SIGNATURE_DIGITS, form->after, after) &&
	       seal_is_signed(key, claim, strlen(claim), digits);
}

bool signature_end_check(struct signature_check *check, EVP_PKEY *key)
{
	bool result = is_genuine(check, key);

	hasher_release(&check->hasher);
	byte_queue_clear(&check->last_line);
	return result;
}
