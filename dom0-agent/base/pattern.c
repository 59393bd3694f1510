#include "base/pattern.h"

#include <regex.h>
#include <stdlib.h>

bool pattern_matches(const char *pattern, const char *text)
{
	regex_t compiled;

	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
		abort();

	bool is_match = !regexec(&compiled, text, 0, NULL, 0);

	regfree(&compiled);
	return is_match;
}
