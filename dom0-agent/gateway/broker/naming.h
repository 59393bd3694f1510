/* Holds a stream to the name that allowed it, and tells the audit log which that was. */
#ifndef ALCOVE_GATEWAY_BROKER_NAMING_H
#define ALCOVE_GATEWAY_BROKER_NAMING_H

#include "gateway/broker/stream.h"

void naming_set_destination(struct stream *stream, const struct destination *destination,
			    enum verdict verdict);

/* Names share addresses, so this waits until the zone has said which it means, or never will. */
void naming_record_once(struct stream *stream);
void naming_deny(struct stream *stream, const struct destination *claimed,
		 enum denial_reason reason);

bool naming_is_still_allowed(const struct stream *stream);

#endif
