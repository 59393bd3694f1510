#include "init/commit/commit.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/commit/changes.h"
#include "init/review/layers.h"
#include "init/review/settle.h"
#include "init/storage/run_folder.h"
#include "init/storage/storage.h"

/* In /etc. Each start writes them anew. */
static const char *const generated[] = {"hostname", "hosts", "resolv.conf", "mtab"};

bool commit_freezes(const struct spec *spec)
{
	return !strcmp(spec_find(spec, ALCOVE_SPEC_COMMIT) ?: "", "1");
}

/* Where the workload's path leads, from the top of its root; or NULL. To be freed. */
static char *resolve(const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
	scoped_fd int root = open(STORAGE_ROOT, O_PATH | O_CLOEXEC);
	scoped_fd int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	scoped_memory char *link = memory_printf("/proc/self/fd/%d", fd);
	char real[PATH_MAX] = "";

	if (readlink(link, real, sizeof(real) - 1) < (ssize_t)strlen(STORAGE_ROOT))
		return NULL;
	return memory_printf("%s", real[strlen(STORAGE_ROOT)] ? real + sizeof(STORAGE_ROOT) : ".");
}

static void leave_out(struct layer_plan *plan, char *path)
{
	if (!path)
		return;
	plan->left_out.each =
		memory_resize(plan->left_out.each, (plan->left_out.count + 1) * sizeof(path));
	plan->left_out.each[plan->left_out.count++] = path;
}

/* Such a path leads through another mount, and not through what the root has beneath that. */
static bool is_in_mount(const struct spec *spec, const char *path)
{
	size_t position = 0;

	for (const char *outer; (outer = spec_next_of(spec, &position, ALCOVE_SPEC_LEAVE_OUT));)
		if (!strncmp(path, outer, strlen(outer)) && path[strlen(outer)] == '/' &&
		    path[strlen(outer) + 1])
			return true;
	return false;
}

static void leave_out_mount(struct layer_plan *plan, const struct spec *spec, const char *path)
{
	if (!is_in_mount(spec, path))
		leave_out(plan, resolve(path));
}

static void choose_left_out(struct layer_plan *plan, const struct spec *spec)
{
	scoped_memory char *etc = resolve("/etc");
	size_t position = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(generated); i++)
		leave_out(plan, layers_join(etc ?: "etc", generated[i]));
	leave_out_mount(plan, spec, RUN_FOLDER_IN_CONTAINER);
	for (const char *path; (path = spec_next_of(spec, &position, ALCOVE_SPEC_LEAVE_OUT));)
		leave_out_mount(plan, spec, path);
}

int commit_run(const struct spec *spec, struct error *error)
{
	static struct layer_plan plan;
	static char buffer[2 * 65536];
	scoped_bytes struct byte_queue certificate = {0};
	const char *pem = spec_find(spec, ALCOVE_SPEC_TRUST);
	const char *survey = spec_find(spec, ALCOVE_SPEC_SURVEY) ?: "";

	plan.upper = open(STORAGE_UPPER, O_DIRECTORY | O_CLOEXEC);
	plan.image = open(STORAGE_IMAGE, O_DIRECTORY | O_CLOEXEC);
	if (plan.upper < 0 || plan.image < 0)
		return error_from_errno(error, "cannot open the zone's disk");
	if (pem && !der_from_pem(pem, &certificate))
		return error_set(error, EINVAL, "the zone's CA is damaged");
	if (commit_freezes(spec) && !settle_freeze())
		return error_set(error, EBUSY, "the workload does not pause; use --pause=false");
	if (pem)
		plan.certificate = span_of(&certificate);
	choose_left_out(&plan, spec);
	(void)setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	if (!strcmp(survey, "changes"))
		return changes_write(&plan, stdout, error);
	plan.is_whole = !strcmp(survey, "files");
	return layer_write(&plan, stdout, error);
}
