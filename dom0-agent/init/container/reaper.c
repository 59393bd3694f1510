#include "init/container/reaper.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int reaper_exit_code(int status)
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
				_exit(reaper_exit_code(status));
	}
}

int reaper_start(struct error *error)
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
