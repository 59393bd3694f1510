#include "boot/options.h"

#include "base/log.h"
#include "silicon/model.h"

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

static size_t length_of(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}

void options_put_ahead(const char *words, char *dom0_options, size_t capacity)
{
	size_t shift = length_of(words) + 1, length = length_of(dom0_options);

	if (shift + length >= capacity)
		panic("dom0's command line leaves no room for \"%s\"", words);
	for (size_t at = length + 1; at--;)
		dom0_options[shift + at] = dom0_options[at];
	memcpy(dom0_options, words, shift - 1);
	dom0_options[shift - 1] = ' ';
}

/* Last among the kernel's own: what follows " -- " is for init. */
static void put_behind(const char *words, char *dom0_options, size_t capacity)
{
	size_t at = 0;

	while (dom0_options[at] && !after(dom0_options + at, " -- "))
		at++;
	options_put_ahead(words, dom0_options + at, capacity - at);
}

void options_preset_dom0(bool has_iommu, char *dom0_options, size_t capacity)
{
	bool is_virtual = cpu_model().is_virtual;
	const struct {
		bool is_wanted;
		const char *words;
	} presets[] = {
		/* What the kernel cannot move would in time leave no whole block to lend. */
		{true, "kernelcore=25%"},
		/* The hypervisor has loaded the microcode, and would refuse the write. */
		{!is_virtual, "dis_ucode_ldr"},
		/* The trap would stay armed in zones, whose kernels cannot step over it. */
		{!is_virtual, "split_lock_detect=off"},
		/* Linux skips this only under a hypervisor that it sees. A busy one fails it. */
		{is_virtual, "no_timer_check"},
		/* If x2APIC is locked on, no device could name a CPU by its cluster. */
		{!has_iommu, "x2apic_phys"},
		/* With ATS, the IOMMU believes a device that calls an address translated. */
		{has_iommu, "pci=noats"},
	};

	for (size_t i = COUNT_OF(presets); i--;) {
		if (presets[i].is_wanted)
			options_put_ahead(presets[i].words, dom0_options, capacity);
	}
	/*
	 * Many servers have iommu=pt from before Alcove, and that must not let devices reach zones.
	 * Nor may a translation that is flushed lazily. Linux would also exempt Intel's graphics,
	 * and on AMD whatever has PASIDs.
	 */
	if (has_iommu)
		put_behind(
			" iommu.passthrough=0 iommu.strict=1 intel_iommu=on amd_iommu=force_isolation",
			dom0_options, capacity);
}
