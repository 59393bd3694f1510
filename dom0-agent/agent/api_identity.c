/* The methods that let others verify zones' identities, and the one that rotates the keys. */
#include <string.h>

#include "agent/identity.h"
#include "agent/identity/measure.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

/* As "OpenID Connect Discovery 1.0" has it, for an issuer that logs nobody in. */
static cJSON *describe_provider(const char *issuer)
{
	static const char *const claims[] = {
		"iss",	   "sub",	    "aud",	    "iat",	     "exp", "jti",
		"zone_id", "kernel_digest", "image_digest", "policy_digest", NULL};
	bool has_slash = issuer[strlen(issuer) - 1] == '/';
	scoped_memory char *keys = memory_printf("%s%sjwks.json", issuer, has_slash ? "" : "/");
	cJSON *provider = cJSON_CreateObject();

	json_set_string(provider, "issuer", issuer);
	json_set_string(provider, "jwks_uri", keys);
	json_append_string(json_ensure_array(provider, "response_types_supported"), "id_token");
	json_append_string(json_ensure_array(provider, "subject_types_supported"), "public");
	json_append_string(json_ensure_array(provider, "id_token_signing_alg_values_supported"),
			   "ES256");
	for (const char *const *claim = claims; *claim; claim++)
		json_append_string(json_ensure_array(provider, "claims_supported"), *claim);
	return provider;
}

static int describe_keys(struct request *request, struct error *error)
{
	scoped_keyring struct keyring *ring = identity_lock_keys(error);

	if (!ring)
		return -1;
	json_set(request->result, "jwks", keyring_describe_jwks(ring));
	json_set_string(request->result, "bundle", ring->published.bundle);
	json_set(request->result, "spiffe_bundle", keyring_describe_bundle(ring));
	json_set(request->result, "discovery", describe_provider(ring->settings.issuer));
	return 0;
}

static int replace_keys(struct request *request, struct error *error)
{
	scoped_keyring struct keyring *ring = identity_lock_keys(error);

	if (!ring || keyring_rotate(ring, json_is_true(request->params, "revoke"),
				    timestamp_now() / 1000, error))
		return -1;
	json_set_string(request->result, "key_id", keyring_signer(ring)->id);
	return 0;
}

static int rotate(struct request *request, struct error *error)
{
	if (replace_keys(request, error))
		return -1;

	scoped_zone_list struct zone_list list = registry_list();

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		pthread_mutex_lock(&zone->lock);
		identity_refresh(zone);
		pthread_mutex_unlock(&zone->lock);
	}
	return 0;
}

static int describe_policy(struct request *request, struct zone *zone, struct error *error)
{
	scoped_memory char *text = measure_policy_text(zone, error);

	if (!text)
		return -1;
	json_set_string(request->result, "policy", text);
	return 0;
}

static const struct field rotate_params[] = {{"revoke", .type = FIELD_BOOL}, {0}};

const struct method identity_methods[] = {
	{"identity.keys", no_params, .call = describe_keys},
	{"identity.policy", zone_params, .call_on = describe_policy},
	{"identity.rotate", rotate_params, .call = rotate},
	{0},
};
