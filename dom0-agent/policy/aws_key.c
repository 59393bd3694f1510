#include "policy/aws_key.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define MIN_ID_LENGTH 16
#define MIN_PART_LENGTH 8 /* a shorter one would be found in answers by chance */

bool aws_key_parse(const char *text, struct aws_key *key)
{
	char *rest = memory_printf("%s", text);

	key->length = (unsigned int)strlen(text);
	key->id = strsep(&rest, ":");
	key->secret = strsep(&rest, ":");
	key->token = rest;
	return *key->id && !strpbrk(key->id, "/,") && !strchr(text, ' ') && key->secret &&
	       strlen(key->secret) >= MIN_PART_LENGTH &&
	       (!key->token || strlen(key->token) >= MIN_PART_LENGTH);
}

void aws_key_forget(struct aws_key *key)
{
	if (key->id)
		explicit_bzero(key->id, key->length);
	free(key->id);
}

bool aws_key_is_evident(const char *text)
{
	size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");

	return length >= MIN_ID_LENGTH && text[length] == ':' &&
	       (!strncmp(text, "AKIA", 4) || !strncmp(text, "ASIA", 4));
}
