/* SPDX-License-Identifier: MIT */
/*
 * What init tells of its review mounts, on the standard output of an exec with ALCOVE_SPEC_REVIEW,
 * and what it is told back. Integers are little-endian.
 *
 * The export is ALCOVE_REVIEW_VERSION as a uint32_t, an entry for each path at which the zone's
 * tree may differ from the host's, and an entry that is all zeroes. The folders that lead to a path
 * have entries before it, and the mounts come in order. Each entry is followed by its path from the
 * top of the mount, with no NUL. A file's bytes or a link's target follow that in pieces, each
 * after its length as a uint32_t. Only the last may be short, and an empty one follows it.
 *
 * If the exec has input, init then reads one byte of enum alcove_review_verdict for each entry, and
 * acts on them once it has all.
 */
#ifndef ALCOVE_REVIEW_H
#define ALCOVE_REVIEW_H

#include <stdint.h>

#define ALCOVE_REVIEW_VERSION 1
#define ALCOVE_REVIEW_PIECE_BYTES 65536

/* ALCOVE_SPEC_REVIEW's text if the host's tree will not be written to. Otherwise it is empty. */
#define ALCOVE_REVIEW_ONLY_DISCARDS "discard"

#define ALCOVE_BASE_UNKNOWN UINT32_MAX

/* The host's file from which the zone's departed. Times are the host's, in ns since 1970. */
struct alcove_review_base {
	uint64_t since_ns; /* the zone had not changed the path before this */
	uint64_t ctime_ns;
	uint32_t mode; /* 0 if the host had none; or ALCOVE_BASE_UNKNOWN, and so is ctime_ns */
	uint32_t reserved;
};

struct alcove_review_entry {
	uint32_t mount; /* counts the review mounts, from 0 */
	uint32_t mode;	/* with the type, as in struct stat; 0 if the zone has no such file */
	uint32_t path_length;
	uint32_t reserved;
	struct alcove_review_base base;
};

enum alcove_review_verdict {
	ALCOVE_REVIEW_KEEP = 0,
	ALCOVE_REVIEW_SAME = 1, /* the host has the same now, so the zone can follow it again */
	ALCOVE_REVIEW_DISCARD = 2,
};

#endif
