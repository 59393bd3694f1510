/* One egress rule. docs/network.md has the grammar. */
#ifndef ALCOVE_POLICY_RULE_H
#define ALCOVE_POLICY_RULE_H

#include <stddef.h>

#include "policy/prefix.h"

#define HOST_NAME_BYTES 254
#define RULE_METHOD_BYTES 18
#define RULE_PATH_BYTES 256
#define HTTPS_PORT 443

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
	/* Both empty, unless it allows only such HTTPS requests. Then it has a name and a port. */
	char method[RULE_METHOD_BYTES]; /* "*" is any */
	char path[RULE_PATH_BYTES];	/* a pattern of request_path.h */
};

/* An error says at which column the rule goes wrong. */
int rule_parse(const char *text, struct rule *rule, struct error *error);

/* The one spelling that all of a rule's spellings share. */
struct rule_text {
	char text[RULE_METHOD_BYTES + HOST_NAME_BYTES + RULE_PATH_BYTES + 24];
};

struct rule_text rule_format(const struct rule *rule);

/* Whether a rule for a name or for subdomains covers this normalised name. */
bool rule_names(const struct rule *rule, const char *name);

/*
 * Copies a DNS name in lower case, without one last dot. False unless it is labels of letters,
 * digits, '-' and '_', the last of them not a number.
 */
bool host_name_normalise(const char *text, size_t length, char name[HOST_NAME_BYTES]);

#endif
