#include "cli/selftest/trial.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/spawn.h"

/* A thread that the hypervisor never gives back cannot die, and must not hang the report. */
#define DYING_MS 10000

int trial_start(struct trial *trial, const char *const *words, struct error *error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_from_errno(error, "cannot make a socket");

	scoped_fd int ours = ends[0], theirs = ends[1];
	struct spawn spawn = {words[0],
			      (char *const *)words,
			      environ,
			      (int[]){theirs, theirs, theirs},
			      .fd_count = 3,
			      .is_daemon = trial->is_shielded,
			      .parting_signal = SIGKILL};
	pid_t pid = spawn_start(&spawn, &trial->pidfd, error);

	if (pid < 0)
		return -1;
	trial->pid = pid;
	trial->stream = take_fd(&ours);
	return 0;
}

static bool becomes_readable(int fd, uint64_t deadline_ms)
{
	for (uint64_t now; (now = clock_monotonic_ms()) < deadline_ms;)
		if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
			 (int)MIN(deadline_ms - now, INT_MAX)) > 0)
			return true;
	return false;
}

/* Keeps the start of what it says, as one line. False if the time ran out first. */
static bool listen_until(struct trial *trial, bool newline_will_do, uint64_t deadline_ms)
{
	size_t length = 0;
	bool is_over = false, had_newline = false;

	while (!is_over && becomes_readable(trial->stream, deadline_ms)) {
		char byte;

		is_over = read(trial->stream, &byte, 1) != 1 || (newline_will_do && byte == '\n');
		if (is_over || length + sizeof("; x") > sizeof(trial->said))
			continue;
		if (had_newline)
			length = (size_t)(stpcpy(trial->said + length, "; ") - trial->said);
		had_newline = byte == '\n';
		if (!had_newline)
			trial->said[length++] = (char)(byte ?: '?');
	}
	trial->said[length] = '\0';
	return is_over;
}

static int report_lateness(const struct trial *trial, struct error *error)
{
	return error_set(error, ETIMEDOUT, "it did not end within %g s%s%s",
			 (double)trial->timeout_ms / 1000, *trial->said ? ", and said: " : "",
			 trial->said);
}

static int compare(const struct trial *trial, const char *line, struct error *error)
{
	if (!strcmp(trial->said, line))
		return 0;
	return error_set(error, EPROTO, "expected '%s', but got '%s'", line, trial->said);
}

int trial_expect_line(struct trial *trial, const char *line, struct error *error)
{
	if (!listen_until(trial, true, clock_monotonic_ms() + trial->timeout_ms))
		return report_lateness(trial, error);
	return compare(trial, line, error);
}

int trial_finish(struct trial *trial, const char *line, struct error *error)
{
	uint64_t deadline_ms = clock_monotonic_ms() + trial->timeout_ms;
	siginfo_t end;

	shutdown(trial->stream, SHUT_WR);
	if (!listen_until(trial, false, deadline_ms) ||
	    !becomes_readable(trial->pidfd, deadline_ms))
		return report_lateness(trial, error);
	if (waitid(P_PIDFD, (id_t)trial->pidfd, &end, WEXITED | WNOWAIT))
		return error_from_errno(error, "cannot learn how it ended");
	if (end.si_code != CLD_EXITED || end.si_status)
		return error_set(error, EPROTO, "it %s %d%s%s",
				 end.si_code == CLD_EXITED ? "exited with" : "was killed by signal",
				 end.si_status, *trial->said ? ": " : "", trial->said);
	return line ? compare(trial, line, error) : 0;
}

void trial_release(struct trial *trial)
{
	if (!trial->pid)
		return;
	pidfd_send_signal(trial->pidfd, SIGKILL, NULL, 0);
	if (becomes_readable(trial->pidfd, clock_monotonic_ms() + DYING_MS))
		waitpid(trial->pid, NULL, 0);
	close(trial->pidfd);
	close(trial->stream);
	trial->pid = 0;
}
