/*
 * What the agent holds of its host: the settings, the hypervisor's device and the state folder.
 * host_open() fills it in, and it never changes afterwards, so it needs no lock.
 */
#ifndef ALCOVE_AGENT_HOST_HOST_H
#define ALCOVE_AGENT_HOST_HOST_H

#include "agent/host/settings.h"
#include "agent/model/status.h"

#define HOST_STATE_FOLDER "/var/lib/alcove"

struct host {
	struct settings settings;
	char *helpers; /* the folder that the agent's own program is in */
	const char *state_folder;
	char boot_id[BOOT_ID_BYTES];
	int device_fd;
	int zones_fd;  /* holds one folder per zone */
	int blanks_fd; /* the cache of blank_disk_write() */
};

extern struct host host;

/* Each run has a slot, and with it a uid of each kind. */
enum host_uid {
	HOST_UID_VMM,
	HOST_UID_BROKER,
	HOST_UID_RESOLVER,
	HOST_UID_SHARE,
};

static inline uid_t host_uid(enum host_uid kind, int slot)
{
	return (uid_t)host.settings.first_uid + kind * ALCOVE_MAX_ZONES + (uid_t)slot;
}

/* Fails if another agent runs. */
int host_open(struct error *error);

/* The part of that which makes and opens the state folder. The path must stay valid. */
int host_open_state(const char *folder, struct error *error);

/* Of a name in the state folder; to be freed. */
char *host_state_path(const char *name);

int host_read_info(struct alcove_host_info *info, struct error *error);

#define HOST_ROOTS_FILE "/etc/ssl/certs/ca-certificates.crt"

/* A zone's CA would otherwise be all that an image with no bundle trusts. */
void host_add_roots(struct spec *spec);

/* Names each ALCOVE_DEFENCE_* in a set. */
cJSON *host_describe_defences(uint32_t defences);

/* Adds what the hypervisor has counted since it started. */
int host_add_counters(cJSON *object, struct error *error);

/* Steps through the hypervisor's zones, from a zeroed info. Returns false after the last. */
bool host_next_zone(struct alcove_zone_info *info);

/* Returns the hypervisor's log, to be freed, or NULL. */
char *host_read_log(struct error *error);

#endif
