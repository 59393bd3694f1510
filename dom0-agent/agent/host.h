/* What the agent holds of its host. host_open() fills it in, and it never changes afterwards. */
#ifndef ALCOVE_AGENT_HOST_H
#define ALCOVE_AGENT_HOST_H

#include <alcove/driver.h>

#include "agent/settings.h"

#define HOST_STATE_FOLDER "/var/lib/alcove"
#define HOST_IMAGE_STORE HOST_STATE_FOLDER "/images"
#define BOOT_ID_BYTES 37

struct host {
	struct settings settings;
	char *helpers; /* the folder that the agent's own program is in */
	char boot_id[BOOT_ID_BYTES];
	int device_fd;
	int zones_fd;  /* holds one folder per zone */
	int blanks_fd; /* the cache of blank_disk_write() */
};

extern struct host host;

/* Fails if another agent runs. */
int host_open(struct error *error);

int host_read_info(struct alcove_host_info *info, struct error *error);

/* Names each ALCOVE_DEFENCE_* in a set. */
cJSON *host_describe_defences(uint32_t defences);

/* Adds what the hypervisor has counted since it started. */
int host_add_counters(cJSON *object, struct error *error);

/* Steps through the hypervisor's zones, from a zeroed info. Returns false after the last. */
bool host_next_zone(struct alcove_zone_info *info);

/* Returns the hypervisor's log, to be freed, or NULL. */
char *host_read_log(struct error *error);

#endif
