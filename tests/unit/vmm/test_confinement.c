/* The real jails of the VMM and of the gateway's two halves, tried from inside. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/scope.h"
#include "checks.h"
#include "gateway/broker/confine.h"
#include "gateway/stack/namespace.h"
#include "vmm/confine.h"

#define UID 1234567
#define ACHIEVED 10
#define FAILED 11

typedef int confinement(uid_t uid, struct error *error);

/* What the test itself has set up, to stand for another zone's. */
static char file[] = "/tmp/confinement-XXXXXX";
static struct sockaddr_un named = {AF_UNIX, ""}, abstract = {AF_UNIX, ""};
static pid_t neighbour;

static long do_nothing(void)
{
	return 0;
}

static long open_file(void)
{
	return syscall(SYS_openat, AT_FDCWD, file, O_RDONLY);
}

static long trace_neighbour(void)
{
	return syscall(SYS_ptrace, PTRACE_SEIZE, neighbour, 0, 0);
}

static long signal_neighbour(void)
{
	return syscall(SYS_tgkill, neighbour, neighbour, 0);
}

static long dial(const struct sockaddr_un *address)
{
	return syscall(SYS_connect, syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0), address,
		       sizeof(*address));
}

static long dial_named(void)
{
	return dial(&named);
}

static long dial_abstract(void)
{
	return dial(&abstract);
}

static int confine_nowhere(uid_t uid, struct error *error)
{
	(void)uid;
	(void)error;
	return 0;
}

static bool achieves(confinement *confine, long (*action)(void))
{
	struct error error;
	pid_t pid = fork();
	int status;

	/* Not _exit(), around which the sanitizer makes calls of its own. */
	if (!pid)
		syscall(SYS_exit_group, confine(UID, &error) ? 1
					: action() < 0	     ? FAILED
							     : ACHIEVED);
	waitpid(pid, &status, 0);
	assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGSYS
					: WEXITSTATUS(status) >= ACHIEVED);
	return WIFEXITED(status) && WEXITSTATUS(status) == ACHIEVED;
}

TEST(no_jail_lets_a_file_a_process_or_a_socket_be_reached)
{
	static confinement *const jails[] = {confine_vmm, confine_broker, namespace_enter};
	static long (*const actions[])(void) = {open_file, trace_neighbour, signal_neighbour,
						dial_named, dial_abstract};

	skip_unless_root("make a jail");
	for (size_t action = 0; action < ARRAY_LENGTH(actions); action++) {
		assert_true(achieves(confine_nowhere, actions[action]));
		for (size_t jail = 0; jail < ARRAY_LENGTH(jails); jail++) {
			assert_true(achieves(jails[jail], do_nothing));
			assert_false(achieves(jails[jail], actions[action]));
		}
	}
}

static bool listen_at(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	return !bind(fd, (const struct sockaddr *)address, sizeof(*address)) && !listen(fd, 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_jail_lets_a_file_a_process_or_a_socket_be_reached)};

	/* Open to all, so that only the jail stands in the way. */
	umask(0);
	fchmod(mkstemp(file), DEFFILEMODE);
	(void)snprintf(named.sun_path, sizeof(named.sun_path), "%s.sock", file);
	memcpy(abstract.sun_path + 1, file, sizeof(file));
	if (!listen_at(&named) || !listen_at(&abstract) || (neighbour = fork()) < 0)
		return 1;
	while (!neighbour)
		pause();

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	kill(neighbour, SIGKILL);
	unlink(named.sun_path);
	unlink(file);
	return failed;
}
