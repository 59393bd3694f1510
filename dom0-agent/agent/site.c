#include "agent/site.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define SCHEME "http://"

static int read_ranges(const cJSON *range, struct gateway_site *site, struct error *error)
{
	for (; range; range = range->next) {
		if (site->internal_count == GATEWAY_MAX_INTERNAL_RANGES)
			return error_set(error, EINVAL, "there can be %d at most",
					 GATEWAY_MAX_INTERNAL_RANGES);
		if (prefix_parse(range->valuestring, &site->internal[site->internal_count++],
				 error))
			return -1;
	}
	return 0;
}

static bool copy_part(char *to, size_t capacity, const char *start, const char *end)
{
	return (size_t)snprintf(to, capacity, "%.*s", (int)(end - start), start) < capacity;
}

/* Its errors do not repeat the text, which may hold a password. */
static int read_proxy(const char *url, struct gateway_site *site, struct error *error)
{
	scoped_memory char *copy = memory_printf(
		"%s", strncmp(url, SCHEME, strlen(SCHEME)) ? "" : url + strlen(SCHEME));
	char *at = strrchr(copy, '@'), *host = at ? at + 1 : copy, *colon = strrchr(host, ':');
	bool has_brackets = *host == '[';

	if (colon && colon[strlen(colon) - 1] == '/')
		colon[strlen(colon) - 1] = '\0';
	if (!colon || colon - host <= 2 * has_brackets ||
	    port_parse(colon + 1, &site->proxy_port, error) ||
	    !copy_part(site->proxy_host, sizeof(site->proxy_host), host + has_brackets,
		       colon - has_brackets) ||
	    !copy_part(site->proxy_credentials, sizeof(site->proxy_credentials), copy, at ?: copy))
		return error_set(error, EINVAL, "write it as " SCHEME "[USER:PASSWORD@]HOST:PORT");
	return 0;
}

int site_read(const cJSON *file, struct gateway_site *site, struct error *error)
{
	const char *proxy = json_string(file, "proxy", NULL);

	if (read_ranges(json_first(file, "internal_ranges"), site, error))
		return error_wrap(error, "internal_ranges");
	return proxy && read_proxy(proxy, site, error) ? error_wrap(error, "proxy") : 0;
}
