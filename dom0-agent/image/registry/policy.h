/* What the operator's settings say about reaching each registry: their "registries" member. */
#ifndef ALCOVE_IMAGE_REGISTRY_POLICY_H
#define ALCOVE_IMAGE_REGISTRY_POLICY_H

#include "base/json.h"
#include "policy/registry_name.h"

struct policy {
	cJSON *settings;
	bool is_for_push;
	char name[REGISTRY_NAME_BYTES];	  /* of the registry to ask, which may be a mirror */
	const char *host;		  /* its HOST[:PORT] */
	char *root;			  /* the path of its API, such as /v2 */
	char origin[REGISTRY_NAME_BYTES]; /* the registry that a mirror stands in for, or empty */
	const char *ca_file;		  /* may be NULL, as may the proxy */
	const char *proxy;
};

/* A push passes any mirror by, since that only stands in for reading. */
enum registry_use {
	REGISTRY_PULL,
	REGISTRY_PUSH,
};

/* The path may be NULL or name no file. Needs releasing even if it fails. */
int policy_load(struct policy *policy, const char *path, const char *registry,
		enum registry_use use, struct error *error);
void policy_release(struct policy *policy);

/* Each takes a HOST[:PORT]: the registry's, or one that it sends the client on to. */
bool policy_is_loopback(const char *host);
bool policy_is_insecure(const struct policy *policy, const char *host);
bool policy_allows_plain_http(const struct policy *policy, const char *host);

#endif
