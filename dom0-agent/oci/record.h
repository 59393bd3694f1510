/*
 * What is kept of a container between verbs: a folder under --root, with one file.
 *
 * Its members: "id", "bundle", "rootfs", "created", "annotations", "hooks", "settings" (the
 * bundle's process), "phase" (the status while the stand-in lives), "pid" and "start_time" (the
 * stand-in's), "cgroup", "unit" (systemd's, if any), "zone" and "process".
 */
#ifndef ALCOVE_OCI_RECORD_H
#define ALCOVE_OCI_RECORD_H

#include <sys/types.h>

#include "base/json.h"

#define OCI_VERSION "1.0.2"

#define scoped_record __attribute__((cleanup(record_close)))

struct record {
	int folder; /* locked, unless the record was only read */
	cJSON *json;
};

#define RECORD_NONE ((struct record){.folder = -1})

/* Comes first. The path must stay valid. */
void records_use_root(const char *path);

/* Fails if the id is taken. */
int record_create(const char *id, struct record *record, struct error *error);

/* These fail with ESRCH if there is no such container. The first waits for any other verb. */
int record_lock(const char *id, struct record *record, struct error *error);
int record_read(const char *id, struct record *record, struct error *error);

int record_save(const struct record *record, struct error *error);
int record_remove(const struct record *record, struct error *error);
void record_close(struct record *record);

/* An array of the JSON of each, by id. */
cJSON *records_list(void);

void record_set_stand_in(cJSON *json, pid_t pid);

/* A pidfd, or -1 if the stand-in has ended. */
int record_open_stand_in(const cJSON *json);

/* "creating", "created", "running", "paused" or "stopped". */
const char *record_status(const cJSON *json);
bool record_is(const cJSON *json, const char *status);

/* Whether its zone was made for it, and ends with it. */
bool record_is_first(const cJSON *json);

/* The state that the OCI specification defines, with runc's additions. */
cJSON *record_describe(const cJSON *json);

/* The "zone" and "process" of a call to the agent. */
cJSON *record_target(const cJSON *json);

#endif
