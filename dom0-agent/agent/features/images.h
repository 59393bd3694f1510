/*
 * The image store, as the agent uses it. alcove-image owns it, and the libraries that reading
 * images takes. This runs that tool, remembers its answers so that it stays off the start path, and
 * keeps removals from taking an image that a zone uses.
 *
 * Each function returns what the tool printed, or NULL. The code is ESRCH if there is no such
 * image.
 */
#ifndef ALCOVE_AGENT_FEATURES_IMAGES_H
#define ALCOVE_AGENT_FEATURES_IMAGES_H

#include "agent/model/types.h"

/* Who an operation is for. The tool is killed if the socket, which may be -1, hangs up. */
struct caller {
	int socket;
	bool has_dialogue; /* it takes progress and questions over the socket */
};

/*
 * The answer of "resolve", after a pull if the policy says so. On success no image can be removed
 * until images_release(): add the zone to the list first.
 */
cJSON *images_acquire(const char *name, enum pull_policy policy, const struct caller *caller,
		      struct error *error);
/* The same for a zone whose image is known. */
void images_hold(void);
void images_release(void);

/* fd is an archive or a layout. name may be NULL. */
cJSON *images_load(int fd, const char *name, const struct caller *caller, struct error *error);
cJSON *images_list(const struct caller *caller, struct error *error);
cJSON *images_pull(const char *name, const struct caller *caller, struct error *error);
cJSON *images_push(const char *name, const struct caller *caller, struct error *error);
cJSON *images_inspect(const char *name, const struct caller *caller, struct error *error);
cJSON *images_log_in(const char *registry, const struct caller *caller, struct error *error);

/* The stream brings a layer for the image whose digest is base. name may be NULL. */
cJSON *images_commit(const char *base, const char *name, int stream_fd, const cJSON *details,
		     const struct caller *caller, struct error *error);
/* Writes an archive to fd. names is an array of strings. */
cJSON *images_save(int fd, const cJSON *names, const struct caller *caller, struct error *error);
cJSON *images_tag(const char *source, const char *name, struct error *error);

/* With no name, it prunes. Every image that a zone uses is kept; by force it loses the name. */
cJSON *images_remove(const char *name, bool is_forced, struct error *error);

#endif
