#include "agent/host/templates.h"

#include <alcove/driver.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/host/admission.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/host/kernel.h"
#include "agent/host/threads.h"
#include "agent/model/workload.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/blank_disk.h"

/* Shaped like a zone's id, so that the next agent sweeps it up if this one is killed. */
#define CGROUP_NAME "0000000000000000000000000000000000000000000000000000000000000000"
#define TIMEOUT_MS 120000
#define BLANK_FIELD_BYTES 600
/* A template keeps about 40 MiB of the pool, which a nearly full host needs for zones. */
#define MIN_FREE_BYTES (256 * MIB)

static const char *const ingredients[] = {"zone-kernel", "alcove-init", "alcove-vmm"};

/* Changes when any of the ingredients is rewritten or replaced. */
struct stamp {
	struct {
		ino_t inode;
		struct timespec changed;
	} files[ARRAY_LENGTH(ingredients)];
};

struct entry {
	uint64_t last_use; /* 0: empty */
	struct zone_size size;
	struct vmm_template template;
};

/* Guards what follows. No other lock is taken under it, and it is not held while one is made. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t made = PTHREAD_COND_INITIALIZER;
static struct entry entries[TEMPLATES_MAX];
static struct stamp entries_stamp;
static uint64_t uses;
static bool is_making;
static struct zone_size size_in_making;
static unsigned int generation; /* counts changes of the stamp */

static void templates_close(struct vmm_template *template)
{
	scope_close(&template->zone_fd);
	scope_close(&template->state_fd);
	*template = VMM_NO_TEMPLATE;
}

static int run_to_end(const struct vmm_launch *launch, struct error *error)
{
	struct vmm_process process;
	struct vmm_reply reply;
	siginfo_t ending;

	if (vmm_launch(launch, &process, error) < 0)
		return -1;
	int result = vmm_receive(process.answer, -1, &reply, error);

	waitid(P_PIDFD, (id_t)process.pidfd, &ending, WEXITED);
	close(process.answer);
	close(process.pidfd);
	return result;
}

/* Blanks, which take the warm-up copy's init down the path that real fields would. */
static int open_blank_identity(struct error *error)
{
	scoped_spec struct spec fields = {0};
	int pair[2];

	if (vmm_identity_pair(pair, error) < 0)
		return -1;
	for (enum alcove_spec_tag tag = ALCOVE_SPEC_SPIFFE_ID; tag <= ALCOVE_SPEC_JWT_BUNDLE; tag++)
		spec_add_format(&fields, tag, "%*d", BLANK_FIELD_BYTES, TIMEOUT_MS);
	(void)send(pair[0], fields.bytes, fields.length, 0);
	close(pair[0]);
	return pair[1];
}

static int freeze_and_warm_up(struct vmm_launch launch, struct error *error)
{
	scoped_spec struct spec spec = {0};

	launch.spec = &spec;
	launch.origin = VMM_BOOT_TEMPLATE;
	if (run_to_end(&launch, error) < 0)
		return -1;
	if (ioctl(host.device_fd, ALCOVE_IOCTL_ZONE_FREEZE, launch.template->zone_fd) < 0)
		return error_from_errno(error, "cannot freeze the zone");
	/* Every copy's VMM gets this file, and none may change it for the next. */
	if (fcntl(launch.template->state_fd, F_ADD_SEALS,
		  F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
		return error_from_errno(error, "cannot seal the devices' state");
	workload_warm_up_spec(&spec);
	spec_add(&spec, ALCOVE_SPEC_DISPOSABLE, "");
	spec_add(&spec, ALCOVE_SPEC_REPORT_PROGRAMS, "");
	launch.origin = VMM_COPY_TO_WARM_UP;

	scoped_fd int link = host.settings.identity.is_enabled ? open_blank_identity(error) : -1;

	launch.identity_fd = link;
	return host.settings.identity.is_enabled && link < 0 ? -1 : run_to_end(&launch, error);
}

static int make_in_slot(struct zone_size size, int slot, struct vmm_template *template,
			struct error *error)
{
	scoped_memory char *path = memory_printf("%s/template-lesson", host.helpers);
	scoped_fd int image = open(path, O_RDONLY | O_CLOEXEC);

	if (image < 0)
		return error_from_errno(error, "cannot open %s", path);
	scoped_fd int kernel = -1;
	struct digest measured = {0};

	if (host.settings.identity.is_enabled && kernel_measure(&kernel, &measured, error) < 0)
		return -1;
	memcpy(template->kernel_digest, measured.text, sizeof(measured.text));

	scoped_fd int disk = memfd_create("warm-up-disk", MFD_CLOEXEC);

	if (blank_disk_write(host.blanks_fd, disk, host.settings.default_disk_bytes, error) < 0)
		return -1;
	scoped_fd int cgroup = cgroup_create(CGROUP_NAME, size, error);
	struct vmm_launch launch = {
		.helpers = host.helpers,
		.label = "template",
		.device_fd = host.device_fd,
		.folder_fd = -1,
		.cgroup_fd = cgroup,
		.kernel_fd = kernel,
		.image_fd = image,
		.disk_fd = disk,
		.stream_fd = -1,
		.identity_fd = -1,
		.spool_fd = -1,
		.uid = host_uid(HOST_UID_VMM, slot),
		.flags = VMM_UNRECORDED | VMM_DISPOSABLE,
		.vcpus = size.vcpus,
		.memory_bytes = size.memory_bytes,
		.timeout_ms = TIMEOUT_MS,
		.template = template,
	};

	return cgroup < 0 ? -1 : freeze_and_warm_up(launch, error);
}

static int boot_and_freeze(struct zone_size size, struct vmm_template *template,
			   struct error *error)
{
	struct alcove_host_info info;
	struct error ignored;

	*template = VMM_NO_TEMPLATE;
	if (host_read_info(&info, error) < 0)
		return -1;
	if (info.pool_free_bytes < MIN_FREE_BYTES)
		return error_set(error, ENOMEM, "the pool is nearly empty");
	/* Only for a uid: it is gone before any of the memory that it was promised could be used.
	 */
	int slot = admission_enter((struct zone_size){1, 1, ALCOVE_PAGE_BYTES}, &info,
				   &host.settings, error);

	if (slot < 0)
		return -1;
	int result = make_in_slot(size, slot, template, error);

	cgroup_remove(CGROUP_NAME, &ignored);
	admission_leave(slot);
	if (result < 0)
		templates_close(template);
	return result;
}

static struct stamp take_stamp(void)
{
	struct stamp stamp = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(ingredients); i++) {
		scoped_memory char *path = memory_printf("%s/%s", host.helpers, ingredients[i]);
		struct stat status = {0};

		stat(path, &status);
		stamp.files[i].inode = status.st_ino;
		stamp.files[i].changed = status.st_ctim;
	}
	return stamp;
}

static void empty(struct entry *entry)
{
	if (entry->last_use)
		templates_close(&entry->template);
	entry->last_use = 0;
}

static void drop_stale_entries(void)
{
	struct stamp stamp = take_stamp();

	if (!memcmp(&stamp, &entries_stamp, sizeof(stamp)))
		return;
	generation++;
	entries_stamp = stamp;
	for (int i = 0; i < TEMPLATES_MAX; i++)
		empty(&entries[i]);
}

static bool is_same_size(struct zone_size left, struct zone_size right)
{
	return left.vcpus == right.vcpus && left.memory_bytes == right.memory_bytes;
}

static struct entry *find(struct zone_size size)
{
	for (struct entry *entry = entries; entry < entries + TEMPLATES_MAX; entry++)
		if (entry->last_use && is_same_size(entry->size, size))
			return entry;
	return NULL;
}

/* A memory error in one of its pages ends that. */
static bool gives_copies(const struct entry *entry)
{
	struct alcove_zone_info info = {0};

	return !ioctl(entry->template.zone_fd, ALCOVE_IOCTL_ZONE_INFO, &info) &&
	       info.stop_reason == ALCOVE_STOP_FROZEN;
}

static struct entry *evict_oldest(void)
{
	struct entry *oldest = entries;

	for (struct entry *entry = entries; entry < entries + TEMPLATES_MAX; entry++)
		if (entry->last_use < oldest->last_use)
			oldest = entry;
	empty(oldest);
	return oldest;
}

static void *make(void *unused)
{
	struct vmm_template template;
	struct error error;

	pthread_mutex_lock(&lock);
	struct zone_size size = size_in_making;
	unsigned int own_generation = generation;

	pthread_mutex_unlock(&lock);
	int result = boot_and_freeze(size, &template, &error);

	if (result < 0)
		warnx("no template for %u CPUs and %s, so such zones boot: %s", size.vcpus,
		      units_format_size(size.memory_bytes).text, error.message);
	pthread_mutex_lock(&lock);
	if (result == 0 && own_generation == generation)
		*evict_oldest() = (struct entry){++uses, size, template};
	else
		templates_close(&template);
	is_making = false;
	pthread_cond_broadcast(&made);
	pthread_mutex_unlock(&lock);
	return unused;
}

/* If it cannot begin now, a later zone of that size asks again. */
static void begin_making(struct zone_size size)
{
	struct error error;

	if (is_making)
		return;
	size_in_making = size;
	is_making = thread_start(make, NULL, &error) == 0;
}

void templates_await(struct zone_size size)
{
	pthread_mutex_lock(&lock);
	while (is_making && is_same_size(size_in_making, size))
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}

bool templates_open(struct zone_size size, struct vmm_template *template)
{
	*template = VMM_NO_TEMPLATE;
	pthread_mutex_lock(&lock);
	drop_stale_entries();

	struct entry *entry = find(size);

	if (entry && !gives_copies(entry))
		empty(entry);
	if (entry && entry->last_use) {
		entry->last_use = ++uses;
		*template = entry->template;
		template->zone_fd = fcntl(entry->template.zone_fd, F_DUPFD_CLOEXEC, 0);
		template->state_fd = fcntl(entry->template.state_fd, F_DUPFD_CLOEXEC, 0);
	} else {
		begin_making(size);
	}
	pthread_mutex_unlock(&lock);
	return template->zone_fd >= 0 && template->state_fd >= 0;
}

void templates_start(void)
{
	struct vmm_template template;

	templates_open(ZONE_DEFAULT_SIZE, &template);
	templates_close(&template);
}

void templates_settle(void)
{
	pthread_mutex_lock(&lock);
	while (is_making)
		pthread_cond_wait(&made, &lock);
	pthread_mutex_unlock(&lock);
}
