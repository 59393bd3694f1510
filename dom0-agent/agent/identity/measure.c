#include "agent/identity/measure.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "agent/egress.h"
#include "agent/store.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "base/units.h"

#define RECORD_NAME "measured.json"
#define RECORD_VERSION 1
#define POLICY_TEXT_VERSION 1
#define MAX_KERNEL_BYTES GIB

/* Guards the supplied kernel's digest, and the file that it is of. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct digest supplied_digest;
static struct stat supplied_file;

static int hash_file(int fd, struct digest *digest, struct error *error)
{
	scoped_hasher struct hasher hasher = {0};
	char chunk[64 * KIB];
	ssize_t got;

	hasher_start(&hasher);
	for (off_t done = 0; (got = pread(fd, chunk, sizeof(chunk), done)) > 0; done += got)
		hasher_add(&hasher, chunk, (size_t)got);
	*digest = hasher_finish(&hasher);
	return got < 0 ? error_from_errno(error, "cannot read the zone's kernel") : 0;
}

static bool is_unchanged(const struct stat *file, const struct stat *before)
{
	return file->st_dev == before->st_dev && file->st_ino == before->st_ino &&
	       !memcmp(&file->st_ctim, &before->st_ctim, sizeof(file->st_ctim));
}

static int measure_supplied(int *kernel_fd, struct digest *digest, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/zone-kernel", host.helpers);
	struct stat file;
	int result = 0;

	*kernel_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (*kernel_fd < 0 || fstat(*kernel_fd, &file))
		return error_from_errno(error, "cannot open %s", path);
	pthread_mutex_lock(&lock);
	if (!is_unchanged(&file, &supplied_file))
		result = hash_file(*kernel_fd, &supplied_digest, error);
	supplied_file = result ? (struct stat){0} : file;
	*digest = supplied_digest;
	pthread_mutex_unlock(&lock);
	return result;
}

int measure_kernel(int *kernel_fd, struct digest *digest, struct error *error)
{
	struct stat file;

	if (*kernel_fd < 0)
		return measure_supplied(kernel_fd, digest, error);

	scoped_fd int original = take_fd(kernel_fd);

	if (fstat(original, &file) || !S_ISREG(file.st_mode) ||
	    file.st_size > (off_t)MAX_KERNEL_BYTES)
		return error_set(error, EINVAL,
				 "the zone's kernel must be a regular file of at most %s",
				 units_format_size(MAX_KERNEL_BYTES).text);
	*kernel_fd = spawn_memory_file(NULL, 0, error);
	if (*kernel_fd < 0)
		return -1;
	if (sendfile(*kernel_fd, original, NULL, (size_t)file.st_size) != file.st_size ||
	    fcntl(*kernel_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))
		return error_from_errno(error, "cannot copy the zone's kernel");
	return hash_file(*kernel_fd, digest, error);
}

/* In place and unsynced: the zone does not run until this is whole, nor after a power cut. */
int measure_save_kernel(const struct zone *zone, const struct digest *digest, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" RECORD_NAME, zone->id);
	scoped_memory char *text = memory_printf("{\"version\":%d,\"kernel_digest\":\"%s\"}\n",
						 RECORD_VERSION, digest->text);
	scoped_fd int fd =
		openat(host.zones_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || file_write_fd(fd, text, strlen(text)))
		return error_from_errno(error, "cannot write the zone's " RECORD_NAME);
	return 0;
}

int measure_load_kernel(const struct zone *zone, struct digest *digest, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_json cJSON *record =
		folder < 0 ? NULL : json_read_file(folder, RECORD_NAME, KIB, error);

	if (!record)
		return -1;
	if (json_integer(record, "version", 0) != RECORD_VERSION)
		return error_set(error, EPROTONOSUPPORT, RECORD_NAME " needs a newer agent");
	return digest_parse(json_string(record, "kernel_digest", ""), digest, error);
}

static int compare_items(const void *left, const void *right)
{
	const cJSON *one = *(cJSON *const *)left, *other = *(cJSON *const *)right;

	if (one->string)
		return strcmp(one->string, other->string);

	scoped_memory char *one_text = cJSON_PrintUnformatted(one),
			   *other_text = cJSON_PrintUnformatted(other);

	return strcmp(one_text, other_text);
}

/* In a policy, the order of a list means nothing either. */
static void sort_deeply(cJSON *value)
{
	size_t count = (size_t)cJSON_GetArraySize(value);

	if (!count)
		return;

	scoped_memory cJSON **items = memory_zeroed(count * sizeof(void *));

	for (size_t i = 0; i < count; i++)
		sort_deeply(items[i] = cJSON_DetachItemViaPointer(value, value->child));
	qsort(items, count, sizeof(void *), compare_items);
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(value, items[i]);
}

static void add_each(cJSON *policy, const char *key, const cJSON *item)
{
	for (; item; item = item->next)
		cJSON_AddItemToArray(json_ensure_array(policy, key), cJSON_Duplicate(item, true));
}

char *measure_policy_text(const struct zone *zone, struct error *error)
{
	scoped_memory struct gateway_rules *rules = memory_resize(NULL, sizeof(*rules));
	scoped_json cJSON *policy =
		cJSON_Duplicate(json_get(zone->config, "policy"), true) ?: cJSON_CreateObject();

	if (egress_load(zone, rules, error))
		return NULL;
	json_set_integer(policy, "version", POLICY_TEXT_VERSION);
	json_set_string(policy, "network", json_string(zone->config, "network", "gateway"));
	json_set(policy, "allow", cJSON_CreateArray());
	for (uint32_t i = 0; i < rules->count; i++)
		json_append_string(json_get(policy, "allow"), rule_format(&rules->each[i]).text);
	add_each(policy, "publish", json_first(zone->config, "publish"));
	add_each(policy, "secrets", json_first(zone->config, "secrets"));
	sort_deeply(policy);

	scoped_memory char *text = cJSON_PrintUnformatted(policy);

	return memory_printf("%s\n", text);
}
