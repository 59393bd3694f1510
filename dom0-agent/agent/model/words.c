#include "agent/model/words.h"

#include <alcove/network.h>
#include <ctype.h>
#include <limits.h>

#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "policy/names.h"
#include "protocol/gateway.h"

#define MAX_DNS_NAME_LENGTH 253
#define MAX_AUDIENCE_LENGTH 255

static int check_word(const char *word, size_t max_length, struct error *error)
{
	size_t length = 0;

	while (isalnum((unsigned char)word[length]) ||
	       (length && word[length] && strchr("_.-", word[length])))
		length++;
	if (!length || word[length] || length > max_length)
		return error_set(
			error, EINVAL,
			"'%.140s' must be a letter or digit, then letters, digits, '_', '.' or '-', at most %zu in all",
			word, max_length);
	return 0;
}

int words_check_name(const char *name, struct error *error)
{
	return check_word(name, WORDS_MAX_NAME_LENGTH, error);
}

int words_check_dns_name(const char *name, struct error *error)
{
	return check_word(name, MAX_DNS_NAME_LENGTH, error);
}

int words_check_hostname(const char *name, struct error *error)
{
	return check_word(name, HOST_NAME_MAX, error);
}

int words_check_secret_name(const char *name, struct error *error)
{
	if (strlen(name) >= GRANT_NAME_BYTES)
		return error_set(error, EINVAL, "a secret's name can have %d characters at most",
				 GRANT_NAME_BYTES - 1);
	return words_check_name(name, error);
}

/* It becomes an argument of alcove-image. */
int words_check_image(const char *name, struct error *error)
{
	if (!*name || *name == '-')
		return error_set(error, EINVAL, "'%.64s' is not an image's name", name);
	return 0;
}

int words_check_variable(const char *variable, struct error *error)
{
	if (*variable == '=' || !strchr(variable, '='))
		return error_set(error, EINVAL, "'%.64s' is not NAME=VALUE", variable);
	return 0;
}

int words_check_workdir(const char *path, struct error *error)
{
	if (*path && *path != '/')
		return error_set(error, EINVAL, "'%.200s' must be an absolute path", path);
	return 0;
}

int words_check_absolute(const char *path, struct error *error)
{
	if (*path != '/' || !path[1] || path[1] == ':')
		return error_set(error, EINVAL, "'%.200s' must be an absolute path below /", path);
	return 0;
}

int words_check_sysctl(const char *name, struct error *error)
{
	if (!isalpha((unsigned char)*name) || strchr(name, '=') || strstr(name, ".."))
		return error_set(error, EINVAL, "'%.64s' is not a name like net.core.somaxconn",
				 name);
	return 0;
}

int words_check_capability(const char *name, struct error *error)
{
	return names_capability(name, error) ? 0 : -1;
}

int words_check_rlimit(const char *name, struct error *error)
{
	return names_rlimit(name, error) < 0 ? -1 : 0;
}

int words_parse_signal(const char *name, uint64_t *signal, struct error *error)
{
	int number = names_signal(name, error);

	*signal = (uint64_t)number;
	return number < 0 ? -1 : 0;
}

char *words_hosts_line(const char *entry, struct error *error)
{
	size_t length = strcspn(entry, strchr(entry, '=') ? "=" : ":");
	const char *rest = entry + length + (entry[length] != '\0');
	bool has_brackets = *rest == '[' && rest[strlen(rest) - 1] == ']';
	scoped_memory char *name = memory_printf("%.*s", (int)length, entry);
	scoped_memory char *address =
		memory_printf("%.*s", (int)strlen(rest) - 2 * has_brackets, rest + has_brackets);
	struct in6_addr parsed;
	/* Docker's word for the host. */
	bool is_dom0 = !strcmp(rest, "host-gateway");

	if (!is_dom0 && inet_pton(AF_INET, address, &parsed) != 1 &&
	    inet_pton(AF_INET6, address, &parsed) != 1) {
		error_set(error, EINVAL,
			  "'%.300s' is not NAME:ADDRESS with an IP address or host-gateway", entry);
		return NULL;
	}
	if (words_check_dns_name(name, error))
		return NULL;
	return memory_printf("%s\t%s", is_dom0 ? ALCOVE_NET_GATEWAY_TEXT : address, name);
}

int words_check_hosts_entry(const char *entry, struct error *error)
{
	scoped_memory char *line = words_hosts_line(entry, error);

	return line ? 0 : -1;
}

int words_check_pattern(const char *text, size_t max_length, const char *pattern,
			const char *advice, struct error *error)
{
	if (strlen(text) > max_length || !pattern_matches(pattern, text))
		return error_set(error, EINVAL, "'%.64s' must be %s, of at most %zu characters",
				 text, advice, max_length);
	return 0;
}

int words_check_audience(const char *text, struct error *error)
{
	return words_check_pattern(text, MAX_AUDIENCE_LENGTH, "^[ -~]+$", "printable ASCII", error);
}

int words_check_audience_room(size_t count, size_t bytes, struct error *error)
{
	if (!count || count > WORDS_MAX_AUDIENCES || bytes > WORDS_MAX_AUDIENCE_BYTES)
		return error_set(error, EINVAL, "a token has 1 to %d audiences, of %d bytes in all",
				 WORDS_MAX_AUDIENCES, WORDS_MAX_AUDIENCE_BYTES);
	return 0;
}
