/* Init's connections to the VMM (<alcove/init.h>). */
#ifndef ALCOVE_INIT_CHANNEL_H
#define ALCOVE_INIT_CHANNEL_H

#include <alcove/init.h>
#include <stddef.h>

#include "base/error.h"

/* Returns a blocking socket. */
int channel_connect(uint32_t port, struct error *error);

/* Makes the control connection, which the calls below use, and returns it. */
int channel_open(struct error *error);

/* Returns the payload, to be freed. Both calls block, and give up if the VMM is gone. */
void *channel_receive(struct alcove_init_header *header);
void channel_report(enum alcove_report report, uint32_t process, const void *payload,
		    size_t length);

/* Many reports about no process, in one write. */
#define CHANNEL_MAX_EACH 64
void channel_report_each(enum alcove_report report, const void *payloads, size_t length,
			 size_t count);

#endif
