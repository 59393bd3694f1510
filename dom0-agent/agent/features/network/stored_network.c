#include "agent/features/network/stored_network.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <sys/param.h>

#include "agent/host/host.h"
#include "agent/model/membership.h"
#include "agent/model/words.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/schema.h"
#include "base/scope.h"

#define FOLDER "private-networks"
#define SUFFIX ".json"
#define FILE_VERSION 1

static int check_key(const char *text, struct error *error)
{
	return words_check_pattern(text, 2UL * MEMBER_KEY_BYTES, "^[0-9a-f]{32}$", "hexadecimal",
				   error);
}

static int check_id(const char *text, struct error *error)
{
	return words_check_pattern(text, ZONE_ID_LENGTH, "^[0-9a-f]{64}$", "a zone's id", error);
}

#define REQUIRED(key) #key, INTO(struct member, key), .is_required = true

static const struct field member_fields[] = {
	{REQUIRED(zone), .check = check_id},
	{REQUIRED(name), .check = words_check_name},
	{REQUIRED(address)},
	{REQUIRED(key), .check = check_key},
	{REQUIRED(door), .min = 1, .max = ROSTER_DOORS - 1},
	{"hostname", INTO(struct member, hostname), .check = words_check_hostname},
	{"aliases", INTO_LIST(struct member, aliases), .check = membership_check_alias},
	{0},
};

static const struct field network_fields[] = {
	{"version", FIELD_INTEGER, .max = FILE_VERSION},
	{"subnet", INTO(struct network, subnet_text), .is_required = true,
	 .check = membership_check_subnet},
	{"created", INTO(struct network, created), .is_required = true},
	{"members", INTO_LIST(struct network, members), .is_required = true,
	 .members = member_fields},
	{0},
};

uint32_t member_address(const struct member *member)
{
	struct in_addr address;

	return inet_pton(AF_INET, member->address, &address) == 1 ? ntohl(address.s_addr) : 0;
}

void network_take_document(struct network *network, cJSON *document)
{
	struct error ignored;

	schema_free_lists(&network->lists);
	cJSON_Delete(network->document);
	*network = (struct network){network->link, network->name, network->damage,
				    .document = document};
	schema_decode(document, network_fields, network, &network->lists);
	if (document)
		prefix_parse(network->subnet_text, &network->subnet, &ignored);
}

int network_open_folder(struct error *error)
{
	scoped_memory char *path = host_state_path(FOLDER);

	return file_open_folder(path, error);
}

int network_write(const char *name, cJSON *document, struct error *error)
{
	scoped_memory char *file = memory_printf("%s" SUFFIX, name);
	scoped_fd int folder = network_open_folder(error);

	return folder < 0 ? -1
			  : json_write_versioned(folder, file, document, FILE_VERSION, true, error);
}

int network_erase(const char *name, struct error *error)
{
	scoped_memory char *file = memory_printf("%s" SUFFIX, name);
	scoped_fd int folder = network_open_folder(error);

	if (folder < 0 || (unlinkat(folder, file, 0) && errno != ENOENT) || fsync(folder))
		return error_from_errno(error, "cannot remove the network %s", name);
	return 0;
}

char *network_name_in(const char *file)
{
	size_t length = strlen(file) - MIN(strlen(file), strlen(SUFFIX));
	scoped_memory char *name = memory_printf("%.*s", (int)length, file);
	struct error ignored;

	return strcmp(file + length, SUFFIX) != 0 || membership_check_network(name, &ignored)
		       ? NULL
		       : memory_printf("%s", name);
}

static int check_members(const struct network *network, struct error *error)
{
	if (network->members.count > ROSTER_MAX_MEMBERS)
		return error_set(error, EINVAL, "it has too many members");
	for_each(member, network->members) {
		struct in6_addr address = address_from_ipv4(member_address(member));

		if (!prefix_contains(&network->subnet, &address))
			return error_set(error, EINVAL, "the address of %s is not in its subnet",
					 member->name);
		if (membership_check_alias_room(member->aliases.each, member->aliases.count, error))
			return -1;
	}
	return 0;
}

int network_read(struct network *network, struct error *error)
{
	scoped_memory char *file = memory_printf("%s" SUFFIX, network->name);
	scoped_fd int folder = network_open_folder(error);
	scoped_json cJSON *document =
		folder < 0 ? NULL : json_read_versioned(folder, file, FILE_VERSION, error);

	if (!document || schema_check(document, network_fields, error))
		return -1;
	network_take_document(network, cJSON_Duplicate(document, true));
	return check_members(network, error);
}

/* The keys have one length, so no two pairs and purposes share a text. */
static void derive(const char *purpose, const struct member *from, const struct member *to,
		   void *bytes, size_t length)
{
	scoped_memory char *text = memory_printf("%s%s%s", from->key, to->key, purpose);
	unsigned char digest[SHA256_DIGEST_LENGTH];

	SHA256((const unsigned char *)text, strlen(text), digest);
	memcpy(bytes, digest, length);
}

static void add_name(struct roster_peer *peer, const char *name, int length)
{
	size_t used = strlen(peer->names);

	(void)snprintf(peer->names + used, sizeof(peer->names) - used, "%.*s ", length, name);
}

static void describe_peer(const struct member *own, const struct member *other,
			  struct roster_peer *peer)
{
	peer->address = member_address(other);
	peer->door = (uint32_t)other->door;
	derive("id", own, other, &peer->id, sizeof(peer->id));
	peer->id |= 1;
	derive("token", own, other, peer->token_to, sizeof(peer->token_to));
	derive("token", other, own, peer->token_from, sizeof(peer->token_from));
	add_name(peer, other->name, WORDS_MAX_NAME_LENGTH);
	add_name(peer, other->zone, ZONE_SHORT_ID_LENGTH);
	if (other->hostname)
		add_name(peer, other->hostname, HOST_NAME_BYTES);
	for_each(alias, other->aliases)
		add_name(peer, *alias, HOST_NAME_BYTES);
}

struct roster *network_add_to_roster(const struct network *network, const struct member *own,
				     struct roster *roster)
{
	roster = memory_resize(roster, roster_bytes(roster->peer_count + network->members.count));

	struct roster_network *place = &roster->networks[roster->network_count];

	(void)snprintf(place->name, sizeof(place->name), "%s", network->name);
	place->subnet = network->subnet;
	place->own_address = member_address(own);
	for_each(other, network->members) {
		struct roster_peer *peer = &roster->peers[roster->peer_count++];

		memset(peer, 0, sizeof(*peer));
		peer->network = roster->network_count;
		describe_peer(own, other, peer);
	}
	roster->network_count++;
	return roster;
}
