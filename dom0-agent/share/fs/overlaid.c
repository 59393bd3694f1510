#include "share/fs/overlaid.h"

#include "base/clock.h"
#include "share/fs/settings.h"

#define UNWATCHED_REFRESH_MS 1000

static struct overlaid {
	uint64_t moment_ns; /* the last that was sent */
	bool is_queued, has_shown_news;
	uint64_t refresh_ms;
} overlaid;

void overlaid_note_events(void)
{
	if (settings.is_overlaid && !overlaid.is_queued)
		overlaid.is_queued = backlog_add(&(struct change){.kind = ALCOVE_NOTICE_MOMENT});
}

void overlaid_note_file(const struct statx *status)
{
	uint64_t ctime_ns = nanoseconds(status->stx_ctime);

	overlaid.has_shown_news |= settings.is_overlaid && ctime_ns > overlaid.moment_ns &&
				   ctime_ns <= clock_realtime_ns();
}

/* An overlay caches absences whatever it is told, and no event would make it forget these. */
static void refresh_unwatched(const struct node *node)
{
	if (!node || !node->source || !S_ISDIR(node->type) || node->mark ||
	    node_id(node) == FUSE_ROOT_ID || clock_monotonic_ms() < overlaid.refresh_ms)
		return;
	if (overlaid.refresh_ms)
		backlog_add(&(struct change){.kind = ALCOVE_NOTICE_SHRINK});
	overlaid.refresh_ms = clock_monotonic_ms() + UNWATCHED_REFRESH_MS;
}

void overlaid_finish(struct request *request, bool is_calm)
{
	if (overlaid.has_shown_news) {
		overlaid_note_events();
		/* Init looks into the root before it has started the refresher. */
		request->needs_settling |= is_calm && node_id(request->node) != FUSE_ROOT_ID;
	} else if (settings.is_overlaid) {
		refresh_unwatched(request->node);
	}
	overlaid.has_shown_news = false;
}

uint64_t overlaid_take_moment(void)
{
	overlaid.is_queued = false;
	return overlaid.moment_ns = clock_realtime_ns();
}

void overlaid_stop(void)
{
	overlaid = (struct overlaid){0};
}
