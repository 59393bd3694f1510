#include "boot/options.h"

#include "base/log.h"

#define MAX_SIZE_DIGITS 7

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	while (*prefix) {
		if (*text++ != *prefix++)
			return NULL;
	}
	return text;
}

static bool equals(const char *text, const char *other)
{
	const char *rest = after(text, other);

	return rest && !*rest;
}

static uint64_t parse_size(const char *text)
{
	const char *unit = text;
	uint64_t number = 0;

	while (*unit >= '0' && *unit <= '9' && unit - text < MAX_SIZE_DIGITS)
		number = number * 10 + (*unit++ - '0');
	if (number && (equals(unit, "M") || equals(unit, "m")))
		return number * MIB;
	if (number && (equals(unit, "G") || equals(unit, "g")))
		return number * GIB;
	panic("dom0_mem=%s is not a size; write it like 768M or 4G", text);
}

static void parse_word(struct options *options, const char *word)
{
	const char *size = after(word, "dom0_mem=");

	if (size)
		options->dom0_bytes = parse_size(size);
	else if (equals(word, "smt=on") || equals(word, "smt=off"))
		options->use_siblings = equals(word, "smt=on");
	else if (equals(word, "iommu=on") || equals(word, "iommu=off"))
		options->ignore_iommu = equals(word, "iommu=off");
	else if (equals(word, "panic=reset") || equals(word, "panic=halt"))
		options->halts_on_panic = equals(word, "panic=halt");
	else
		panic("unknown option \"%s\"; there are dom0_mem=SIZE, smt=on|off, iommu=on|off and panic=reset|halt",
		      word);
}

struct options options_parse(char *text)
{
	struct options options = {0};

	while (*text) {
		char *word = text;

		while (*text && *text != ' ')
			text++;
		if (*text)
			*text++ = '\0';
		if (*word)
			parse_word(&options, word);
	}
	return options;
}

bool options_shun_siblings(const char *dom0_options)
{
	for (; *dom0_options; dom0_options++) {
		if (after(dom0_options, "nosmt") || after(dom0_options, "l1tf=full"))
			return true;
	}
	return false;
}
