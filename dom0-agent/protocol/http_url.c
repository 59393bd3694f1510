#include "protocol/http_url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define IN_NAME LETTERS DIGITS ".-_"
/* RFC 3986, "User Information". */
#define IN_USER IN_NAME "~%!$&'()*+,;=:"

static size_t measure_host(const char *host)
{
	if (*host != '[')
		return strspn(host, IN_NAME);

	size_t inside = strspn(host + 1, DIGITS "abcdefABCDEF:.");

	return inside && host[1 + inside] == ']' ? inside + 2 : 0;
}

bool http_url_split(const char *text, struct http_url *url)
{
	const char *at = text + strspn(text, LETTERS);

	if (at == text || strncmp(at, "://", strlen("://")) != 0)
		return false;
	at += strlen("://");

	const char *user_end = at + strspn(at, IN_USER);

	*url = (struct http_url){.has_user = *user_end == '@'};
	url->host = url->has_user ? user_end + 1 : at;
	url->host_length = measure_host(url->host);
	at = url->host + url->host_length;
	if (*at == ':' && isdigit((unsigned char)at[1])) {
		unsigned long port = strtoul(++at, NULL, 10);

		if (port > UINT16_MAX)
			return false;
		url->port = (uint16_t)port;
		at += strspn(at, DIGITS);
	}
	url->rest = at;
	while (*at && *at != ' ' && !iscntrl((unsigned char)*at))
		at++;
	return url->host_length && !*at && strchr("/?", *url->rest);
}
