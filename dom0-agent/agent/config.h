/* A zone's config: the JSON object that it was created with. It never changes. */
#ifndef ALCOVE_AGENT_CONFIG_H
#define ALCOVE_AGENT_CONFIG_H

#include "base/schema.h"

#define CONFIG_MAX_NAME_LENGTH 128
#define CONFIG_MAX_STOP_SECONDS 1000000

/* Refuses what no host could honour. */
int config_check(const cJSON *config, struct error *error);

/* These check one string, for the tables of other requests. */
int config_check_name(const char *name, struct error *error);
int config_check_dns_name(const char *name, struct error *error);
int config_check_image(const char *name, struct error *error);
int config_check_variable(const char *variable, struct error *error);
int config_check_workdir(const char *path, struct error *error);
int config_check_sysctl(const char *name, struct error *error);
int config_check_signal(const char *name, struct error *error);

/* What is kept of the container engine's wishes, or NULL if the zone is not an engine's. */
const cJSON *config_engine(const cJSON *config);

struct zone_size {
	double cpus;
	uint32_t vcpus;
	uint64_t memory_bytes;
};

struct zone_size config_size(const cJSON *config);

/* The bounding set of the workload. */
uint64_t config_capabilities(const cJSON *config);

/* Turns "NAME:ADDRESS" or "NAME=ADDRESS" into a line for /etc/hosts, to be freed, or NULL. */
char *config_hosts_line(const char *entry, struct error *error);

#endif
