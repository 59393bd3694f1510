#include "init/container/child.h"

#include <alcove/review.h>
#include <fcntl.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "base/array.h"
#include "base/fd_passing.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/commit/commit.h"
#include "init/container/cgroup.h"
#include "init/container/command.h"
#include "init/container/dial.h"
#include "init/container/privileges.h"
#include "init/container/process_list.h"
#include "init/first_pages.h"
#include "init/identity/identity.h"
#include "init/review/export.h"
#include "init/review/layers.h"
#include "init/storage/mounting.h"
#include "init/storage/rootfs.h"
#include "init/trust/trust.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"

#define HELD_STATUS_FD 3

int child_exit_code(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static _Noreturn void supervise(pid_t child, const sigset_t *all)
{
	close_range(STDERR_FILENO + 1, ~0U, 0);
	for (;;) {
		int signal_number = sigwaitinfo(all, NULL);
		int status;

		if (signal_number > 0 && signal_number != SIGCHLD)
			kill(child, signal_number);
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
			if (pid == child)
				_exit(child_exit_code(status));
	}
}

/*
 * For --init: forks, and returns in the child. The parent stays as PID 1, passes signals on, reaps
 * orphans, and exits with the child's code.
 */
static int start_reaper(struct error *error)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid_t child = fork();

	if (child < 0)
		return error_from_errno(error, "cannot start the command under --init");
	if (child)
		supervise(child, &all);
	/* In its own foreground group, the command gets a terminal's signals once, not twice. */
	setpgid(0, 0);
	(void)tcsetpgrp(STDIN_FILENO, getpid());
	sigprocmask(SIG_SETMASK, &before, NULL);
	return 0;
}

static bool is_main(const struct child *child)
{
	return child->own == child->container;
}

static const char *inherited(const struct child *child, enum alcove_spec_tag tag)
{
	return spec_find_inherited(child->own, child->container, tag);
}

static void forget_init(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	(void)signal(SIGPIPE, SIG_DFL);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
	setsid();
}

static int enter_container(const struct child *child, struct error *error)
{
	const char *score = inherited(child, ALCOVE_SPEC_OOM_SCORE);

	/* While init's /proc is in sight: the container may have none. */
	if (score && file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", score, error) < 0)
		return -1;
	/* An engine's container is left as runc leaves it. */
	if (is_main(child) && spec_find(child->own, ALCOVE_SPEC_PRIVILEGED) &&
	    !spec_find(child->own, ALCOVE_SPEC_ROOT) && cgroup_divide(child->cgroup, error) < 0)
		return -1;
	if (is_main(child))
		return rootfs_build(child->container, error);
	if (setns(child->main_pidfd, CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) <
	    0)
		return error_from_errno(error, "cannot enter the container");
	return 0;
}

/* A container whose /dev has no room for it does without. */
static void show_as_console(int slave)
{
	struct error ignored;
	char name[32];

	if (!ttyname_r(slave, name, sizeof(name)))
		mounting_bind(AT_FDCWD, name, "/dev/console", 0, &ignored);
}

static int open_terminal(const struct child *child, const struct alcove_window *window, uid_t owner)
{
	struct winsize size = {.ws_row = window->rows, .ws_col = window->columns};
	int master;
	int slave;

	if (openpty(&master, &slave, NULL, NULL, &size) < 0 ||
	    fchown(slave, owner, (gid_t)-1) < 0 ||
	    fd_passing_send(child->status, "", 1, &master, 1) < 0)
		return -1;
	close(master);
	if (is_main(child))
		show_as_console(slave);
	return login_tty(slave);
}

/* The user must own the pipes to open them again as /dev/stdout and the like. */
static int connect_pipes(const struct child *child, uid_t owner)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		bool is_pipe = fd != STDIN_FILENO || spec_find(child->own, ALCOVE_SPEC_STDIN);

		if (dup2(child->stdio[fd], fd) < 0 ||
		    (owner && is_pipe && fchown(fd, owner, (gid_t)-1) < 0))
			return -1;
	}
	return 0;
}

/* False if the spec asks for no terminal. */
static bool find_terminal_size(const struct spec *spec, struct alcove_window *window)
{
	const char *size = spec_find(spec, ALCOVE_SPEC_TERMINAL);
	char *rest;

	if (!size)
		return false;
	window->rows = (uint16_t)strtoul(size, &rest, 10);
	window->columns = (uint16_t)strtoul(rest, NULL, 10);
	return true;
}

static int connect_stdio(const struct child *child, uid_t owner, struct error *error)
{
	struct alcove_window window;

	if (find_terminal_size(child->own, &window) ? open_terminal(child, &window, owner)
						    : connect_pipes(child, owner))
		return error_from_errno(error, "cannot set up the standard streams");
	return 0;
}

static void end_by_signal(int signal_number)
{
	_exit(128 + signal_number);
}

/* A process 1 with no handlers would sit out the signals that end any other. */
static void await_release(struct child *child)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	char go;

	/* Init's other descriptors would keep the streams of other processes from ending. */
	if (child->status != HELD_STATUS_FD)
		child->status = dup3(child->status, HELD_STATUS_FD, O_CLOEXEC);
	close_range(HELD_STATUS_FD + 1, ~0U, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(fatal); i++)
		(void)signal(fatal[i], end_by_signal);
	if (fcntl(child->status, F_SETFL, 0) < 0 || write(child->status, "", 1) != 1)
		_exit(ALCOVE_CODE_FAILED);
	/* An engine takes a while to come back, and each fault would be a trip to dom0. */
	first_pages_read_ahead(child->own);
	if (read(child->status, &go, 1) != 1)
		_exit(ALCOVE_CODE_FAILED);
}

static int find_user(const struct child *child, struct user *user, struct error *error)
{
	size_t position = 0;

	if (user_find(user, inherited(child, ALCOVE_SPEC_USER) ?: "", AT_FDCWD, error) < 0)
		return -1;
	for (const char *group;
	     (group = spec_next_of(child->container, &position, ALCOVE_SPEC_EXTRA_GROUP));)
		if (user_join_group(user, group, error) < 0)
			return -1;
	return 0;
}

/* Returns only on failure, with the exit code. */
static int run_workload(struct child *child, struct error *error)
{
	const char *folder = inherited(child, ALCOVE_SPEC_CWD) ?: "/";
	const char *mask = inherited(child, ALCOVE_SPEC_UMASK);
	struct user user;

	if (find_user(child, &user, error) < 0 || connect_stdio(child, user.uid, error) < 0 ||
	    trust_publish(child->container, is_main(child), error) < 0 ||
	    (is_main(child) && identity_hand_over(user.uid, user.gid, error) < 0))
		return ALCOVE_CODE_FAILED;
	if (mask)
		umask((mode_t)strtoul(mask, NULL, 10));
	if (chdir(folder) < 0) {
		error_from_errno(error, "cannot enter the working directory %s", folder);
		return ALCOVE_CODE_CANNOT_RUN;
	}
	command_set_environment(child->container, child->own, user.home);
	if (privileges_drop(child->container, child->own, &user, error) < 0)
		return ALCOVE_CODE_FAILED;
	if (spec_find(child->own, ALCOVE_SPEC_HOLD)) {
		int code = command_check(child->own, error);

		if (code)
			return code;
		await_release(child);
	}
	/* The reaper is sealed too, or the workload could make its calls through that. */
	if (privileges_seal(child->container, child->own, error) < 0 ||
	    (is_main(child) && spec_find(child->own, ALCOVE_SPEC_INIT) && start_reaper(error) < 0))
		return ALCOVE_CODE_FAILED;
	if (spec_find(child->own, ALCOVE_SPEC_REHEARSE))
		return first_pages_rehearse(child->own, error);
	return command_run(child->own, error);
}

/* For the jobs that init's own code does: with no exec, nothing else would close its files. */
static void report_started(void)
{
	close_range(STDERR_FILENO + 1, ~0U, 0);
}

static uint32_t choose_tree_version(const struct spec *spec)
{
	const char *spoken = spec_find(spec, ALCOVE_SPEC_TREE_VERSION);

	return spoken ? MIN(strtoul(spoken, NULL, 10), TREE_VERSION) : TREE_OLDEST_VERSION;
}

static _Noreturn void run_copy(const char *source, const char *destination, uint32_t version)
{
	struct tree_notes *notes = memory_zeroed(sizeof(*notes));
	struct error error;

	report_started();
	if ((source ? tree_send(stdout, source, version, notes, &error)
		    : tree_receive(stdin, destination, NULL, notes, &error)) == 0) {
		tree_notes_print(notes, "", stderr);
		_exit(EXIT_SUCCESS);
	}
	(void)fputs(error.message, stderr);
	_exit(EXIT_FAILURE);
}

static _Noreturn void run_process_list(void)
{
	struct error error;

	report_started();
	if (!process_list_write(stdout, &error))
		_exit(EXIT_SUCCESS);
	(void)fputs(error.message, stderr);
	_exit(EXIT_FAILURE);
}

/* Returns only on failure. */
static int run_dial(const struct child *child, const char *port, struct error *error)
{
	int server = dial_connect((uint16_t)strtoul(port, NULL, 10), error);

	if (server < 0 || connect_stdio(child, 0, error) < 0)
		return ALCOVE_CODE_FAILED;
	dup2(server, STDERR_FILENO);
	report_started();
	_exit(dial_relay(STDERR_FILENO) ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Among init's own mounts, where the layers are. Returns only on failure. */
static int run_export(const struct child *child, struct error *error)
{
	bool has_input = spec_find(child->own, ALCOVE_SPEC_STDIN);
	const char *review = spec_find(child->own, ALCOVE_SPEC_REVIEW);
	bool is_for_apply = has_input && review && strcmp(review, ALCOVE_REVIEW_ONLY_DISCARDS) != 0;

	if (connect_stdio(child, 0, error) < 0)
		return ALCOVE_CODE_FAILED;
	layers_close_others();
	if (!(review ? export_run(has_input, is_for_apply, error) : commit_run(child->own, error)))
		_exit(EXIT_SUCCESS);
	(void)fputs(error->message, stderr);
	_exit(EXIT_FAILURE);
}

/* Returns only on failure, with the exit code. */
static int run(struct child *child, struct error *error)
{
	const char *source = spec_find(child->own, ALCOVE_SPEC_COPY_OUT);
	const char *destination = spec_find(child->own, ALCOVE_SPEC_COPY_IN);
	const char *survey = spec_find(child->own, ALCOVE_SPEC_SURVEY);
	const char *port = spec_find(child->own, ALCOVE_SPEC_DIAL);

	if (spec_find(child->own, ALCOVE_SPEC_REVIEW) ||
	    spec_find(child->own, ALCOVE_SPEC_COMMIT) ||
	    (survey && strcmp(survey, "processes") != 0))
		return run_export(child, error);
	if (enter_container(child, error) < 0)
		return ALCOVE_CODE_FAILED;
	umask(S_IWGRP | S_IWOTH);
	if (spec_find(child->own, ALCOVE_SPEC_IDLE)) {
		report_started();
		for (;;)
			pause();
	}
	if (port)
		return run_dial(child, port, error);
	if (!source && !destination && !survey)
		return run_workload(child, error);
	if (connect_stdio(child, 0, error) < 0)
		return ALCOVE_CODE_FAILED;
	if (survey)
		run_process_list();
	run_copy(source, destination, choose_tree_version(child->own));
}

void child_run(struct child *child)
{
	struct alcove_failure failure = {0};
	struct error error;

	forget_init();
	failure.code = (uint32_t)run(child, &error);
	memcpy(failure.text, error.message, strnlen(error.message, sizeof(failure.text) - 1));
	(void)!write(child->status, &failure, sizeof(failure));
	_exit((int)failure.code);
}
