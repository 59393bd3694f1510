#include "policy/rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "policy/request_path.h"

#define MAX_LABEL_LENGTH 63

bool host_name_normalise(const char *text, size_t length, char name[HOST_NAME_BYTES])
{
	size_t label_start = 0;

	length -= length && text[length - 1] == '.';
	if (length >= HOST_NAME_BYTES)
		return false;
	for (size_t i = 0; i < length; i++) {
		unsigned char character = (unsigned char)text[i];

		if (character == '.' && i > label_start)
			label_start = i + 1;
		else if ((!isalnum(character) && character != '-' && character != '_') ||
			 i - label_start == MAX_LABEL_LENGTH)
			return false;
		name[i] = (char)tolower(character);
	}
	name[length] = '\0';

	/* Resolvers read "1.2.3", "2130706433" and "0x7f000001" as addresses. */
	const char *last = name + label_start;

	return last[strspn(last, "0123456789")] && strncmp(last, "0x", 2) != 0;
}

static int parse_target(const char *target, struct rule *rule, struct error *error)
{
	bool is_wildcard = !strncmp(target, "*.", 2);
	const char *name = target + (is_wildcard ? 2 : 0);

	if (!strcmp(target, "public")) {
		rule->kind = RULE_PUBLIC;
		return 0;
	}
	if (strchr(target, '/') || (*target && !target[strspn(target, "0123456789.")])) {
		rule->kind = RULE_RANGE;
		return prefix_parse(target, &rule->range, error);
	}
	rule->kind = is_wildcard ? RULE_SUBDOMAINS : RULE_NAME;
	if (host_name_normalise(name, strlen(name), rule->name) &&
	    strcmp(rule->name, "public") != 0)
		return 0;
	return error_set(error, EINVAL,
			 "expected HOST, *.DOMAIN, an IPv4 address or range, or 'public'");
}

static bool cut_suffix(char *text, const char *suffix)
{
	char *found = strstr(text, suffix);

	if (!found || strcmp(found, suffix) != 0)
		return false;
	*found = '\0';
	return true;
}

/* These leave *at on the part that is wrong. */
static int parse_host_rule(char *text, struct rule *rule, const char **at, struct error *error)
{
	rule->is_udp = cut_suffix(text, "/udp");
	if (!rule->is_udp)
		cut_suffix(text, "/tcp");

	char *colon = strchr(text, ':');

	if (colon && strchr(colon + 1, ':'))
		return error_set(error, EINVAL,
				 "zones have no IPv6 of their own; allow the host by its name");
	if (colon)
		*colon = '\0';
	if (parse_target(text, rule, error))
		return -1;
	*at = colon ? colon + 1 : text;
	return colon ? port_parse(colon + 1, &rule->port, error) : 0;
}

static int parse_path(const char *text, struct rule *rule, struct error *error)
{
	if (!*text)
		return error_set(error, EINVAL,
				 "expected a path after the host; '/*' is every path");
	if (strlen(text) >= sizeof(rule->path))
		return error_set(error, EINVAL, "a path can have %d characters at most",
				 RULE_PATH_BYTES - 1);
	if (strpbrk(text, "?#"))
		return error_set(error, EINVAL, "a rule cannot look at a query or a fragment");
	if (strstr(text, "**"))
		return error_set(error, EINVAL, "write one '*'; at the end it stands for anything");
	memcpy(rule->path, text, strlen(text) + 1);
	if (strstr(text, "/../") || !request_path_normalise(rule->path))
		return error_set(error, EINVAL,
				 "expected a path without '..', and with %%XX for odd characters");
	return 0;
}

static int parse_request_rule(char *text, struct rule *rule, const char **at, struct error *error)
{
	static const char scheme[] = "https://";
	size_t length = *text == '*' ? 1 : strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

	if (!length || length >= sizeof(rule->method) || text[length] != ' ')
		return error_set(error, EINVAL,
				 "expected HOST[:PORT], or a method in capitals and a URL, as in "
				 "'GET https://HOST/PATH/*'");
	memcpy(rule->method, text, length);
	*at = text += length + strspn(text + length, " ");
	if (strncasecmp(text, scheme, strlen(scheme)) != 0)
		return error_set(error, EINVAL, "a rule with a method is for %s only", scheme);
	text += strlen(scheme);

	char *path = strchrnul(text, '/');

	*at = path;
	if (parse_path(path, rule, error))
		return -1;
	*path = '\0';
	*at = text;
	if (parse_host_rule(text, rule, at, error))
		return -1;
	*at = text;
	rule->port = rule->port ?: HTTPS_PORT;
	return rule->name[0] ? 0 : error_set(error, EINVAL, "expected HOST or *.DOMAIN in the URL");
}

int rule_parse(const char *text, struct rule *rule, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *at = copy;

	memset(rule, 0, sizeof(*rule));
	if (!(strstr(copy, "://") ? parse_request_rule : parse_host_rule)(copy, rule, &at, error))
		return 0;
	memset(rule, 0, sizeof(*rule));
	return error_wrap(error, "rule '%.150s', column %td", text, at - copy + 1);
}

struct rule_text rule_format(const struct rule *rule)
{
	char target[HOST_NAME_BYTES + 2] = "public", port[8] = "";
	struct rule_text result;

	if (rule->kind == RULE_RANGE)
		(void)snprintf(target, sizeof(target), "%s", prefix_format(&rule->range).text);
	else if (rule->kind != RULE_PUBLIC)
		(void)snprintf(target, sizeof(target), "%s%s",
			       rule->kind == RULE_SUBDOMAINS ? "*." : "", rule->name);
	if (rule->port && !(rule->method[0] && rule->port == HTTPS_PORT))
		(void)snprintf(port, sizeof(port), ":%u", rule->port);
	(void)snprintf(result.text, sizeof(result.text), "%s%s%s%s%s", rule->method,
		       rule->method[0] ? " https://" : "", target, port,
		       rule->is_udp ? "/udp" : rule->path);
	return result;
}

bool rule_names(const struct rule *rule, const char *name)
{
	size_t length = strlen(name), suffix_length = strlen(rule->name);

	if (rule->kind == RULE_NAME)
		return !strcmp(name, rule->name);
	return rule->kind == RULE_SUBDOMAINS && length > suffix_length &&
	       name[length - suffix_length - 1] == '.' &&
	       !strcmp(name + length - suffix_length, rule->name);
}
