#include "agent/features/secrets/secrets.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define SECRET_VERSION 1
#define SUFFIX ".json"
#define NONCE_BYTES 12
#define TAG_BYTES 16
#define BLANKS " \t\r\n"

#define scoped_cipher_key __attribute__((cleanup(cipher_forget_key)))

struct cipher_key {
	unsigned char bytes[32];
};

/* Held over a change, from its read to its write. No other lock is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int folder_fd = -1;
static const char *key_file;

/* A missing file fails with ENOENT. */
static int cipher_load_key(const char *path, struct cipher_key *key, struct error *error)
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

static int cipher_make_key(const char *path, struct cipher_key *key, struct error *error)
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

static void cipher_forget_key(struct cipher_key *key)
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

/* Returns the box in hexadecimal, to be freed, or NULL. */
static char *cipher_encrypt(const struct cipher_key *key, const char *context, const char *text)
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

/* False unless the key and the context are those that it was encrypted with, and the text fits. */
static bool cipher_decrypt(const struct cipher_key *key, const char *context, const char *encrypted,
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

int secrets_start(const char *folder, const char *key_path, struct error *error)
{
	key_file = key_path;
	folder_fd = file_open_folder(folder, error);
	return folder_fd < 0 ? -1 : 0;
}

static int refuse_missing(const char *name, struct error *error)
{
	return error_set(error, ESRCH, "no such secret: '%s'; 'alcove secret ls' lists them", name);
}

static int is_secret_file(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, SUFFIX);
}

static bool may_have_any(void)
{
	struct error ignored;
	scoped_json cJSON *list = secrets_list(&ignored);

	return !list || list->child;
}

/* A second key would hide that the first is lost, or only not mounted yet. */
static int load_or_make_key(struct cipher_key *key, struct error *error)
{
	if (!cipher_load_key(key_file, key, error))
		return 0;
	if (error->code != ENOENT)
		return -1;
	if (may_have_any())
		return error_set(
			error, EIO,
			"%s is gone; put it back, or remove every secret to begin with a new key",
			key_file);
	return cipher_make_key(key_file, key, error);
}

static int write_secret(const cJSON *about, const char *value, struct error *error)
{
	scoped_cipher_key struct cipher_key key = {0};

	if (load_or_make_key(&key, error))
		return error_wrap(error, "the key for secrets");

	scoped_memory char *name = memory_printf("%s" SUFFIX, json_string(about, "name", ""));
	scoped_memory char *context = cJSON_PrintUnformatted(about);
	scoped_memory char *encrypted = cipher_encrypt(&key, context, value);
	scoped_json cJSON *stored = cJSON_CreateObject();

	if (!encrypted)
		return error_set(error, EIO, "cannot encrypt the secret");
	json_set(stored, "about", cJSON_Duplicate(about, true));
	json_set_string(stored, "value", encrypted);
	return json_write_versioned(folder_fd, name, stored, SECRET_VERSION, true, error);
}

static cJSON *read_secret(const char *name, struct error *error)
{
	scoped_memory char *file = memory_printf("%s" SUFFIX, name);
	cJSON *stored = json_read_versioned(folder_fd, file, SECRET_VERSION, error);

	/* An empty file is damaged, and not missing. */
	if (!stored && error->code == ENOENT &&
	    !faccessat(folder_fd, file, F_OK, AT_SYMLINK_NOFOLLOW))
		error->code = EIO;
	if (!stored && error->code == ENOENT)
		refuse_missing(name, error);
	if (!stored || !strcmp(json_string(json_get(stored, "about"), "name", ""), name))
		return stored;
	cJSON_Delete(stored);
	error_set(error, EIO, "%s holds another secret; remove '%s' and set it again", file, name);
	return NULL;
}

cJSON *secrets_describe(const char *name, struct error *error)
{
	scoped_json cJSON *stored = read_secret(name, error);

	return cJSON_Duplicate(json_get(stored, "about"), true);
}

cJSON *secrets_decrypt(const char *name, char value[GRANT_VALUE_BYTES], struct error *error)
{
	scoped_json cJSON *stored = read_secret(name, error);
	scoped_cipher_key struct cipher_key key = {0};

	if (!stored)
		return NULL;
	if (cipher_load_key(key_file, &key, error)) {
		error_wrap(error, "the key for secrets");
		return NULL;
	}

	scoped_memory char *context = cJSON_PrintUnformatted(json_get(stored, "about"));

	if (cipher_decrypt(&key, context, json_string(stored, "value", ""), value,
			   GRANT_VALUE_BYTES))
		return cJSON_DetachItemFromObjectCaseSensitive(stored, "about");
	error_set(
		error, EIO,
		"cannot decrypt the secret %s: its file or %s was changed; remove it and set it again",
		name, key_file);
	return NULL;
}

/* Decrypting proves that nobody has edited the bindings which the new value is to get. */
static cJSON *recall(const char *name, struct error *error)
{
	char value[GRANT_VALUE_BYTES];
	cJSON *about = secrets_decrypt(name, value, error);

	explicit_bzero(value, sizeof(value));
	return about;
}

/* An AWS key goes into no header at all, which is stricter than one. */
static void keep_restrictions(cJSON *about, const cJSON *old)
{
	if (!json_string(about, "image_digest", NULL))
		json_set_string(about, "image_digest", json_string(old, "image_digest", NULL));
	if (!json_string(about, "header", NULL) && !json_is_true(about, "aws"))
		json_set_string(about, "header", json_string(old, "header", NULL));
}

static int replace_secret(const cJSON *wanted, const char *value, struct error *error)
{
	const char *name = json_string(wanted, "name", "");
	scoped_cipher_key struct cipher_key key = {0};

	/* First, so that a lost key is not taken for a damaged secret. */
	if (load_or_make_key(&key, error))
		return error_wrap(error, "the key for secrets");

	scoped_json cJSON *old = recall(name, error), *about = cJSON_Duplicate(wanted, true);

	if (!old && error->code != ESRCH)
		return error_wrap(error,
				  "cannot keep its restrictions; 'alcove secret rm %s' drops them",
				  name);
	keep_restrictions(about, old);
	return write_secret(about, value, error);
}

int secrets_store(const cJSON *about, const char *value, struct error *error)
{
	pthread_mutex_lock(&lock);

	int result = replace_secret(about, value, error);

	pthread_mutex_unlock(&lock);
	return result;
}

int secrets_amend(const cJSON *changes, const char *value, struct error *error)
{
	pthread_mutex_lock(&lock);

	scoped_json cJSON *about = recall(json_string(changes, "name", ""), error);

	for (const cJSON *each = changes->child; about && each; each = each->next)
		json_set(about, each->string, cJSON_Duplicate(each, true));

	int result = about ? write_secret(about, value, error) : -1;

	pthread_mutex_unlock(&lock);
	return result;
}

int secrets_remove(const char *name, struct error *error)
{
	scoped_memory char *file = memory_printf("%s" SUFFIX, name);
	int result = 0;

	pthread_mutex_lock(&lock);
	if (unlinkat(folder_fd, file, 0) || fsync(folder_fd))
		result = errno == ENOENT
				 ? refuse_missing(name, error)
				 : error_from_errno(error, "cannot remove the secret %s", name);
	pthread_mutex_unlock(&lock);
	return result;
}

static void add_to_list(cJSON *list, const char *name)
{
	struct error error, ignored;
	cJSON *about = recall(name, &error);

	if (!about && error.code != ESRCH) {
		about = secrets_describe(name, &ignored) ?: cJSON_CreateObject();
		json_set_string(about, "name", name);
		json_set_string(about, "error", error.message);
	}
	cJSON_AddItemToArray(list, about);
}

cJSON *secrets_list(struct error *error)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(folder_fd, ".", &entries, is_secret_file, alphasort);

	if (count < 0) {
		error_from_errno(error, "cannot list the secrets");
		return NULL;
	}

	cJSON *list = cJSON_CreateArray();

	for (int i = 0; i < count; i++) {
		*strrchr(entries[i]->d_name, '.') = '\0';
		add_to_list(list, entries[i]->d_name);
		free(entries[i]);
	}
	return list;
}
