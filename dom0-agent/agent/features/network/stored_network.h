/* One private network: its file, and what a member's gateway is told of it. networks.c has the
 * lock. */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_STORED_NETWORK_H
#define ALCOVE_AGENT_FEATURES_NETWORK_STORED_NETWORK_H

#include <sys/queue.h>

#include "agent/model/types.h"
#include "protocol/roster.h"

#define MEMBER_KEY_BYTES 16

struct member {
	const char *zone, *name, *address, *hostname;
	const char *key; /* random, and never told to a gateway. The tokens are made from it. */
	uint64_t door;	 /* the same in all of a zone's networks */
	LIST_OF(const char *) aliases;
};

struct network {
	TAILQ_ENTRY(network) link;
	char *name;
	char *damage; /* or NULL. With it, the rest is empty. */
	const char *subnet_text, *created;
	LIST_OF(struct member) members;
	struct prefix subnet;
	cJSON *document;
	void *lists;
};

/* 0 if it is no address. */
uint32_t member_address(const struct member *member);

/* Takes over a document that is known to be sound, or NULL, and decodes it. */
void network_take_document(struct network *network, cJSON *document);

int network_open_folder(struct error *error);

/* The name of the network that has such a file, to be freed, or NULL. */
char *network_name_in(const char *file);

/* After a failure it may have a document that is not sound. */
int network_read(struct network *network, struct error *error);
int network_write(const char *name, cJSON *document, struct error *error);
int network_erase(const char *name, struct error *error);

/* Returns the roster, which may have moved. */
struct roster *network_add_to_roster(const struct network *network, const struct member *own,
				     struct roster *roster);

#endif
