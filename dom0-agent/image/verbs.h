/* Each verb returns the JSON value to print, or NULL. */
#ifndef ALCOVE_IMAGE_VERBS_H
#define ALCOVE_IMAGE_VERBS_H

#include "image/store.h"

struct arguments {
	struct store store;
	char *const *operands;	   /* ends with NULL */
	const char *name;	   /* -t */
	const char *settings_path; /* --settings, or NULL */
	int fd;			   /* --fd, or -1 */
	int details_fd;		   /* --details, or -1 */
	cJSON *kept;		   /* --keep, as keys */
	bool is_forced;		   /* --force */
};

cJSON *verb_load(const struct arguments *arguments, struct error *error);
cJSON *verb_pull(const struct arguments *arguments, struct error *error);
cJSON *verb_push(const struct arguments *arguments, struct error *error);
cJSON *verb_login(const struct arguments *arguments, struct error *error);
cJSON *verb_commit(const struct arguments *arguments, struct error *error);
cJSON *verb_save(const struct arguments *arguments, struct error *error);
cJSON *verb_tag(const struct arguments *arguments, struct error *error);
cJSON *verb_list(const struct arguments *arguments, struct error *error);
cJSON *verb_inspect(const struct arguments *arguments, struct error *error);
cJSON *verb_resolve(const struct arguments *arguments, struct error *error);
cJSON *verb_remove(const struct arguments *arguments, struct error *error);
cJSON *verb_prune(const struct arguments *arguments, struct error *error);

#endif
