/* One egress rule. docs/network.md has the grammar. */
#ifndef ALCOVE_LIB_RULE_H
#define ALCOVE_LIB_RULE_H

#include <stddef.h>

#include "lib/prefix.h"

#define HOST_NAME_BYTES 254

enum rule_kind {
	RULE_NAME = 1,
	RULE_SUBDOMAINS = 2,
	RULE_RANGE = 3,
	RULE_PUBLIC = 4,
};

struct rule {
	int64_t expires_ms; /* since 1970; 0 for never */
	struct prefix range;
	uint16_t port; /* 0: 80 and 443 for a name, and any for an address */
	uint8_t kind;  /* enum rule_kind */
	bool is_udp;
	char name[HOST_NAME_BYTES];
};

/* An error says at which column the rule goes wrong. */
int rule_parse(const char *text, struct rule *rule, struct error *error);

/* The one spelling that all of a rule's spellings share. */
struct rule_text {
	char text[HOST_NAME_BYTES + 16];
};

struct rule_text rule_format(const struct rule *rule);

/*
 * Copies a DNS name in lower case, without one last dot. False unless it is labels of letters,
 * digits, '-' and '_', the last of them not a number.
 */
bool host_name_normalise(const char *text, size_t length, char name[HOST_NAME_BYTES]);

#endif
