/* Answers that the VMM has given once and for all, so that an access needs no trip to dom0. */
#ifndef HYPERVISOR_ZONE_STANDING_H
#define HYPERVISOR_ZONE_STANDING_H

#include <alcove/hypercall.h>

#include "base/base.h"

/* An instruction, and the address that it touched. */
struct device_access {
	uint64_t rip;
	uint64_t address;
	bool is_write;
};

/* Starts zeroed, which matches nothing: no device is at address 0. */
struct standing_answers {
	unsigned oldest;
	struct standing_answer {
		struct device_access access;
		struct alcove_finish finish;
	} each[ALCOVE_STANDING_ANSWERS];
};

void standing_add(struct standing_answers *answers, struct device_access access,
		  const struct alcove_finish *finish);

/* NULL if the VMM must be asked. */
const struct alcove_finish *standing_find(const struct standing_answers *answers,
					  struct device_access access);

#endif
