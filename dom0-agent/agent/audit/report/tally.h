/* A number for each of some texts, in bounded memory, whatever a zone has caused. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_TALLY_H
#define ALCOVE_AGENT_AUDIT_REPORT_TALLY_H

#include <stddef.h>
#include <stdint.h>

#define TALLY_MAX_ENTRIES 4096

struct tally_entry {
	char *key;
	int64_t value;
};

/* Starts zeroed. */
struct tally {
	struct tally_entry *entries; /* in the order of their keys */
	size_t count, key_bytes;
};

/* These return NULL for a key that is not there, or that finds no room. A change outdates them. */
struct tally_entry *tally_find(const struct tally *tally, const char *key);
struct tally_entry *tally_ensure(struct tally *tally, const char *key);

void tally_remove(struct tally *tally, const char *key);
void tally_clear(struct tally *tally);

/* Adds a record's count, and stops at the most that JSON holds exactly. */
void tally_add(int64_t *total, int64_t count);

#endif
