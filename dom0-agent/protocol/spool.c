#include "protocol/spool.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

int spool_open(struct spool *spool, int fd, struct error *error)
{
	struct stat status;

	*spool = (struct spool){0};
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return 0;
	if (status.st_size < (off_t)sizeof(*spool->file))
		return error_set(error, EPROTO, "the audit spool is too short");

	struct spool_file *file =
		mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (file == MAP_FAILED)
		return error_from_errno(error, "cannot map the audit spool");
	if (file->version != SPOOL_VERSION) {
		munmap(file, sizeof(*file));
		return error_set(error, EPROTO, "the audit spool is of another release");
	}
	*spool = (struct spool){file, fd};
	return 0;
}

static uint64_t taken_count(const struct spool_file *file, unsigned int table, size_t index)
{
	return __atomic_load_n(&file->taken.of[table][index], __ATOMIC_SEQ_CST);
}

/* Places come into use from the front, so a quiet zone touches few pages. */
static size_t find_place(const struct spool_file *file, unsigned int table,
			 const struct spool_event *event)
{
	size_t vacant = SPOOL_PLACES;

	for (size_t i = 0; i < SPOOL_PLACES; i++) {
		uint64_t added = file->added.of[table][i];

		if (!added)
			return i;
		if (!memcmp(&file->places[table][i].event, event, sizeof(*event)))
			return i;
		if (added == taken_count(file, table, i) &&
		    (vacant == SPOOL_PLACES ||
		     file->places[table][i].last_ns < file->places[table][vacant].last_ns))
			vacant = i;
	}
	return vacant;
}

void spool_add(struct spool *spool, enum spool_kind kind, const struct spool_event *event)
{
	struct spool_file *file = spool->file;

	if (!file)
		return;

	unsigned int table = spool_table(kind);
	size_t index = find_place(file, table, event);
	uint64_t *added = &file->added.of[table][index];

	if (index < SPOOL_PLACES) {
		struct spool_place *place = &file->places[table][index];

		place->last_ns = (int64_t)clock_realtime_ns();
		if (*added == taken_count(file, table, index)) {
			place->first_ns = place->last_ns;
			place->event = *event;
		}
	}

	/* While the agent is behind on a place, it comes back without being called. */
	uint64_t before = __atomic_fetch_add(added, 1, __ATOMIC_SEQ_CST);

	if (before == taken_count(file, table, index))
		(void)!pwrite(spool->fd, "", 1, offsetof(struct spool_file, bell));
}
