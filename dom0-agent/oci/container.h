/*
 * What is kept of a container between verbs: a folder under --root, with one file.
 *
 * Its members: "id", "bundle", "rootfs", "created", "annotations", "hooks", "settings" (the
 * bundle's process), "phase" (the status while the stand-in lives), "pid" and "start_time" (the
 * stand-in's), "cgroup", "unit" (systemd's, if any), "zone" and "process".
 */
#ifndef ALCOVE_OCI_CONTAINER_H
#define ALCOVE_OCI_CONTAINER_H

#include <sys/types.h>

#include "base/json.h"

#define OCI_VERSION "1.0.2"

#define scoped_container __attribute__((cleanup(container_close)))

struct container {
	int folder; /* locked, unless the container was only read */
	cJSON *json;
};

#define CONTAINER_NONE ((struct container){.folder = -1})

/* Comes first. The path must stay valid. */
void containers_use_root(const char *path);

/* Fails if the id is taken. */
int container_create(const char *id, struct container *container, struct error *error);

/* These fail with ESRCH if there is no such container. The first waits for any other verb. */
int container_lock(const char *id, struct container *container, struct error *error);
int container_read(const char *id, struct container *container, struct error *error);

int container_save(const struct container *container, struct error *error);
int container_remove(const struct container *container, struct error *error);
void container_close(struct container *container);

/* An array of the JSON of each, by id. */
cJSON *containers_list(void);

void container_set_stand_in(cJSON *json, pid_t pid);

/* A pidfd, or -1 if the stand-in has ended. */
int container_open_stand_in(const cJSON *json);

/* "creating", "created", "running", "paused" or "stopped". */
const char *container_status(const cJSON *json);
bool container_is(const cJSON *json, const char *status);

/* Whether its zone was made for it, and ends with it. */
bool container_is_first(const cJSON *json);

/* The state that the OCI specification defines, with runc's additions. */
cJSON *container_describe(const cJSON *json);

/* The "zone" and "process" of a call to the agent. */
cJSON *container_target(const cJSON *json);

#endif
