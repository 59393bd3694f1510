#include "command.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void execute(const struct request *request)
{
	signal(SIGPIPE, SIG_DFL);
	clearenv();
	setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
	setenv("HOME", "/root", 1);
	if (request->terminal)
		setenv("TERM", request->terminal, 1);
	execvp(request->arguments[0], request->arguments);
	err(errno == ENOENT ? 127 : 126, "%s", request->arguments[0]);
}

static struct command start_on_terminal(const struct request *request)
{
	int master = -1;
	pid_t pid = forkpty(&master, NULL, NULL, &request->window);

	if (pid < 0)
		err(1, "forkpty");
	if (pid == 0)
		execute(request);
	return (struct command){.pid = pid, .input = dup(master), .output = master, .errors = -1};
}

static struct command start_on_pipes(const struct request *request)
{
	int input[2], output[2], errors[2];

	if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC))
		err(1, "pipe");

	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid == 0) {
		setsid();
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		dup2(errors[1], STDERR_FILENO);
		execute(request);
	}
	close(input[0]);
	close(output[1]);
	close(errors[1]);
	return (struct command){
		.pid = pid, .input = input[1], .output = output[0], .errors = errors[0]};
}

struct command command_start(const struct request *request)
{
	struct command command =
		request->terminal ? start_on_terminal(request) : start_on_pipes(request);

	command.exited = pidfd_open(command.pid, 0);
	if (command.exited < 0)
		err(1, "pidfd_open");
	fcntl(command.input, F_SETFL, O_NONBLOCK);
	fcntl(command.output, F_SETFL, O_NONBLOCK);
	if (command.errors >= 0)
		fcntl(command.errors, F_SETFL, O_NONBLOCK);
	return command;
}

int command_wait(const struct command *command)
{
	int status;

	if (waitpid(command->pid, &status, 0) < 0)
		err(1, "waitpid");
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
