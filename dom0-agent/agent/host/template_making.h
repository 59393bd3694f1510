/*
 * Makes one template: boots a kernel or copies another template, freezes that, and has a first copy
 * show which pages a start needs. No program runs in either but Alcove's own.
 */
#ifndef ALCOVE_AGENT_HOST_TEMPLATE_MAKING_H
#define ALCOVE_AGENT_HOST_TEMPLATE_MAKING_H

#include "agent/model/types.h"

/* What a start has beyond the plain, each of which runs code of its own. */
enum template_extra {
	TEMPLATE_HOST_FOLDER = 0x1,
	TEMPLATE_VOLUME = 0x2,
	TEMPLATE_TRUST = 0x4,
	TEMPLATE_NO_NETWORK = 0x8,
};

struct template_order {
	struct zone_size size;
	uint32_t extras; /* for the warm-up copy */
	/* For an image's template. For a size's, these are VMM_NO_TEMPLATE, -1 and empty. */
	struct vmm_template base;
	int image_fd;
	struct spec spec; /* for ALCOVE_ORDER_PREPARE */
	char *ca;	  /* with TEMPLATE_TRUST, for the warm-up copy alone */
};

/* One of each kind can be made at a time. */
int template_make(struct template_order *order, struct vmm_template *template, struct error *error);

void template_close(struct vmm_template *template);

#endif
