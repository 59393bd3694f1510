#include "init/identity/token_file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"

#define USES (IN_ACCESS | IN_CLOSE_NOWRITE)

static char *path;
static void (*ask_for_renewal)(void);
static int readings = -1, openings = -1;
static int resting_file = -1; /* the very file that openers wait for, or -1 */
static bool was_read, is_awaited;

static void note_readings(uint32_t kinds)
{
	union {
		struct inotify_event first;
		char bytes[8 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
	} events;

	for (ssize_t got; (got = read(readings, &events, sizeof(events))) > 0;) {
		for (ssize_t at = 0; at < got;) {
			const struct inotify_event *event = (void *)&events.bytes[at];

			was_read |= (event->mask & IN_Q_OVERFLOW) ||
				    ((event->mask & kinds) && event->len &&
				     !strcmp(event->name, TOKEN_FILE_NAME));
			at += (ssize_t)(sizeof(*event) + event->len);
		}
	}
}

static void admit_openers(void)
{
	struct fanotify_event_metadata event;

	while (read(openings, &event, sizeof(event)) == sizeof(event)) {
		(void)!write(openings, &(struct fanotify_response){event.fd, FAN_ALLOW},
			     sizeof(struct fanotify_response));
		close(event.fd);
		was_read = true;
	}
}

static void hear_opener(void *owner, uint32_t events)
{
	(void)owner, (void)events;
	if (resting_file < 0) {
		admit_openers();
	} else if (!is_awaited) {
		is_awaited = true;
		ask_for_renewal();
	}
}

void token_file_prepare(const char *folder, void (*wanted)(void))
{
	path = memory_printf("%s/" TOKEN_FILE_NAME, folder);
	ask_for_renewal = wanted;
	readings = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify_add_watch(readings, folder, IN_OPEN | USES) >= 0)
		openings = fanotify_init(FAN_CLASS_CONTENT | FAN_UNLIMITED_QUEUE | FAN_NONBLOCK |
						 FAN_CLOEXEC,
					 O_RDONLY | O_CLOEXEC);
	if (openings >= 0)
		watch_set(openings, EPOLLIN | EPOLLET, hear_opener, NULL);
}

static void stop_resting(void)
{
	scoped_fd int file = take_fd(&resting_file);

	fanotify_mark(openings, FAN_MARK_REMOVE, FAN_OPEN_PERM, file, NULL);
	is_awaited = false;
	admit_openers();
}

bool token_file_rest(void)
{
	if (resting_file >= 0)
		return !is_awaited;
	note_readings(IN_OPEN | USES);
	if (was_read)
		return false;
	resting_file = open(path, O_WRONLY | O_CLOEXEC);
	note_readings(USES);

	/* Only a kernel of the user's own may lack this. The mark comes first, so none slips by. */
	bool is_marked = !fanotify_mark(openings, FAN_MARK_ADD, FAN_OPEN_PERM, resting_file, NULL);

	note_readings(IN_OPEN | USES);
	if (was_read || !is_marked)
		stop_resting();
	return resting_file >= 0;
}

void token_file_forget_readers(void)
{
	note_readings(0);
	was_read = false;
}

void token_file_release(const char *token)
{
	if (resting_file < 0)
		return;
	/* They have looked the name up already, and nobody else has this file open. */
	if (token && pwrite(resting_file, token, strlen(token), 0) > 0)
		(void)!ftruncate(resting_file, (off_t)strlen(token));
	stop_resting();
}
