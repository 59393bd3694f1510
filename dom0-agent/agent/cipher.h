/* Authenticated encryption of short texts with AES-256-GCM, under a key that a file holds. */
#ifndef ALCOVE_AGENT_CIPHER_H
#define ALCOVE_AGENT_CIPHER_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define scoped_cipher_key __attribute__((cleanup(cipher_forget_key)))

struct cipher_key {
	unsigned char bytes[32];
};

/* The file has 64 hexadecimal digits. A missing one fails with ENOENT. */
int cipher_load_key(const char *path, struct cipher_key *key, struct error *error);

/* Makes a random key, and its file. */
int cipher_make_key(const char *path, struct cipher_key *key, struct error *error);

void cipher_forget_key(struct cipher_key *key);

/* Returns the nonce, the ciphertext and the tag in hexadecimal, to be freed, or NULL. */
char *cipher_encrypt(const struct cipher_key *key, const char *context, const char *text);

/* False unless the key and the context are those that it was encrypted with, and the text fits. */
bool cipher_decrypt(const struct cipher_key *key, const char *context, const char *encrypted,
		    char *text, size_t capacity);

#endif
