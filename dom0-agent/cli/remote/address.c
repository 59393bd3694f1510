#include "cli/remote/address.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "ssh://"
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-"

bool address_is_remote(void)
{
	const char *text = getenv(ADDRESS_VARIABLE);

	return text && *text;
}

static bool skip(const char **next, const char *word)
{
	bool is_there = !strncmp(*next, word, strlen(word));

	*next += is_there ? strlen(word) : 0;
	return is_there;
}

static bool take(const char **next, const char *allowed, char *part, size_t capacity)
{
	size_t length = strspn(*next, allowed);

	if (!length || length >= capacity || **next == '-')
		return false;
	memcpy(part, *next, length);
	*next += length;
	return true;
}

static bool take_host(const char **next, struct address *address)
{
	if (!skip(next, "["))
		return take(next, NAME_CHARACTERS, address->host, sizeof(address->host));
	return take(next, DIGITS "abcdefABCDEF:.", address->host, sizeof(address->host)) &&
	       skip(next, "]");
}

static bool take_port(const char **next, struct address *address)
{
	long number = strtol(*next, NULL, 10);

	return number > 0 && number <= UINT16_MAX &&
	       take(next, DIGITS, address->port, sizeof(address->port));
}

int address_parse(const char *text, struct address *address, struct error *error)
{
	const char *next = text;

	*address = (struct address){0};
	if (skip(&next, SCHEME) &&
	    (!strchr(next, '@') ||
	     (take(&next, NAME_CHARACTERS, address->user, sizeof(address->user)) &&
	      skip(&next, "@"))) &&
	    take_host(&next, address) && (!skip(&next, ":") || take_port(&next, address)) &&
	    (!*next || !strcmp(next, "/")))
		return 0;
	/* Without the text, which might hold a password. */
	return error_set(error, EINVAL,
			 ADDRESS_VARIABLE " is not " SCHEME "[USER@]HOST[:PORT]: see character %td",
			 next - text + 1);
}
