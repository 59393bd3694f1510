#include "init/container/process_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/major.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/container/user.h"

#define TEXT_BYTES 4096
#define MS_PER_TICK 10 /* USER_HZ is 100 */

/* The numbers of the fields of /proc/PID/stat, as proc(5) counts them. */
enum {
	STAT_PARENT = 4,
	STAT_TERMINAL = 7,
	STAT_USER_TICKS = 14,
	STAT_SYSTEM_TICKS = 15,
	STAT_START_TICKS = 22,
	STAT_VIRTUAL_BYTES = 23,
	STAT_RESIDENT_PAGES = 24,
};

/* Its start, with a space for whatever would end a column. Empty if the process has gone. */
static void read_flat(const char *pid, const char *name, char text[TEXT_BYTES])
{
	scoped_memory char *path = memory_printf("/proc/%s/%s", pid, name);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = read(fd, text, TEXT_BYTES - 1);

	while (length > 0 && !text[length - 1])
		length--;
	text[length > 0 ? length : 0] = '\0';
	while (length-- > 0)
		if (!text[length] || text[length] == '\t' || text[length] == '\n')
			text[length] = ' ';
}

static void write_owner(FILE *output, const char *pid)
{
	char status[TEXT_BYTES];
	char *rest;

	read_flat(pid, "status", status);
	/* The real id, and then the effective one. The name, which could pose as them, comes first.
	 */
	rest = strstr(strstr(status, " TracerPid: ") ?: "", " Uid: ");
	if (rest)
		(void)strtoul(rest + strlen(" Uid: "), &rest, 10);

	uid_t uid = rest ? (uid_t)strtoul(rest, NULL, 10) : 0;
	scoped_memory char *name = user_name_of(uid);

	(void)fprintf(output, "%.*s\t%u\t", (int)strcspn(name, "\t"), name, uid);
}

static void write_process(FILE *output, const char *pid, uint64_t total_kib)
{
	char stat[TEXT_BYTES], arguments[TEXT_BYTES];
	uint64_t fields[STAT_RESIDENT_PAGES + 1];

	read_flat(pid, "stat", stat);
	read_flat(pid, "cmdline", arguments);

	char *name = strchr(stat, '('), *name_end = strrchr(stat, ')');

	if (!name || !name_end || strlen(name_end) < strlen(") S "))
		return;

	char *rest = name_end + strlen(") S");

	*name_end = '\0';
	for (size_t i = STAT_PARENT; i <= STAT_RESIDENT_PAGES; i++)
		fields[i] = strtoull(rest, &rest, 10);
	write_owner(output, pid);
	(void)fprintf(output, "%s\t%" PRIu64 "\t%c\t", pid, fields[STAT_PARENT], name_end[2]);
	if (major(fields[STAT_TERMINAL]) == UNIX98_PTY_SLAVE_MAJOR)
		(void)fprintf(output, "pts/%u\t", minor(fields[STAT_TERMINAL]));
	else
		(void)fputs("?\t", output);
	(void)fprintf(output,
		      "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%s\t%s\n",
		      (uint64_t)(clock_read_ns(CLOCK_BOOTTIME) / NS_PER_MS) -
			      fields[STAT_START_TICKS] * MS_PER_TICK,
		      (fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS]) * MS_PER_TICK,
		      fields[STAT_VIRTUAL_BYTES] >> 10,
		      fields[STAT_RESIDENT_PAGES] * (uint64_t)getpagesize() >> 10, total_kib,
		      name + 1, arguments);
}

int process_list_write(FILE *output, struct error *error)
{
	DIR *listing = opendir("/proc");
	struct sysinfo system = {0};

	if (!listing)
		return error_from_errno(error, "cannot read the container's /proc");
	sysinfo(&system);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		long pid = strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid())
			write_process(output, entry->d_name,
				      system.totalram * system.mem_unit >> 10);
	}
	closedir(listing);
	return fflush(output) ? error_from_errno(error, "cannot send the list") : 0;
}
