#include "gateway/interceptor/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "base/byte_queue.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define TERMINATOR "aws4_request"
#define DATE_HEADER "x-amz-date"
#define TOKEN_HEADER "x-amz-security-token"
#define DAY_LENGTH 8
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

#define scoped_queue __attribute__((cleanup(byte_queue_clear)))

/* A header or a parameter. */
struct item {
	char *name, *value;
	size_t place;
};

/* These two move the cursor on. */
static bool skip(const char **cursor, const char *text)
{
	bool is_there = !strncmp(*cursor, text, strlen(text));

	*cursor += is_there ? strlen(text) : 0;
	return is_there;
}

static bool take(const char **cursor, const char *alphabet, char *text, size_t capacity)
{
	size_t length = strspn(*cursor, alphabet);

	if (!length || length >= capacity)
		return false;
	*(char *)mempcpy(text, *cursor, length) = '\0';
	*cursor += length;
	return true;
}

static bool skip_gap(const char **cursor)
{
	size_t length = strspn(*cursor, ", ");

	*cursor += length;
	return length;
}

bool sigv4_read_claim(const char *authorization, struct sigv4_claim *claim)
{
	const char *at = authorization;
	struct sigv4_signature unused;

	return skip(&at, SIGV4_SCHEME) && skip_gap(&at) && skip(&at, "Credential=") &&
	       take(&at, WORD, claim->key_id, sizeof(claim->key_id)) && skip(&at, "/") &&
	       take(&at, "0123456789", unused.text, DAY_LENGTH + 1) && skip(&at, "/") &&
	       take(&at, WORD, claim->region, sizeof(claim->region)) && skip(&at, "/") &&
	       take(&at, WORD, claim->service, sizeof(claim->service)) &&
	       skip(&at, "/" TERMINATOR) && skip_gap(&at) && skip(&at, "SignedHeaders=") &&
	       take(&at, WORD ";!#$%&'*+^`|~", claim->names, sizeof(claim->names)) &&
	       skip_gap(&at) && skip(&at, "Signature=") &&
	       take(&at, HEX_DIGITS, unused.text, sizeof(unused.text)) && !*at;
}

static void put(struct byte_queue *out, const char *text)
{
	byte_queue_append(out, text, strlen(text));
}

/* Returns the end of what it wrote, which is 3 bytes at most. */
static char *encode_byte(char *out, unsigned char byte)
{
	return out + sprintf(out, isalnum(byte) || (byte && strchr("-._~", byte)) ? "%c" : "%%%02X",
			     byte);
}

/* S3 and its variants, such as s3express, but not s3tables. botocore gives them S3SigV4Auth. */
static bool is_s3(const char *service)
{
	return !strcmp(service, "s3") || !strncmp(service, "s3-", 3) ||
	       !strcmp(service, "s3express");
}

/* Other services drop empty and dotted segments, and encode the path a second time. */
static void put_path(struct byte_queue *out, const char *path, size_t length, const char *service)
{
	if (is_s3(service)) {
		byte_queue_append(out, path, length);
		return;
	}

	scoped_memory char *normal = memory_zeroed(3 * length + 2);
	scoped_memory char *copy = memory_printf("%.*s", (int)length, path);
	char *end = normal;

	for (char *rest = copy, *segment; (segment = strsep(&rest, "/"));) {
		if (!strcmp(segment, "..")) {
			end = memrchr(normal, '/', (size_t)(end - normal)) ?: normal;
		} else if (*segment && strcmp(segment, ".") != 0) {
			for (*end++ = '/'; *segment; segment++)
				end = encode_byte(end, (unsigned char)*segment);
		}
	}
	if (end == normal || path[length - 1] == '/')
		*end++ = '/';
	byte_queue_append(out, normal, (size_t)(end - normal));
}

/* The one spelling of a parameter's name or value; to be freed. */
static char *respell(const char *text)
{
	char *spelling = memory_zeroed(3 * strlen(text) + 1), *end = spelling;

	for (; *text; text++) {
		unsigned char byte = *text == '+' ? ' ' : (unsigned char)*text;

		if (*text == '%' && isxdigit((unsigned char)text[1]) &&
		    isxdigit((unsigned char)text[2])) {
			byte = (unsigned char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
			text += 2;
		}
		end = encode_byte(end, byte);
	}
	return spelling;
}

static int compare_parameters(const void *left, const void *right)
{
	const struct item *one = left, *other = right;

	return strcmp(one->name, other->name) ?: strcmp(one->value, other->value);
}

static void put_query(struct byte_queue *out, const char *query)
{
	scoped_memory char *copy = memory_printf("%s", query);
	scoped_memory struct item *items = memory_zeroed((strlen(query) / 2 + 1) * sizeof(*items));
	size_t count = 0;

	for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
		if (!*value)
			continue;
		items[count].name = respell(strsep(&value, "="));
		items[count++].value = respell(value ?: "");
	}
	qsort(items, count, sizeof(*items), compare_parameters);
	for (size_t i = 0; i < count; i++) {
		put(out, i ? "&" : "");
		put(out, items[i].name);
		put(out, "=");
		put(out, items[i].value);
		free(items[i].name);
		free(items[i].value);
	}
}

static int compare_headers(const void *left, const void *right)
{
	const struct item *one = left, *other = right;

	return strcmp(one->name, other->name)
		       ?: (one->place > other->place) - (one->place < other->place);
}

static void put_trimmed(struct byte_queue *out, const char *value)
{
	for (value += strspn(value, " \t"); *value;) {
		size_t length = strcspn(value, " \t");

		byte_queue_append(out, value, length);
		value += length + strspn(value + length, " \t");
		put(out, *value ? " " : "");
	}
}

/* Returns how many there are. Their names are to be freed. */
static size_t choose_headers(const struct fields *head, const char *claimed, struct item *items)
{
	scoped_memory char *wanted =
		memory_printf(";host;" DATE_HEADER ";" TOKEN_HEADER ";%s;", claimed);
	size_t count = 0;

	FIELDS_FOREACH(field, head) {
		bool is_host = !strcmp(field->name, ":authority") && !fields_get(head, "host");
		scoped_memory char *name = memory_printf(";%s;", is_host ? "host" : field->name);

		for (char *each = name; *each; each++)
			*each = (char)tolower((unsigned char)*each);
		if (!strstr(wanted, name))
			continue;
		items[count] = (struct item){memory_printf("%.*s", (int)strlen(name) - 2, name + 1),
					     field->value, count};
		count++;
	}
	qsort(items, count, sizeof(*items), compare_headers);
	return count;
}

/* Headers of one name make one line. names ends with a NUL. */
static void put_headers(struct byte_queue *out, const struct fields *head, const char *claimed,
			struct byte_queue *names)
{
	scoped_memory struct item *items = memory_zeroed(head->count * sizeof(*items));
	size_t count = choose_headers(head, claimed, items);

	for (size_t i = 0; i < count; i++) {
		if (i && !strcmp(items[i].name, items[i - 1].name)) {
			put(out, ",");
		} else {
			put(names, i ? ";" : "");
			put(names, items[i].name);
			put(out, "\n");
			put(out, items[i].name);
			put(out, ":");
		}
		put_trimmed(out, items[i].value);
	}
	for (size_t i = 0; i < count; i++)
		free(items[i].name);
	byte_queue_append(names, "", 1);
}

static struct digest hash_canonical_request(const struct fields *head,
					    const struct sigv4_claim *claim,
					    const char *payload_hash, struct byte_queue *names)
{
	const char *target = fields_get(head, ":path"), *mark = strchrnul(target, '?');
	scoped_queue struct byte_queue out = {0};

	put(&out, fields_get(head, ":method"));
	put(&out, "\n");
	put_path(&out, target, (size_t)(mark - target), claim->service);
	put(&out, "\n");
	put_query(&out, *mark ? mark + 1 : "");
	put_headers(&out, head, claim->names, names);
	put(&out, "\n\n");
	put(&out, byte_queue_front(names));
	put(&out, "\n");
	put(&out, payload_hash);
	return digest_of(byte_queue_front(&out), out.length);
}

/* Each part is authenticated with the code of the one before it. */
static struct sigv4_signature authenticate(const char *secret, const char *const *parts)
{
	scoped_memory char *first = memory_printf("AWS4%s", secret);
	unsigned char code[SHA256_DIGEST_LENGTH], key[SHA256_DIGEST_LENGTH];
	struct sigv4_signature signature;

	for (const char *const *part = parts; *part; part++) {
		if (!HMAC(EVP_sha256(), part == parts ? (void *)first : key,
			  (int)(part == parts ? strlen(first) : sizeof(key)),
			  (const unsigned char *)*part, strlen(*part), code, NULL))
			abort();
		memcpy(key, code, sizeof(key));
	}
	explicit_bzero(first, strlen(first));
	hex_encode(code, sizeof(code), signature.text);
	return signature;
}

/* As in 20150830T123600Z. */
static struct timestamp_text format_time(time_t now)
{
	struct timestamp_text long_form = timestamp_format(now * 1000), stamp = {0};
	char *end = stamp.text;

	for (const char *each = long_form.text; *each && *each != '.'; each++)
		if (isalnum((unsigned char)*each))
			*end++ = *each;
	*end = 'Z';
	return stamp;
}

struct sigv4_signature sigv4_sign(struct fields *head, const struct sigv4_claim *claim,
				  const struct aws_key *key, const char *payload_hash, time_t now)
{
	struct timestamp_text stamp = format_time(now);
	scoped_memory char *day = memory_printf("%.*s", DAY_LENGTH, stamp.text);
	scoped_memory char *scope =
		memory_printf("%s/%s/%s/" TERMINATOR, day, claim->region, claim->service);
	scoped_queue struct byte_queue names = {0};

	fields_remove(head, "authorization");
	fields_remove(head, TOKEN_HEADER);
	fields_set_only(head, DATE_HEADER, stamp.text);
	if (key->token)
		fields_set_secret(head, TOKEN_HEADER, key->token);

	struct digest request = hash_canonical_request(head, claim, payload_hash, &names);
	scoped_memory char *text =
		memory_printf(SIGV4_SCHEME "\n%s\n%s\n%s", stamp.text, scope, digest_hex(&request));
	struct sigv4_signature signature =
		authenticate(key->secret, (const char *const[]){day, claim->region, claim->service,
								TERMINATOR, text, NULL});
	scoped_memory char *authorization =
		memory_printf(SIGV4_SCHEME " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			      key->id, scope, byte_queue_front(&names), signature.text);

	fields_set_secret(head, "authorization", authorization);
	return signature;
}
