/* Carries a stream over an API connection, for clients that cannot take a descriptor. */
#ifndef ALCOVE_AGENT_API_INLINE_STREAM_H
#define ALCOVE_AGENT_API_INLINE_STREAM_H

#include "protocol/api.h"

/* Copies bytes both ways without looking at them, until the stream ends or the client leaves. */
void inline_stream_carry(const struct api_reader *client, int stream_fd);

#endif
