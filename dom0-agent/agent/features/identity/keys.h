/*
 * The host's signing keys. One signs. The next is published all that while, so that verifiers have
 * it before it signs; and a retired one stays published until all that it signed has expired.
 *
 * A change of the tokens' algorithm is a rotation. RSA keys are too slow to make here, so one that
 * needs them waits until the caller has added spares, and the old key signs on.
 *
 * Times are seconds since 1970. Nothing here locks.
 */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_KEYS_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_KEYS_H

#include <errno.h>
#include <openssl/evp.h>

#include "agent/features/identity/upstream.h"
#include "base/digest.h"

#define KEYRING_FILE "identity-keys.json"
#define KEYRING_MAX_KEYS 8
#define KEYRING_SPARES 2 /* for the one that signs, and the next */
/* The code of an error that is the file's, and not the settings'. The file is left as it is. */
#define KEYRING_UNREADABLE EUCLEAN

struct signing_key {
	EVP_PKEY *token_key, *ca_key;
	X509 *certificate; /* ca_key's */
	char *id;	   /* token_key's */
};

/* What follows from the stored state. */
struct published_keys {
	struct signing_key keys[KEYRING_MAX_KEYS]; /* the retired, the one that signs, the next */
	int count;
	char *chain;	  /* PEM: what comes after a leaf */
	char *bundle;	  /* PEM */
	char *jwt_bundle; /* a JWK set, as SPIFFE has it */
	int64_t expiry;	  /* of that chain */
};

struct keyring {
	struct identity_settings settings;
	struct upstream upstream;
	struct digest certifier; /* of the trust domain and that CA */
	int folder;
	cJSON *state;
	struct published_keys published;
	int64_t review_time;
	EVP_PKEY *spares[KEYRING_SPARES];
	int spare_count;
	bool awaits_spares; /* for a rotation that is due */
};

/* Reads the keys in the folder, or makes the first. Close it whether or not this fails. */
int keyring_open(struct keyring *ring, const struct identity_settings *settings, int folder,
		 int64_t now, struct error *error);
void keyring_close(struct keyring *ring);

/* Rotates and prunes, if that is due. Like the next, it changes nothing if it fails. */
int keyring_review(struct keyring *ring, int64_t now, struct error *error);

/* The second takes over an RSA key, and needs the first to be true. */
bool keyring_lacks_spares(const struct keyring *ring);
void keyring_add_spare(struct keyring *ring, EVP_PKEY *key);

/*
 * Lets the next key sign. With is_revoking, it replaces every key instead, with no overlap. It
 * fails if spares are lacking.
 */
int keyring_rotate(struct keyring *ring, bool is_revoking, int64_t now, struct error *error);

const struct signing_key *keyring_signer(const struct keyring *ring);

/* The keys for tokens, as OpenID Connect has them; and all keys, as a SPIFFE bundle. */
cJSON *keyring_describe_jwks(const struct keyring *ring);
cJSON *keyring_describe_bundle(const struct keyring *ring);

/* Those of the keys for tokens, each once. */
cJSON *keyring_list_algorithms(const struct keyring *ring);

#endif
