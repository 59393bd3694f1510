/* Each line is a record's type, a blank and its details, which a damaged log leaves unescaped. */
#include "agent/audit/report/history.h"
#include "agent/audit/report/page.h"
#include "agent/audit/report/usage.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

/* Whatever the records say, a rule is for one host. */
static void check_suggestion(struct usage *usage)
{
	scoped_json cJSON *result = cJSON_CreateObject();
	struct error error;
	struct rule rule;

	usage_end(usage, NULL, result);
	for (const cJSON *text = json_first(json_get(result, "policy"), "allow"); text;
	     text = text->next) {
		REQUIRE(!rule_parse(text->valuestring, &rule, &error));
		REQUIRE(rule.kind == RULE_NAME ||
			(rule.range.length == PREFIX_FULL_LENGTH && rule.port));
	}
}

FUZZ(input)
{
	struct usage *usage = usage_begin(&(struct subject){"aa", "job"});
	struct history *history = history_begin(&(struct subject){"aa", "job"});
	scoped_json cJSON *report = cJSON_CreateObject();
	size_t lines = 1; /* the signature's */

	for (int seq = 1; input->length; seq++) {
		scoped_memory char *text = input_line(input);
		int type_length = (int)strcspn(text, " ");
		scoped_memory char *line = memory_printf(
			"{\"version\":1,\"seq\":%d,\"prev\":\"-\",\"time\":\"T\",\"type\":\"%.*s\","
			"\"zone\":\"aa\",\"name\":\"job\",%s}",
			seq, type_length, text, text + type_length);

		history_take(history, line);
		usage_take(usage, line);
	}
	check_suggestion(usage);
	history_end(history, "an edit", report);

	scoped_memory char *page = page_render(report);

	for (const char *at = page, *start = page; *at; at++) {
		REQUIRE(*at == '\n' || (*at >= ' ' && *at <= '~' && at - start < PAGE_COLUMNS));
		if (*at == '\n') {
			start = at + 1;
			lines++;
		}
	}
	REQUIRE(lines <= PAGE_LINES);
}
