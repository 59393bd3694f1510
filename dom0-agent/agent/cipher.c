#include "agent/cipher.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hex.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define NONCE_BYTES 12
#define TAG_BYTES 16
#define BLANKS " \t\r\n"

int cipher_load_key(const char *path, struct cipher_key *key, struct error *error)
{
	scoped_memory char *text = file_read_text(AT_FDCWD, path, KIB, error);

	if (!text)
		return -1;

	char *digits = text + strspn(text, BLANKS);
	size_t length = strcspn(digits, BLANKS);

	for (size_t i = 0; i < length; i++)
		digits[i] = (char)tolower((unsigned char)digits[i]);

	bool is_key = length == 2 * sizeof(key->bytes) &&
		      !digits[length + strspn(digits + length, BLANKS)] &&
		      hex_decode(digits, key->bytes, sizeof(key->bytes));

	explicit_bzero(digits, length);
	return is_key ? 0 : error_set(error, EINVAL, "%s must hold 64 hexadecimal digits", path);
}

int cipher_make_key(const char *path, struct cipher_key *key, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", path);
	const char *folder_path = dirname(copy);
	scoped_fd int folder = mkdir(folder_path, 0755) && errno != EEXIST
				       ? -1
				       : open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char text[HEX_TEXT_BYTES(sizeof(key->bytes))];

	if (folder < 0 || getrandom(key->bytes, sizeof(key->bytes), 0) != sizeof(key->bytes))
		return error_from_errno(error, "cannot make %s", path);
	hex_encode(key->bytes, sizeof(key->bytes), text);

	int result = file_replace(folder, strrchr(path, '/') + 1, text, true, error);

	explicit_bzero(text, sizeof(text));
	return result ? error_wrap(error, "%s", folder_path) : 0;
}

void cipher_forget_key(struct cipher_key *key)
{
	explicit_bzero(key, sizeof(*key));
}

/* box is the nonce, then length bytes of ciphertext, then the tag. */
static bool transform(const struct cipher_key *key, const char *context, unsigned char *box,
		      unsigned char *text, size_t length, bool is_encrypting)
{
	unsigned char *ciphertext = box + NONCE_BYTES, *tag = ciphertext + length;
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	int count;
	bool is_done = cipher &&
		       EVP_CipherInit(cipher, EVP_aes_256_gcm(), key->bytes, box, is_encrypting) &&
		       EVP_CipherUpdate(cipher, NULL, &count, (const unsigned char *)context,
					(int)strlen(context)) &&
		       EVP_CipherUpdate(cipher, is_encrypting ? ciphertext : text, &count,
					is_encrypting ? text : ciphertext, (int)length) &&
		       (is_encrypting ||
			EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) > 0) &&
		       EVP_CipherFinal(cipher, tag, &count) &&
		       (!is_encrypting ||
			EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) > 0);

	EVP_CIPHER_CTX_free(cipher);
	return is_done;
}

char *cipher_encrypt(const struct cipher_key *key, const char *context, const char *text)
{
	size_t length = strlen(text), box_bytes = NONCE_BYTES + length + TAG_BYTES;
	scoped_memory unsigned char *box = memory_zeroed(box_bytes);

	if (getrandom(box, NONCE_BYTES, 0) != NONCE_BYTES ||
	    !transform(key, context, box, (unsigned char *)text, length, true))
		return NULL;

	char *encrypted = memory_zeroed(HEX_TEXT_BYTES(box_bytes));

	hex_encode(box, box_bytes, encrypted);
	return encrypted;
}

bool cipher_decrypt(const struct cipher_key *key, const char *context, const char *encrypted,
		    char *text, size_t capacity)
{
	size_t box_bytes = strlen(encrypted) / 2, length = box_bytes - NONCE_BYTES - TAG_BYTES;
	scoped_memory unsigned char *box = memory_zeroed(box_bytes + 1);

	if (box_bytes >= NONCE_BYTES + TAG_BYTES && length < capacity &&
	    hex_decode(encrypted, box, box_bytes) &&
	    transform(key, context, box, (unsigned char *)text, length, false)) {
		text[length] = '\0';
		return true;
	}
	explicit_bzero(text, capacity);
	return false;
}
