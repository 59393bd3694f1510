/* The verbs that make an image, name one, or hand one over. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"

static int commit(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (invocation->operand_count > 1)
		json_set_string(invocation->params, "name", invocation->operands[1]);
	if (client_call(&call, "commit", invocation->params, error))
		return -1;
	puts(json_string(json_first(call.result, "images"), "digest", ""));
	return 0;
}

static int tag(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "source", invocation->operands[0]);
	json_set_string(invocation->params, "name", invocation->operands[1]);
	return client_call(&call, "image.tag", invocation->params, error);
}

static int save_to(int fd, const cJSON *params, struct error *error)
{
	scoped_call struct call call = {0};

	if (isatty(fd))
		return error_set(error, EINVAL,
				 "an archive is not for a terminal; give -o FILE, or redirect it");
	return client_send(&call, "image.save", params, fd, error) ?: client_receive(&call, error);
}

/* A nameless file leaves nothing behind if the command is killed, but not every folder has them. */
static int replace_file(const char *path, const cJSON *params, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", path);
	const char *folder = dirname(copy);
	scoped_memory char *draft = memory_printf("%s/.alcove-save-%d", folder, getpid());
	int nameless = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	scoped_fd int fd = nameless >= 0
				   ? nameless
				   : open(draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(error, "cannot write %s", path);

	scoped_memory char *own = memory_printf("/proc/self/fd/%d", fd);
	int result = save_to(fd, params, error);

	if (!result &&
	    (fsync(fd) ||
	     (nameless >= 0 && linkat(AT_FDCWD, own, AT_FDCWD, draft, AT_SYMLINK_FOLLOW)) ||
	     rename(draft, path)))
		result = error_from_errno(error, "cannot write %s", path);
	if (result)
		unlink(draft);
	return result;
}

/* The CLI opens it, so that nobody can have the agent write where they themselves may not. */
static int save(struct invocation *invocation, struct error *error)
{
	const char *path = json_string(invocation->local, "output", "-");
	struct stat status;

	for (char **name = invocation->operands; *name; name++)
		json_append_string(json_ensure_array(invocation->params, "names"), *name);
	if (!strcmp(path, "-"))
		return save_to(STDOUT_FILENO, invocation->params, error);
	if (stat(path, &status) || S_ISREG(status.st_mode)) {
		scoped_memory char *real = realpath(path, NULL);

		return replace_file(real ?: path, invocation->params, error);
	}

	scoped_fd int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot write %s", path)
		      : save_to(fd, invocation->params, error);
}

static const struct cli_option commit_options[] = {
	{"author", 'a', "TEXT", "author", value_string, "Who made the image", false},
	{"change", 'c', "LINE", "changes", value_list,
	 "Apply a Dockerfile instruction, such as ENV or CMD", false},
	{"message", 'm', "TEXT", "message", value_string, "A comment for its history", false},
	{"pause", 'p', NULL, "pause", NULL,
	 "Freeze the workload while its files are read (default true)", false},
	{0},
};

static const struct cli_option save_options[] = {
	{"output", 'o', "FILE", "output", value_string, "Write this, and not standard output",
	 true},
	{0},
};

const struct verb export_verbs[] = {
	{
		.name = "image save",
		.operands = "NAME...",
		.summary = "Write images to an archive that Docker and Podman load",
		.examples = "alcove image save -o app.tar app:1.2\n"
			    "alcove save app | podman load\n",
		.options = save_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = save,
	},
	{
		.name = "image tag",
		.operands = "SOURCE TARGET",
		.summary = "Give an image another name",
		.examples = "alcove image tag app app:1.2\n",
		.min_operands = 2,
		.max_operands = 2,
		.run = tag,
	},
	{
		.name = "commit",
		.operands = "ZONE [IMAGE]",
		.summary = "Make an image of a zone's files and settings, running or not",
		.examples =
			"alcove commit job app:built\n"
			"alcove commit -c 'CMD [\"make\", \"test\"]' -m 'With a compiler' job app\n",
		.options = commit_options,
		.min_operands = 1,
		.max_operands = 2,
		.run = commit,
	},
	{0},
};
