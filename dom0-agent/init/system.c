#include "init/system.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/timex.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/container/device_filter.h"
#include "init/network.h"
#include "init/storage/mounting.h"

#define OPEN_FILES 1048576

static const char *const default_sysctls[] = {
	/* Linux scales these to the zone's RAM, but programs expect a large host's. */
	"fs.inotify.max_user_watches=1048576",
	"vm.overcommit_memory=1",
	"fs.file-max=9223372036854775807",
	/* One for each watcher, where all of a zone's are one user's. */
	"fs.inotify.max_user_instances=8192",
	/* These would wake an idle zone twice a second, and once. */
	"vm.compaction_proactiveness=0",
	"vm.stat_interval=60",
	/* As under Docker. */
	"net.ipv4.ip_unprivileged_port_start=0",
	"net.ipv4.ping_group_range=0 2147483647",
};

int system_set_sysctl(const char *setting, struct error *error)
{
	int name_length = (int)strcspn(setting, "=");
	scoped_memory char *path = memory_printf("/proc/sys/%.*s", name_length, setting);

	if (!setting[name_length])
		return error_set(error, EINVAL, "the sysctl %s has no value", setting);
	for (char *dot = path; (dot = strchr(dot, '.'));)
		*dot = '/';
	if (file_write_text(AT_FDCWD, path, setting + name_length + 1, error) < 0)
		return error_wrap(error, "cannot set the sysctl %s", setting);
	return 0;
}

/* Workloads inherit these. */
static int raise_limits(struct error *error)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES}) < 0 ||
	    setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
		return error_from_errno(error, "cannot raise the resource limits");
	return 0;
}

/* A kernel of the user's own may lack it. */
void system_measure_pressure(bool is_wanted)
{
	struct error ignored;

	file_write_text(AT_FDCWD, SYSTEM_CGROUPS "/cgroup.pressure", is_wanted ? "1" : "0",
			&ignored);
}

int system_prepare(struct error *error)
{
	if (mounting_add("devtmpfs", "/dev", 0, NULL, error) < 0 ||
	    mounting_add("proc", "/proc", 0, NULL, error) < 0 ||
	    mounting_add("cgroup2", SYSTEM_CGROUPS, 0, "nsdelegate", error) < 0 ||
	    file_write_text(AT_FDCWD, SYSTEM_CGROUPS "/cgroup.subtree_control",
			    "+cpu +memory +pids", error) < 0)
		return -1;
	system_measure_pressure(false);
	for (size_t i = 0; i < ARRAY_LENGTH(default_sysctls); i++)
		if (system_set_sysctl(default_sysctls[i], error) < 0)
			return -1;
	if (network_prepare(error) < 0 || raise_limits(error) < 0)
		return -1;
	return device_filter_load(error);
}

/* An order's time is stale by its journey, so a clock that is running is only ever stepped. */
static int start_clock(uint64_t realtime_ns)
{
	static bool is_running;
	struct timespec time = {realtime_ns / NS_PER_SECOND, realtime_ns % NS_PER_SECOND};

	if (is_running)
		return 0;
	is_running = true;
	return clock_settime(CLOCK_REALTIME, &time);
}

void system_step_clock(int64_t step_ns)
{
	const int64_t second_ns = NS_PER_SECOND;
	/* The fraction may not be negative. */
	int64_t fraction_ns = (step_ns % second_ns + second_ns) % second_ns;

	adjtimex(&(struct timex){.modes = ADJ_SETOFFSET | ADJ_NANO,
				 .time = {(step_ns - fraction_ns) / second_ns, fraction_ns}});
}

void system_catch_up(uint64_t realtime_ns)
{
	int64_t lag_ns = (int64_t)(realtime_ns - clock_realtime_ns());

	if (lag_ns > 0)
		system_step_clock(lag_ns);
}

static void free_clean_cache(void)
{
	struct error ignored;

	/* 4 keeps it out of the kernel's log. */
	system_set_sysctl("vm.drop_caches=4", &ignored);
	system_set_sysctl("vm.drop_caches=3", &ignored);
	/* The balloon reports only whole blocks. */
	system_set_sysctl("vm.compact_memory=1", &ignored);
}

void system_trim(void)
{
	static pid_t worker;

	if (worker > 0 && kill(worker, 0) == 0)
		return;
	/* In a process, since writing the dirty cache out may take long. */
	worker = fork();
	if (worker)
		return;
	close_range(STDERR_FILENO + 1, ~0U, 0);
	/* Ahead of the workload, which would use up the few pages that the zone may still take. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
	free_clean_cache();
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
	sync();
	free_clean_cache();
	_exit(EXIT_SUCCESS);
}

int system_wake(const struct alcove_wake *wake, struct error *error)
{
	struct {
		int bits;
		int bytes;
		uint8_t seed[sizeof(wake->seed)];
	} entropy = {.bits = 8 * sizeof(wake->seed), .bytes = sizeof(wake->seed)};

	if (start_clock(wake->realtime_ns) < 0)
		return error_from_errno(error, "cannot set the clock");
	scoped_fd int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);

	memcpy(entropy.seed, wake->seed, sizeof(entropy.seed));
	if (fd < 0 || ioctl(fd, RNDADDENTROPY, &entropy) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
		return error_from_errno(error, "cannot reseed the random number generator");
	return 0;
}
