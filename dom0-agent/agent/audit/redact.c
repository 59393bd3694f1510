#include "agent/audit/redact.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "agent/audit/mask.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/config_keys.h"

#define DIGEST_NAME "hmac-sha256:"
#define KEY_PURPOSE "alcove audit digest v1"
#define SEED_BYTES 32
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

struct redaction {
	EVP_PKEY *key;
	cJSON *digests;
};

static bool authenticate(const unsigned char key[SEED_BYTES], const char *text,
			 unsigned char code[SHA256_DIGEST_LENGTH])
{
	return HMAC(EVP_sha256(), key, SEED_BYTES, (const unsigned char *)text, strlen(text), code,
		    NULL);
}

cJSON *redact_digest(const cJSON *words, EVP_PKEY *log_key)
{
	scoped_memory char *text = cJSON_PrintUnformatted(words);
	unsigned char seed[SEED_BYTES], key[SHA256_DIGEST_LENGTH], code[SHA256_DIGEST_LENGTH];
	char digest[sizeof(DIGEST_NAME) + 2 * sizeof(code)] = DIGEST_NAME;
	bool is_made = EVP_PKEY_get_raw_private_key(log_key, seed, &(size_t){sizeof(seed)}) &&
		       authenticate(seed, KEY_PURPOSE, key) && authenticate(key, text, code);

	explicit_bzero(seed, sizeof(seed));
	explicit_bzero(key, sizeof(key));
	if (!is_made)
		return cJSON_CreateNull();
	hex_encode(code, sizeof(code), digest + strlen(DIGEST_NAME));
	return cJSON_CreateString(digest);
}

static void replace_text(cJSON *item, const char *text)
{
	if (cJSON_IsString(item) && strcmp(item->valuestring, text) != 0)
		cJSON_SetValuestring(item, text);
}

static void mask_string(cJSON *item)
{
	scoped_memory char *masked = mask_text(cJSON_GetStringValue(item) ?: "");

	replace_text(item, masked);
}

static void mask_strings(cJSON *array)
{
	for (cJSON *item = array ? array->child : NULL; item; item = item->next)
		mask_string(item);
}

/* Images and rules are named by digests and paths that must stay, unless they hold a login. */
static void mask_address(cJSON *item)
{
	if (strpbrk(cJSON_GetStringValue(item) ?: "", "@?"))
		mask_string(item);
}

static void drop_values(cJSON *variables)
{
	for (cJSON *item = variables ? variables->child : NULL; item; item = item->next) {
		char *sign = cJSON_IsString(item) ? strchr(item->valuestring, '=') : NULL;

		if (sign)
			*sign = '\0';
		else
			mask_string(item);
	}
}

/* Of a commit's change only the instruction stays, since any may set a variable or a command. */
static void drop_operands(cJSON *changes)
{
	for (cJSON *item = changes ? changes->child : NULL; item; item = item->next) {
		char *name = cJSON_GetStringValue(item);

		if (!name)
			continue;
		name += strspn(name, " \t");
		name[strspn(name, LETTERS)] = '\0';
	}
}

/* As one command, since the program that says what an option means may be in another part. */
static void mask_command(cJSON *process, const struct redaction *redaction)
{
	cJSON *parts[] = {json_get(process, CONFIG_KEY(entrypoint)),
			  json_get(process, CONFIG_KEY(command)), json_get(process, "args")};
	scoped_json cJSON *words = cJSON_CreateArray();
	cJSON *item;

	for (size_t i = 0; i < 3; i++)
		cJSON_ArrayForEach(item, parts[i])
			json_append_string(words, cJSON_GetStringValue(item) ?: "");
	if (!words->child)
		return;

	scoped_json cJSON *masked = mask_words(words);
	const cJSON *shown = masked->child;

	if (cJSON_Compare(words, masked, true))
		return;
	json_set(redaction->digests, "command", redact_digest(words, redaction->key));
	for (size_t i = 0; i < 3; i++)
		for (item = parts[i] ? parts[i]->child : NULL; item && shown;
		     item = item->next, shown = shown->next)
			replace_text(item, shown->valuestring);
}

static void mask_pairs(cJSON *pairs, const struct redaction *redaction)
{
	for (cJSON *pair = cJSON_IsObject(pairs) ? pairs->child : NULL; pair; pair = pair->next) {
		const char *value = cJSON_GetStringValue(pair) ?: "";
		scoped_memory char *masked = mask_value(pair->string, value);
		scoped_memory char *name = mask_text(pair->string);

		if (strcmp(masked, value) != 0) {
			scoped_json cJSON *words = cJSON_CreateStringArray(&value, 1);

			cJSON_AddItemToObject(json_ensure_object(redaction->digests, pairs->string),
					      name, redact_digest(words, redaction->key));
			replace_text(pair, masked);
		}
		cJSON_free(pair->string);
		pair->string = memory_printf("%s", name);
	}
}

/* The first word says whether the rest is a command, or a line for a shell. */
static void mask_health_test(cJSON *test, const struct redaction *redaction)
{
	if (!test || !test->child)
		return;

	cJSON *first = test->child->next;
	scoped_json cJSON *words = cJSON_CreateArray(), *before = cJSON_Duplicate(test, true);

	for (const cJSON *item = first; item; item = item->next)
		json_append_string(words, cJSON_GetStringValue(item) ?: "");

	scoped_json cJSON *masked = mask_words(words);
	const cJSON *shown = masked->child;

	for (cJSON *item = first; item && shown; item = item->next, shown = shown->next)
		replace_text(item, shown->valuestring);
	/* A request is recorded even if it has no such first word, and is refused for it. */
	mask_string(test->child);
	if (first && !cJSON_Compare(before, test, true))
		json_set(redaction->digests, CONFIG_KEY(healthcheck),
			 redact_digest(words, redaction->key));
}

static void redact_process(cJSON *process, const struct redaction *redaction)
{
	drop_values(json_get(process, CONFIG_KEY(env)));
	mask_command(process, redaction);
}

static void redact_config(cJSON *config, const struct redaction *redaction)
{
	cJSON *rule;

	redact_process(config, redaction);
	mask_health_test(json_get(json_get(config, CONFIG_KEY(healthcheck)), "test"), redaction);
	mask_pairs(json_get(config, CONFIG_KEY(labels)), redaction);
	mask_address(json_get(config, CONFIG_KEY(image)));
	cJSON_ArrayForEach(rule, json_get(config, CONFIG_KEY(allow))) mask_address(rule);
}

static void redact_bundle(cJSON *bundle, const struct redaction *redaction)
{
	cJSON *mount;

	redact_process(json_get(bundle, "process"), redaction);
	mask_pairs(json_get(bundle, "annotations"), redaction);
	cJSON_ArrayForEach(mount, json_get(bundle, "mounts"))
	{
		mask_address(json_get(mount, "source"));
		mask_strings(json_get(mount, "options"));
	}
	/* Hooks have variables of their own, and a filter is long and says little. */
	cJSON_DeleteItemFromObjectCaseSensitive(bundle, "hooks");
	cJSON_DeleteItemFromObjectCaseSensitive(json_get(bundle, "linux"), "seccomp");
}

cJSON *redact_params(const cJSON *params, EVP_PKEY *log_key, cJSON *digests)
{
	struct redaction redaction = {log_key, digests};
	cJSON *copy = cJSON_Duplicate(params, true);

	cJSON_DeleteItemFromObjectCaseSensitive(copy, "value");
	mask_address(json_get(copy, "name"));
	mask_address(json_get(copy, "rule"));
	mask_address(json_get(copy, "source"));
	mask_string(json_get(copy, "message"));
	mask_string(json_get(copy, "author"));
	drop_operands(json_get(copy, "changes"));
	for (cJSON *name = (cJSON *)json_first(copy, "names"); name; name = name->next)
		mask_address(name);
	redact_config(copy, &redaction);
	redact_process(json_get(copy, "settings"), &redaction);
	redact_config(json_get(copy, "config"), &redaction);
	redact_bundle(json_get(copy, "bundle"), &redaction);
	return copy;
}
