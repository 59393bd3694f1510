#include "agent/features/review.h"

#include <fcntl.h>

#include "agent/audit/audit.h"
#include "agent/features/holding.h"
#include "agent/zone/store.h"
#include "base/file.h"
#include "base/scope.h"

#define MARK_NAME "unreviewed"
#define SHOWN_NAME "shown"

static int open_file(const struct zone *zone, const char *name, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	int fd = folder < 0 ? -1 : file_create(folder, name, O_RDWR);

	return fd < 0 && folder >= 0 ? error_from_errno(error, "cannot make the zone's %s", name)
				     : fd;
}

/* It reaches the disk with the first sync that comes after it, and so before any change does. */
static int set_mark(struct launch *launch, struct error *error)
{
	if (!config_has_reviews(launch->zone->config) || launch->start->only_reads)
		return 0;

	launch->zone->run.began_unchanged = !review_is_pending(launch->zone);

	scoped_fd int fd = open_file(launch->zone, MARK_NAME, error);

	return fd < 0 ? -1 : 0;
}

static void release_mark(struct zone *zone)
{
	if (zone->run.began_unchanged && zone->run.pidfd < 0)
		review_note_none_left(zone);
}

const struct holding review_holding = {
	.serves_copies = true, .acquire = set_mark, .release = release_mark};

void review_note_exit(const struct zone *zone, const struct vmm_exit *exit)
{
	if ((exit->flags & VMM_EXIT_UNCHANGED) ||
	    ((exit->flags & VMM_EXIT_UNSTARTED) && zone->run.began_unchanged))
		review_note_none_left(zone);
}

void review_audit_exit(const struct zone *zone, const struct vmm_exit *exit)
{
	if (!(exit->flags & VMM_EXIT_UNCHANGED) || !config_has_reviews(zone->config))
		return;

	cJSON *details = cJSON_CreateObject();

	json_set_string(details, "action", "found");
	json_set_integer(details, "count", 0);
	json_set_integer(details, "remaining", 0);
	json_set_bool(details, "is_whole", true);
	audit_record(&zone->subject, "changes", details);
}

bool review_is_pending(const struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);

	return folder < 0 ? !zone->is_removed && config_has_reviews(zone->config)
			  : !faccessat(folder, MARK_NAME, F_OK, 0);
}

void review_note_none_left(const struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);

	unlinkat(folder, MARK_NAME, 0);
}

int review_open_shown(const struct zone *zone, struct error *error)
{
	return open_file(zone, SHOWN_NAME, error);
}
