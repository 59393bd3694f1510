#include "zone/standing.h"

void standing_add(struct standing_answers *answers, struct device_access access,
		  const struct alcove_finish *finish)
{
	answers->each[answers->oldest] = (struct standing_answer){access, *finish};
	answers->oldest = (answers->oldest + 1) % COUNT_OF(answers->each);
}

const struct alcove_finish *standing_find(const struct standing_answers *answers,
					  struct device_access access)
{
	for (unsigned i = 0; i < COUNT_OF(answers->each); i++) {
		const struct device_access *known = &answers->each[i].access;

		if (known->address == access.address && known->rip == access.rip &&
		    known->is_write == access.is_write)
			return &answers->each[i].finish;
	}
	return NULL;
}
