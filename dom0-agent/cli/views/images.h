/* Images under Docker's names, for --format and --filter. */
#ifndef ALCOVE_CLI_VIEWS_IMAGES_H
#define ALCOVE_CLI_VIEWS_IMAGES_H

#include "cli/format/filter.h"
#include "cli/format/layout.h"

extern const struct listing image_listing, history_listing;
extern const struct filter_key image_filter_keys[];

/* The agent's answer to image.inspect. */
cJSON *image_fetch(const char *name, struct error *error);

/* Narrows a filter to REPOSITORY[:TAG], which may have wildcards. */
int images_add_name(struct filter *filter, const char *name, struct error *error);

/* Its answer to image.list, with only those that match. */
cJSON *images_select(const struct filter *filter, struct error *error);

/* From what image_fetch() gave: what "docker image inspect" prints, and the items of its history.
 */
cJSON *image_document(const cJSON *image);
cJSON *image_history(const cJSON *image);

/* An image's "config", with every field that Docker has there. */
cJSON *image_settings(const cJSON *settings);

/* The digest's first digits, or all of it with its prefix. */
cJSON *image_id(const cJSON *image, bool is_whole);

#endif
