/* ES256 and RS256 tokens in the compact form of RFC 7515, and keys as RFC 7517 writes them. */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_JWT_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_JWT_H

#include <openssl/evp.h>

#include "base/json.h"

/* Returns the unpadded base64url of the bytes, to be freed. */
char *jwt_encode(const void *bytes, size_t length);

/* A key for tokens is one of P-256 or of RSA, and that decides their "alg". */
const char *jwt_algorithm(const EVP_PKEY *key);

/* The thumbprint of such a key (RFC 7638), to be freed. */
char *jwt_key_id(const EVP_PKEY *key);

/* Its JWK, with its ID. */
cJSON *jwt_describe_key(const EVP_PKEY *key, const char *use);

/* The "x509-svid" JWK of a root. Returns NULL if JWK has no form for its key. */
cJSON *jwt_describe_root(const X509 *root);

/* Returns the token, to be freed. */
char *jwt_sign(const cJSON *claims, EVP_PKEY *key, const char *key_id);

/*
 * Returns the claims if the key signed the token, and NULL otherwise. The token may come from a
 * zone: until its signature has held, nothing of it is decoded but that signature.
 */
cJSON *jwt_open(const char *token, EVP_PKEY *key);

#endif
