#include "agent/model/membership.h"

#include <errno.h>
#include <string.h>

#include "agent/model/words.h"
#include "protocol/roster.h"

#define MIN_SUBNET_LENGTH 16
#define MAX_SUBNET_LENGTH 29

int membership_check_network(const char *name, struct error *error)
{
	/* Docker's words among them. */
	static const char *const modes[] = {"gateway", "none",	 "engine",
					    "host",    "bridge", "default"};

	for (size_t i = 0; i < ARRAY_LENGTH(modes); i++)
		if (!strcmp(name, modes[i]))
			return error_set(
				error, EINVAL,
				"'%s' is a mode of --network, and cannot name a private network",
				name);
	if (strlen(name) >= ROSTER_NETWORK_NAME_BYTES)
		return error_set(error, EINVAL, "a network's name can have %d characters at most",
				 ROSTER_NETWORK_NAME_BYTES - 1);
	return words_check_name(name, error);
}

int membership_check_alias(const char *alias, struct error *error)
{
	char name[HOST_NAME_BYTES];

	if (!host_name_normalise(alias, strlen(alias), name) || strlen(name) != strlen(alias))
		return error_set(error, EINVAL, "'%.100s' is not a name that can be looked up",
				 alias);
	return 0;
}

int membership_check_subnet(const char *text, struct error *error)
{
	static const char *const private_ranges[] = {"10.0.0.0/8", "172.16.0.0/12",
						     "192.168.0.0/16"};
	struct prefix subnet, range;

	if (prefix_parse(text, &subnet, error))
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(private_ranges); i++)
		if (!prefix_parse(private_ranges[i], &range, error) &&
		    prefix_contains(&range, &subnet.address) &&
		    subnet.length >= PREFIX_IPV4_OFFSET + MIN_SUBNET_LENGTH &&
		    subnet.length <= PREFIX_IPV4_OFFSET + MAX_SUBNET_LENGTH)
			return 0;
	return error_set(
		error, EINVAL,
		"'%.64s' must be a /%d to a /%d within 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16",
		text, MIN_SUBNET_LENGTH, MAX_SUBNET_LENGTH);
}

int membership_check_alias_room(const char *const *aliases, size_t count, struct error *error)
{
	size_t bytes = 0;

	while (count--)
		bytes += strlen(aliases[count]) + 1;
	if (bytes > MEMBERSHIP_MAX_ALIAS_BYTES)
		return error_set(error, EINVAL, "a member's aliases can have %d characters in all",
				 MEMBERSHIP_MAX_ALIAS_BYTES - 1);
	return 0;
}

int membership_check_config(const struct zone_config *config, struct error *error)
{
	if (config->networks.count && !config_has_gateway(config))
		return error_set(
			error, EINVAL,
			"a zone with no network cannot be in a private one; drop --network none");
	if (config->network_aliases.count && !config->networks.count)
		return error_set(error, EINVAL,
				 "an alias is for a private network; add --network NAME");
	return membership_check_alias_room(config->network_aliases.each,
					   config->network_aliases.count, error);
}
