#include "fake_host.h"

#include <alcove/driver.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/audit/audit.h"
#include "agent/features/identity/identity.h"
#include "agent/features/secrets/secrets.h"
#include "agent/host/admission.h"
#include "agent/host/census.h"
#include "agent/host/host.h"
#include "agent/host/templates.h"
#include "agent/host/threads.h"
#include "agent/zone/events.h"
#include "base/spawn.h"

#define SETTINGS "{\"default_disk\":\"16m\"}"
#define MAX_LOOKS 15000
#define LOOK_MS 2

struct fake_host fake_host;

static char top[] = "/tmp/alcove-test-XXXXXX";
static int top_fd, idle_fd_count;
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;
static char events[4096];

/* NOLINTBEGIN(readability-redundant-declaration): the linker's names for each side of a seam. */
#define SEAM(name) typeof(name) __wrap_##name, __real_##name
SEAM(spawn_run);
SEAM(spawn_start);
SEAM(events_emit);
int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_cgroup_create(const char *name, struct zone_size size, struct error *error);
int __wrap_cgroup_open(const char *name, struct error *error);
int __wrap_cgroup_limit_cpus(const char *name, double cpus, struct error *error);
int __wrap_cgroup_remove(const char *name, struct error *error);
void __wrap_cgroup_kill(const char *name);
int __wrap_dedicated_grant(const char *id, uint32_t vcpus, struct error *error);
void __wrap_dedicated_withdraw(const char *id);
/* NOLINTEND(readability-redundant-declaration) */

char *fake_host_path(const char *name)
{
	return memory_printf("%s/%s", top, name);
}

static int fail_if_asked(const char *call, struct error *error)
{
	const char *failing = fake_host.failing;

	return failing && !strcmp(failing, call) ? error_set(error, EIO, "%s fails", call) : 0;
}

static int is_plain(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int count_entries(const char *folder)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(top_fd, folder, &entries, is_plain, NULL);

	for (int i = 0; i < count; i++)
		free(entries[i]);
	return count;
}

/* As in the driver, a zone lasts while any copy of its descriptor is open. Here that holds a lock.
 */
static int create_zone(const uint8_t *label)
{
	scoped_memory char *path = memory_printf("hypervisor/%s", (const char *)label);
	struct error ignored;

	if (fail_if_asked("create_zone", &ignored)) {
		errno = ENOMEM;
		return -1;
	}

	int fd = openat(top_fd, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0)
		flock(fd, LOCK_SH);
	return fd;
}

static int list_next_zone(struct alcove_zone_info *info)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(top_fd, "hypervisor", &entries, is_plain, alphasort), result = -1;

	for (int i = 0; i < count; free(entries[i++])) {
		scoped_memory char *path = memory_printf("hypervisor/%s", entries[i]->d_name);
		scoped_fd int fd = openat(top_fd, path, O_RDONLY | O_CLOEXEC);

		if (!result || i < (int)info->zone || !flock(fd, LOCK_EX | LOCK_NB))
			continue;
		*info = (struct alcove_zone_info){.zone = i + 1,
						  .memory_bytes = CONFIG_DEFAULT_BYTES};
		memcpy(info->label, entries[i]->d_name,
		       strnlen(entries[i]->d_name, sizeof(info->label)));
		result = 0;
	}
	return result;
}

int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	(void)fd;
	switch (request) {
	case ALCOVE_IOCTL_HOST_INFO:
		*(struct alcove_host_info *)argument = (struct alcove_host_info){
			.cpus = 4,
			.pool_bytes = 64 * GIB,
			.pool_free_bytes = fake_host.is_full ? 0 : 64 * GIB};
		return 0;
	case ALCOVE_IOCTL_ZONE_CREATE:
		return create_zone(((struct alcove_zone_create *)argument)->label);
	case ALCOVE_IOCTL_ZONE_COPY:
		return create_zone(((struct alcove_zone_copy *)argument)->label);
	case ALCOVE_IOCTL_ZONE_NEXT:
		return list_next_zone(argument);
	default:
		return request == ALCOVE_IOCTL_ZONE_FREEZE ? 0 : -1;
	}
}

int __wrap_cgroup_open(const char *name, struct error *error)
{
	scoped_memory char *path = memory_printf("cgroups/%s", name);
	int fd = openat(top_fd, path, O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open the cgroup") : fd;
}

/* Like the real one, it can fail with the folder made. */
int __wrap_cgroup_create(const char *name, struct zone_size size, struct error *error)
{
	scoped_memory char *path = memory_printf("cgroups/%s", name);

	fake_host.cpu_limit = size.vcpus;
	mkdirat(top_fd, path, 0700);
	return fail_if_asked("cgroup_create", error) ?: __wrap_cgroup_open(name, error);
}

int __wrap_cgroup_limit_cpus(const char *name, double cpus, struct error *error)
{
	(void)name;
	fake_host.cpu_limit = cpus;
	return fail_if_asked("cgroup_limit_cpus", error);
}

int __wrap_cgroup_remove(const char *name, struct error *error)
{
	scoped_memory char *path = memory_printf("cgroups/%s", name);

	(void)error;
	unlinkat(top_fd, path, AT_REMOVEDIR);
	return 0;
}

void __wrap_cgroup_kill(const char *name)
{
	(void)name;
}

int __wrap_dedicated_grant(const char *id, uint32_t vcpus, struct error *error)
{
	(void)id, (void)vcpus;
	fake_host.dedicated_zones++;
	return fail_if_asked("dedicated_grant", error);
}

void __wrap_dedicated_withdraw(const char *id)
{
	(void)id;
	fake_host.dedicated_zones -= fake_host.dedicated_zones > 0;
}

int __wrap_spawn_run(const struct spawn *spawn, int client_fd, int timeout_ms, struct error *error)
{
	struct spawn plain = *spawn;

	plain.cgroup_fd = 0;
	return __real_spawn_run(&plain, client_fd, timeout_ms, error);
}

pid_t __wrap_spawn_start(const struct spawn *spawn, int *pidfd, struct error *error)
{
	struct spawn plain = *spawn;

	plain.cgroup_fd = 0;
	if (fail_if_asked(basename(spawn->path), error))
		return -1;

	pid_t pid = __real_spawn_start(&plain, pidfd, error);

	if (strstr(spawn->path, "/alcove-gateway")) {
		fake_host.gateway_pid = pid;
		fake_host.gateways_started++;
	}
	return pid;
}

void __wrap_events_emit(const struct zone *zone, virDomainEventType type)
{
	static const char *const names[] = {[VIR_DOMAIN_EVENT_DEFINED] = "defined",
					    [VIR_DOMAIN_EVENT_UNDEFINED] = "undefined",
					    [VIR_DOMAIN_EVENT_STARTED] = "started",
					    [VIR_DOMAIN_EVENT_STOPPED] = "stopped",
					    [VIR_DOMAIN_EVENT_SUSPENDED] = "suspended",
					    [VIR_DOMAIN_EVENT_RESUMED] = "resumed",
					    [VIR_DOMAIN_EVENT_CRASHED] = "crashed"};

	pthread_mutex_lock(&events_lock);
	(void)snprintf(events + strlen(events), sizeof(events) - strlen(events), "%s ",
		       names[type]);
	pthread_mutex_unlock(&events_lock);
	__real_events_emit(zone, type);
}

void assert_events(const char *expected)
{
	pthread_mutex_lock(&events_lock);

	scoped_memory char *seen = memory_printf("%s", events);

	*events = '\0';
	pthread_mutex_unlock(&events_lock);
	if (expected)
		assert_string_equal(seen, expected);
}

int fake_host_listen(int *port)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	assert_false(bind(fd, &address, sizeof(address)) || listen(fd, 1) ||
		     getsockname(fd, &address, &(socklen_t){sizeof(address)}));
	*port = ntohs(address.sin_port);
	return fd;
}

void fake_host_pause(int looks, const char *condition)
{
	if (looks == MAX_LOOKS)
		fail_msg("it never held that %s", condition);
	poll(NULL, 0, LOOK_MS);
}

/* The audit log's thread has a file open now and then, so this is the least of a few counts. */
void fake_host_note_idle(void)
{
	templates_settle();
	idle_fd_count = count_entries("/proc/self/fd");
	for (int i = 0; i < 10; i++, poll(NULL, 0, LOOK_MS))
		idle_fd_count = MIN(idle_fd_count, count_entries("/proc/self/fd"));
}

static size_t count_runs(void)
{
	scoped_census struct census census = census_take();

	return census.count;
}

void assert_nothing_is_held(void)
{
	templates_settle();
	await(!admission_committed_bytes() && !count_runs());
	await(count_entries("/proc/self/fd") <= idle_fd_count);
	assert_int_equal(count_entries("cgroups"), 0);
	assert_int_equal(fake_host.dedicated_zones, 0);
}

static void furnish(void)
{
	static const char *const folders[] = {"helpers", "hypervisor", "cgroups"};
	static const char *const helpers[] = {"alcove-vmm", "alcove-image", "alcove-share",
					      "alcove-gateway", "alcove-gateway-tls"};
	static const char *const files[] = {"alcove-init", "zone-kernel", "template-lesson"};
	scoped_memory char *program = realpath("/proc/self/exe", NULL);
	struct error error;

	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
		assert_int_equal(mkdirat(top_fd, folders[i], 0700), 0);

	scoped_fd int folder = openat(top_fd, "helpers", O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; i < ARRAY_LENGTH(helpers); i++)
		assert_int_equal(symlinkat(program, folder, helpers[i]), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		assert_int_equal(file_replace(folder, files[i], "", false, &error), 0);
	assert_int_equal(file_replace(top_fd, "settings", SETTINGS, false, &error), 0);
}

void fake_host_open(const char *folder)
{
	static char *key_file;
	struct error error;

	/* A failed test may hold a zone's lock, and its tear-down would wait for that. */
	setenv("CMOCKA_TEST_ABORT", "1", true);
	if (folder)
		memcpy(top, folder, sizeof(top) - 1);
	top_fd = open(folder ?: mkdtemp(top), O_DIRECTORY | O_CLOEXEC);
	if (!folder)
		furnish();

	scoped_memory char *settings = fake_host_path("settings"),
			   *secrets = fake_host_path("secrets");

	key_file = fake_host_path("key");
	host.helpers = fake_host_path("helpers");
	memcpy(host.boot_id, "boot", sizeof("boot"));
	if (settings_load(settings, &host.settings, &error) ||
	    host_open_state(fake_host_path("state"), &error) || threads_prepare(&error) ||
	    secrets_start(secrets, key_file, &error) || audit_start(&error) ||
	    identity_start(&error))
		fail_msg("%s", error.message);
	templates_start();
	fake_host_note_idle();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

void fake_host_remove(void)
{
	nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
