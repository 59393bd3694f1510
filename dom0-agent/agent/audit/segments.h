/* The files of the audit log. Each is named after its first record, and sealed once it is full. */
#ifndef ALCOVE_AGENT_AUDIT_SEGMENTS_H
#define ALCOVE_AGENT_AUDIT_SEGMENTS_H

#include "base/line_reader.h"

#define scoped_segments __attribute__((cleanup(segments_release)))

struct segment_name {
	char text[32];
};

struct segment_name segment_name(uint64_t first);

struct segment {
	uint64_t first;
	uint64_t bytes;
	int fd;
};

/* Oldest first, as they were at one moment. Starts zeroed. */
struct segments {
	struct segment *each;
	size_t count;
};

int segments_open(int folder, struct segments *segments, struct error *error);
void segments_release(struct segments *segments);

/* Returns 0 to go on, or -1 with an error. */
typedef int line_visitor(void *context, const struct line_reader *reader, struct error *error);

/* Reads on from the descriptor's position. */
int segment_visit(const struct segment *segment, line_visitor *visit, void *context,
		  struct error *error);

#endif
