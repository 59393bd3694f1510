/* The hypervisor's command line, and what it adds to dom0's. */
#ifndef HYPERVISOR_BOOT_OPTIONS_H
#define HYPERVISOR_BOOT_OPTIONS_H

#include "base/base.h"

struct options {
	uint64_t dom0_bytes; /* dom0_mem=; 0 if not given */
	bool use_siblings;   /* smt= */
	bool ignore_iommu;   /* iommu= */
	bool halts_on_panic; /* panic= */
};

/* Cuts the text into words, in place. Stops the host at one that it does not understand. */
struct options options_parse(char *text);

/* Whether Linux would start sibling threads only to stop them, after which they never flush. */
bool options_shun_siblings(const char *dom0_options);

/* Linux takes the last of two options that disagree, so the operator's still win. */
void options_put_ahead(const char *words, char *dom0_options, size_t capacity);

/* Puts ahead what Linux must do differently as dom0. */
void options_preset_dom0(bool has_iommu, char *dom0_options, size_t capacity);

#endif
