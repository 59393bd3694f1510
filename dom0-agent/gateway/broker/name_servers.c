#include "gateway/broker/name_servers.h"

#include <stdio.h>
#include <string.h>

#define KEYWORD "nameserver"
#define BLANKS " \t"

static bool read_line(const char *line, struct in6_addr *address)
{
	char word[INET6_ADDRSTRLEN + 1];
	struct prefix parsed;
	struct error ignored;

	line += strspn(line, BLANKS);
	if (strncmp(line, KEYWORD, strlen(KEYWORD)) != 0 || !strspn(line + strlen(KEYWORD), BLANKS))
		return false;
	line += strlen(KEYWORD);
	line += strspn(line, BLANKS);
	(void)snprintf(word, sizeof(word), "%.*s", (int)strcspn(line, BLANKS "\r\n#;"), line);
	if (strchr(word, '/') || prefix_parse(word, &parsed, &ignored))
		return false;
	*address = parsed.address;
	return true;
}

struct name_servers name_servers_parse(const char *text)
{
	struct name_servers servers = {0};

	for (const char *line = text; *line && servers.count < NAME_SERVERS_MAX;) {
		servers.count += read_line(line, &servers.each[servers.count]);
		line = strchrnul(line, '\n');
		line += *line != '\0';
	}
	if (!servers.count)
		servers.each[servers.count++] = address_from_ipv4(INADDR_LOOPBACK);
	return servers;
}
