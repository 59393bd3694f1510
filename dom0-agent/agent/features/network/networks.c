#include "agent/features/network/networks.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/random.h>

#include "agent/features/network/stored_network.h"
#include "agent/host/host.h"
#include "agent/model/membership.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"

/* From 10.201.0.0/24 on, clear of what Docker, Podman and Kubernetes take. */
#define FIRST_SUBNET 0x0ac90000U
#define SUBNET_LENGTH 24
/* The subnet's own address, and the one at which people expect a router. */
#define RESERVED_ADDRESSES 2
#define scoped_lock __attribute__((cleanup(unlock)))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* In the order of their names. */
static TAILQ_HEAD(, network) networks = TAILQ_HEAD_INITIALIZER(networks);

static pthread_mutex_t *lock(void)
{
	pthread_mutex_lock(&mutex);
	return &mutex;
}

static void unlock(pthread_mutex_t **held)
{
	pthread_mutex_unlock(*held);
}

static struct network *add_network(const char *name)
{
	struct network *network = memory_zeroed(sizeof(*network)), *next;

	network->name = memory_printf("%s", name);
	TAILQ_FOREACH(next, &networks, link)
		if (strcmp(next->name, name) > 0)
			break;
	if (next)
		TAILQ_INSERT_BEFORE(next, network, link);
	else
		TAILQ_INSERT_TAIL(&networks, network, link);
	return network;
}

static void drop_network(struct network *network)
{
	TAILQ_REMOVE(&networks, network, link);
	network_take_document(network, NULL);
	free(network->name);
	free(network->damage);
	free(network);
}

static struct network *find_network(const char *name, struct error *error)
{
	struct network *network;

	TAILQ_FOREACH(network, &networks, link)
		if (!strcmp(network->name, name))
			return network;
	error_set(error, ESRCH, "there is no network named %s; 'alcove network create %s' makes it",
		  name, name);
	return NULL;
}

static const struct member *find_member(const struct network *network, const char *zone_id)
{
	for_each(member, network->members)
		if (!strcmp(member->zone, zone_id))
			return member;
	return NULL;
}

static const struct network *find_overlap(const struct prefix *subnet, const struct network *except)
{
	const struct network *other;

	TAILQ_FOREACH(other, &networks, link)
		if (other != except && !other->damage &&
		    (prefix_contains(&other->subnet, &subnet->address) ||
		     prefix_contains(subnet, &other->subnet.address)))
			return other;
	return NULL;
}

static int check_overlap(const struct prefix *subnet, const struct network *except,
			 struct error *error)
{
	const struct network *other = find_overlap(subnet, except);

	return other ? error_set(error, EINVAL, "%s overlaps the network %s",
				 prefix_format(subnet).text, other->name)
		     : 0;
}

/* Takes over the document. A failure changes nothing. */
static int commit(struct network *network, cJSON *document, struct error *error)
{
	if (network_write(network->name, document, error)) {
		cJSON_Delete(document);
		return error_wrap(error, "the network %s", network->name);
	}
	network_take_document(network, document);
	return 0;
}

static void load_network(const char *file)
{
	scoped_memory char *name = network_name_in(file);
	struct network *network = name ? add_network(name) : NULL;
	struct error error;

	if (!network ||
	    (!network_read(network, &error) && !check_overlap(&network->subnet, network, &error)))
		return;
	network_take_document(network, NULL);
	network->damage = memory_printf("%s", error.message);
	warnx("the network %s is damaged: %s", name, error.message);
}

int networks_load(struct error *error)
{
	scoped_lock pthread_mutex_t *held = lock();
	scoped_fd int folder = network_open_folder(error);
	scoped_memory struct dirent **entries = NULL;
	int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, NULL, alphasort);

	if (count < 0)
		return folder < 0 ? -1 : error_from_errno(error, "cannot list the networks");
	while (!TAILQ_EMPTY(&networks))
		drop_network(TAILQ_FIRST(&networks));
	for (int i = 0; i < count; i++) {
		load_network(entries[i]->d_name);
		free(entries[i]);
	}
	return 0;
}

static void add_concerned(const struct network *network, cJSON *concerned)
{
	for_each(member, network->members)
		json_set_bool(concerned, member->zone, true);
}

static cJSON *copy_without(const struct network *network, const struct member *member)
{
	cJSON *document = cJSON_Duplicate(network->document, true);

	cJSON_DeleteItemFromArray(json_get(document, "members"),
				  (int)(member - network->members.each));
	return document;
}

/* If it stays in the file, the next agent sweeps it. */
static void forget_member(struct network *network, const struct member *member)
{
	struct error error;

	network_take_document(network, copy_without(network, member));
	if (network_write(network->name, network->document, &error))
		warnx("the network %s: %s", network->name, error.message);
}

void networks_sweep(void)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct network *network;

	TAILQ_FOREACH(network, &networks, link)
		for (size_t i = network->members.count; i--;)
			if (faccessat(host.zones_fd, network->members.each[i].zone, F_OK, 0) &&
			    errno == ENOENT)
				forget_member(network, &network->members.each[i]);
}

static int choose_subnet(const char *wanted, struct prefix *subnet, struct error *error)
{
	if (wanted)
		return prefix_parse(wanted, subnet, error) ?: check_overlap(subnet, NULL, error);
	for (uint32_t i = 0; i < NETWORKS_MAX; i++) {
		*subnet = (struct prefix){
			address_from_ipv4(FIRST_SUBNET + (i << (32 - SUBNET_LENGTH))),
			PREFIX_IPV4_OFFSET + SUBNET_LENGTH};
		if (!find_overlap(subnet, NULL))
			return 0;
	}
	return error_set(error, ENOSPC, "no subnet is left; remove a network, or give --subnet");
}

int networks_create(const char *name, const char *wanted_subnet, struct error *error)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct prefix subnet;

	if (find_network(name, error))
		return error_set(error, EEXIST, "there is a network named %s already", name);
	if (choose_subnet(wanted_subnet, &subnet, error))
		return -1;

	struct network *network = add_network(name);
	cJSON *document = cJSON_CreateObject();

	json_set_string(document, "subnet", prefix_format(&subnet).text);
	json_set_string(document, "created", timestamp_format(timestamp_now()).text);
	json_ensure_array(document, "members");
	if (!commit(network, document, error))
		return 0;
	drop_network(network);
	return -1;
}

int networks_remove(const char *name, struct error *error)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct network *network = find_network(name, error);

	if (!network)
		return error_set(error, ESRCH, "there is no network named %s", name);
	if (network->members.count)
		return error_set(
			error, EBUSY,
			"the network %s is in use by zone %s%s; remove or disconnect its members first",
			name, network->members.each->name,
			network->members.count > 1 ? " and others" : "");
	if (network_erase(name, error))
		return -1;
	drop_network(network);
	return 0;
}

static cJSON *describe_place(const struct member *member)
{
	cJSON *object = cJSON_CreateObject(), *aliases = cJSON_CreateArray();

	for_each(alias, member->aliases)
		json_append_string(aliases, *alias);
	json_set_string(object, "address", member->address);
	json_set(object, "aliases", aliases);
	return object;
}

cJSON *networks_list(void)
{
	scoped_lock pthread_mutex_t *held = lock();
	cJSON *list = cJSON_CreateArray();
	const struct network *network;

	TAILQ_FOREACH(network, &networks, link) {
		cJSON *object = cJSON_CreateObject(), *members = cJSON_CreateArray();

		for_each(member, network->members) {
			cJSON *place = describe_place(member);

			json_set_string(place, "zone", member->zone);
			json_set_string(place, "name", member->name);
			cJSON_AddItemToArray(members, place);
		}
		json_set_string(object, "name", network->name);
		json_set_string(object, "subnet", network->subnet_text);
		json_set_string(object, "created", network->created);
		json_set(object, "members", members);
		if (network->damage)
			json_set_string(object, "error", network->damage);
		cJSON_AddItemToArray(list, object);
	}
	return list;
}

static uint32_t hash_text(const char *text)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	uint32_t hash;

	SHA256((const unsigned char *)text, strlen(text), digest);
	memcpy(&hash, digest, sizeof(hash));
	return hash;
}

static bool is_address_taken(const struct network *network, uint32_t address)
{
	for_each(member, network->members)
		if (member_address(member) == address)
			return true;
	return false;
}

/*
 * By its name: a zone that is made anew is then where its peers remember it, and a stranger seldom
 * gets the address of one that has left. 0 if the network is full.
 */
static uint32_t choose_address(const struct network *network, const char *name)
{
	uint32_t first = address_to_ipv4(&network->subnet.address) + RESERVED_ADDRESSES;
	uint32_t count =
		(1U << (PREFIX_FULL_LENGTH - network->subnet.length)) - RESERVED_ADDRESSES - 1;
	uint32_t place = hash_text(name) % count;

	if (network->members.count >= MIN(count, ROSTER_MAX_MEMBERS))
		return 0;
	while (is_address_taken(network, first + place))
		place = (place + 1) % count;
	return first + place;
}

static uint32_t find_door(const char *zone_id)
{
	const struct network *network;
	const struct member *member;

	TAILQ_FOREACH(network, &networks, link)
		if ((member = find_member(network, zone_id)))
			return (uint32_t)member->door;
	return 0;
}

static bool is_door_taken(uint32_t door)
{
	const struct network *network;

	TAILQ_FOREACH(network, &networks, link)
		for_each(member, network->members)
			if (member->door == door)
				return true;
	return !door;
}

static uint32_t choose_door(const char *zone_id)
{
	uint32_t door = hash_text(zone_id) % ROSTER_DOORS;

	while (is_door_taken(door))
		door = (door + 1) % ROSTER_DOORS;
	return door;
}

static int check_room(const struct network *wanted, const struct subject *zone, struct error *error)
{
	const struct network *network;
	size_t count = 0;

	if (wanted->damage)
		return error_set(
			error, EBUSY,
			"the network %s is damaged (%s); mend that and restart the agent, or remove it",
			wanted->name, wanted->damage);
	if (find_member(wanted, zone->id))
		return error_set(error, EBUSY, "zone %s is in the network %s already", zone->name,
				 wanted->name);
	if (!choose_address(wanted, zone->name))
		return error_set(error, ENOSPC, "the network %s is full", wanted->name);
	TAILQ_FOREACH(network, &networks, link)
		count += find_member(network, zone->id) != NULL;
	if (count >= ROSTER_MAX_NETWORKS)
		return error_set(error, EINVAL, "a zone can be in %d networks at most",
				 ROSTER_MAX_NETWORKS);
	return 0;
}

int networks_join(const struct subject *zone, const struct joining *joining, cJSON *concerned,
		  struct error *error)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct network *network = find_network(joining->network, error);
	char key_text[HEX_TEXT_BYTES(MEMBER_KEY_BYTES)];
	uint8_t key[MEMBER_KEY_BYTES];

	if (!network || check_room(network, zone, error) ||
	    membership_check_alias_room(joining->aliases.each, joining->aliases.count, error))
		return -1;
	if (getrandom(key, sizeof(key), 0) != sizeof(key))
		return error_from_errno(error, "cannot make a key");
	hex_encode(key, sizeof(key), key_text);

	struct in6_addr address = address_from_ipv4(choose_address(network, zone->name));
	cJSON *document = cJSON_Duplicate(network->document, true), *member = cJSON_CreateObject();

	json_set_string(member, "zone", zone->id);
	json_set_string(member, "name", zone->name);
	json_set_string(member, "address", address_format(&address).text);
	json_set_string(member, "key", key_text);
	json_set_integer(member, "door", find_door(zone->id) ?: choose_door(zone->id));
	if (joining->hostname)
		json_set_string(member, "hostname", joining->hostname);
	for_each(alias, joining->aliases)
		json_append_string(json_ensure_array(member, "aliases"), *alias);
	cJSON_AddItemToArray(json_get(document, "members"), member);
	add_concerned(network, concerned);
	return commit(network, document, error);
}

int networks_leave(const struct subject *zone, const char *name, cJSON *concerned,
		   struct error *error)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct network *network = find_network(name, error);
	const struct member *member = network ? find_member(network, zone->id) : NULL;

	if (!member)
		return error_set(error, ESRCH, "zone %s is in no network named %s", zone->name,
				 name);
	add_concerned(network, concerned);
	return commit(network, copy_without(network, member), error);
}

void networks_leave_all(const char *zone_id, cJSON *concerned)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct network *network;
	const struct member *member;

	TAILQ_FOREACH(network, &networks, link) {
		if (!(member = find_member(network, zone_id)))
			continue;
		forget_member(network, member);
		add_concerned(network, concerned);
	}
}

cJSON *networks_describe(const char *zone_id)
{
	scoped_lock pthread_mutex_t *held = lock();
	cJSON *list = cJSON_CreateArray();
	const struct network *network;

	TAILQ_FOREACH(network, &networks, link) {
		const struct member *member = find_member(network, zone_id);
		cJSON *place = member ? describe_place(member) : NULL;

		if (!place)
			continue;
		json_set_string(place, "name", network->name);
		cJSON_AddItemToArray(list, place);
	}
	return list;
}

cJSON *networks_names_of(const char *zone_id)
{
	scoped_json cJSON *places = networks_describe(zone_id);
	cJSON *names = places->child ? cJSON_CreateArray() : NULL;

	for (const cJSON *place = places->child; place; place = place->next)
		json_append_string(names, json_string(place, "name", ""));
	return names;
}

uint32_t networks_door_of(const char *zone_id)
{
	scoped_lock pthread_mutex_t *held = lock();

	return find_door(zone_id);
}

struct roster *networks_make_roster(const char *zone_id)
{
	scoped_lock pthread_mutex_t *held = lock();
	struct roster *roster = memory_zeroed(sizeof(*roster));
	const struct network *network;

	roster->version = ROSTER_VERSION;
	TAILQ_FOREACH(network, &networks, link) {
		const struct member *own = find_member(network, zone_id);

		if (own && roster->network_count < ROSTER_MAX_NETWORKS)
			roster = network_add_to_roster(network, own, roster);
	}
	return roster;
}
