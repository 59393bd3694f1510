/* The input is the words of a command, one a line. */
#include "agent/audit/mask.h"

#include "base/scope.h"
#include "fuzz.h"

#define PLANTED "two words"

/* Whether all that is shown, but for masks, comes from the word and in its order. */
static bool is_drawn_from(const char *shown, const char *word)
{
	for (; *shown && word; shown++)
		if (*shown != *MASK && (word = strchr(word, *shown)))
			word++;
	return word;
}

FUZZ(input)
{
	scoped_json cJSON *words = cJSON_CreateArray();

	while (input->length) {
		scoped_memory char *word = input_line(input);
		scoped_memory char *as_text = mask_text(word), *as_value = mask_value(word, word);

		REQUIRE(is_drawn_from(as_text, word) && is_drawn_from(as_value, word));
		json_append_string(words, word);
	}
	json_append_string(words, "--password");
	json_append_string(words, PLANTED);

	scoped_json cJSON *masked = mask_words(words);
	const cJSON *shown = masked->child;

	REQUIRE(cJSON_GetArraySize(masked) == cJSON_GetArraySize(words));
	for (const cJSON *word = words->child; word; word = word->next, shown = shown->next) {
		REQUIRE(is_drawn_from(shown->valuestring, word->valuestring));
		REQUIRE(word->next || !strcmp(shown->valuestring, MASK));
	}
}
