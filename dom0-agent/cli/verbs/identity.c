/* The verbs for zones' identities. */
#include <stdio.h>

#include "cli/client.h"
#include "cli/verb.h"

static int print_member(const char *method, const cJSON *params, const char *key,
			struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, method, params, error))
		return -1;

	const cJSON *member = json_get(call.result, key);

	if (cJSON_IsString(member))
		(void)fputs(member->valuestring, stdout);
	else
		verb_print_json(member);
	return 0;
}

static int print_jwks(struct invocation *invocation, struct error *error)
{
	return print_member("identity.keys", invocation->params, "jwks", error);
}

static int print_bundle(struct invocation *invocation, struct error *error)
{
	const char *key = json_is_true(invocation->local, "json") ? "spiffe_bundle" : "bundle";

	return print_member("identity.keys", invocation->params, key, error);
}

static int print_discovery(struct invocation *invocation, struct error *error)
{
	return print_member("identity.keys", invocation->params, "discovery", error);
}

static int print_policy(struct invocation *invocation, struct error *error)
{
	json_set_string(invocation->params, "zone", invocation->operands[0]);
	return print_member("identity.policy", invocation->params, "policy", error);
}

static int rotate(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "identity.rotate", invocation->params, error))
		return -1;
	puts(json_string(call.result, "key_id", ""));
	return 0;
}

static const struct cli_option bundle_options[] = {
	{"json", 0, NULL, "json", NULL, "Print a SPIFFE bundle, with the keys for tokens too",
	 true},
	{0},
};

static const struct cli_option rotate_options[] = {
	{"revoke", 0, NULL, "revoke", NULL, "Withdraw every old key at once, with no overlap",
	 false},
	{0},
};

const struct verb identity_verbs[] = {
	{
		.name = "identity jwks",
		.summary = "Print the keys that verify zones' tokens",
		.examples = "alcove identity jwks >jwks.json\n",
		.run = print_jwks,
	},
	{
		.name = "identity bundle",
		.summary = "Print the roots that verify zones' certificates",
		.examples = "alcove identity bundle >zones.pem\n",
		.options = bundle_options,
		.run = print_bundle,
	},
	{
		.name = "identity discovery",
		.summary = "Print the OpenID Connect discovery document",
		.examples = "alcove identity discovery >.well-known/openid-configuration\n",
		.run = print_discovery,
	},
	{
		.name = "identity policy",
		.operands = "ZONE",
		.summary = "Print the policy whose digest is in a zone's tokens",
		.examples = "alcove identity policy web | sha256sum\n",
		.min_operands = 1,
		.max_operands = 1,
		.run = print_policy,
	},
	{
		.name = "identity rotate",
		.summary = "Sign with the next key from now on",
		.examples = "alcove identity rotate\n",
		.options = rotate_options,
		.run = rotate,
	},
	{0},
};
