/*
 * Usage: share-mount [-m MARKS] [-n NOTICES] [-c CACHE_BYTES] TREE PLACE COMMAND...
 *
 * Plays a zone on this machine's own kernel: serves the tree over /dev/fuse, with init's refresher,
 * and runs the command in the one mount namespace that has it. The command's input passes a barrier
 * like the VMM's.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "fake_kernel.h"
#include "init/storage/refresher.h"

#define MESSAGE_BYTES (REQUEST_MAX_DATA_BYTES + 4096)

struct job {
	struct request request;
	struct job *next_spare;
	struct iovec in, out;
	char in_bytes[MESSAGE_BYTES], out_bytes[MESSAGE_BYTES];
};

static int fuse = -1, command_input = -1;
static struct job *spare_jobs;
static char input[4096];
static ssize_t input_bytes = -1;

static void finish(struct request *request, uint32_t written)
{
	struct job *job = (struct job *)request;

	if (written && write(fuse, job->out_bytes, written) < 0 && errno != ENOENT)
		err(EXIT_FAILURE, "the kernel refuses the answer to %u", request->header.opcode);
	job->next_spare = spare_jobs;
	spare_jobs = job;
}

static void take_request(void *owner, uint32_t events)
{
	(void)owner, (void)events;
	spare_jobs = spare_jobs ?: memory_zeroed(sizeof(*spare_jobs));

	struct job *job = spare_jobs;
	ssize_t length = read(fuse, job->in_bytes, MESSAGE_BYTES);
	struct error error;

	if (length < 0)
		return;
	spare_jobs = job->next_spare;
	job->in = (struct iovec){job->in_bytes, (size_t)length};
	job->out = (struct iovec){job->out_bytes, MESSAGE_BYTES};
	job->request.data = (struct buffers){&job->in, 1, job->in.iov_len};
	job->request.room = (struct buffers){&job->out, 1, job->out.iov_len};
	job->request.finish = finish;
	if (server_take(&job->request, &error))
		errx(EXIT_FAILURE, "%s", error.message);
}

static void take_input(void *owner, uint32_t events);

static void pass_input_on(struct backlog_waiter *waiter)
{
	(void)waiter;
	if (file_write_fd(command_input, input, (size_t)input_bytes))
		err(EXIT_FAILURE, "the command has ended");
	watch_set(STDIN_FILENO, EPOLLIN, take_input, NULL);
}

static void take_input(void *owner, uint32_t events)
{
	static struct backlog_waiter barrier = {.wake = pass_input_on};

	(void)owner, (void)events;
	watch_clear(STDIN_FILENO);
	input_bytes = read(STDIN_FILENO, input, sizeof(input));
	if (input_bytes > 0)
		server_settle(&barrier);
}

static bool fork_child(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(EXIT_FAILURE, "cannot fork");
	if (!pid && (prctl(PR_SET_PDEATHSIG, SIGKILL) || close(fuse)))
		_exit(EXIT_FAILURE);
	return !pid;
}

static void start_zone(const char *place, char **command)
{
	int ends[2];
	struct error error;

	fuse = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);

	scoped_memory char *options = memory_printf(
		"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", fuse);

	if (fuse < 0 || pipe2(ends, O_CLOEXEC) || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("share", place, "fuse", MS_NODEV | MS_NOSUID, options))
		err(EXIT_FAILURE, "cannot mount %s", place);
	if (fork_child()) {
		close_range(STDIN_FILENO, STDOUT_FILENO, 0);
		refresher_run(place, NULL, &error);
		_exit(EXIT_FAILURE);
	}
	if (fork_child()) {
		dup2(ends[0], STDIN_FILENO);
		execvp(command[0], command);
		_exit(EXIT_FAILURE);
	}
	close(ends[0]);
	command_input = ends[1];
}

static void read_options(int argc, char **argv, struct settings *wanted)
{
	for (int option; (option = getopt(argc, argv, "+m:n:c:")) >= 0;) {
		size_t *limit = option == 'm'	? &wanted->max_marks
				: option == 'n' ? &wanted->max_notices
						: &wanted->cache_bytes;

		if (option == '?')
			exit(EXIT_FAILURE);
		*limit = strtoul(optarg, NULL, 10);
	}
	if (argc - optind < 3)
		errx(EXIT_FAILURE, "it needs a tree, a place and a command");
}

int main(int argc, char **argv)
{
	struct settings wanted = fake_settings("");
	struct error error;

	read_options(argc, argv, &wanted);
	start_zone(argv[optind + 1], argv + optind + 2);
	wanted.root_fd = open(argv[optind], O_PATH | O_CLOEXEC);
	if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP))
		err(EXIT_FAILURE, "cannot prepare to serve");
	if (server_start(&wanted, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	watch_set(fuse, EPOLLIN, take_request, NULL);
	watch_set(STDIN_FILENO, EPOLLIN, take_input, NULL);
	for (struct watch_batch batch; input_bytes; watch_dispatch(&batch))
		watch_wait(&batch, server_tick());
	_exit(EXIT_SUCCESS);
}
