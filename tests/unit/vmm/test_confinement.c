/* The real jails of the VMM and of the broker, tried from inside. */
#include <fcntl.h>
#include <netinet/in.h>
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
	static confinement *const jails[] = {confine_vmm, confine_broker};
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

static int held_file;

static long measure_and_rewind(void)
{
	return syscall(SYS_fstat, held_file, &(struct stat){0})
		       ?: syscall(SYS_lseek, held_file, 0, SEEK_SET);
}

/* Debian 13's C library does so with hosts and resolv.conf. */
TEST(the_broker_may_measure_and_rewind_a_file)
{
	skip_unless_root("make a jail");

	scoped_fd int fd = held_file = open(file, O_RDONLY);

	assert_true(achieves(confine_broker, measure_and_rewind));
}

/* A socket as the broker hands it over, once the far end has reset it; and a server elsewhere. */
static int handed;
static struct sockaddr_in elsewhere;

static long connect_anew(void)
{
	syscall(SYS_connect, handed, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
	return syscall(SYS_connect, handed, &elsewhere, sizeof(elsewhere));
}

static long open_fast_by_sendto(void)
{
	return syscall(SYS_sendto, handed, "x", 1, MSG_FASTOPEN | MSG_NOSIGNAL, &elsewhere,
		       sizeof(elsewhere));
}

static struct msghdr message_to_elsewhere(void)
{
	static struct iovec part = {"x", 1};

	return (struct msghdr){&elsewhere, sizeof(elsewhere), &part, .msg_iovlen = 1};
}

static long open_fast_by_sendmsg(void)
{
	struct msghdr message = message_to_elsewhere();

	return syscall(SYS_sendmsg, handed, &message, MSG_FASTOPEN | MSG_NOSIGNAL);
}

static long open_fast_by_sendmmsg(void)
{
	struct mmsghdr message = {.msg_hdr = message_to_elsewhere()};

	return syscall(SYS_sendmmsg, handed, &message, 1, MSG_FASTOPEN | MSG_NOSIGNAL);
}

static long set_other_option(void)
{
	return syscall(SYS_setsockopt, handed, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

/* At this level, the one number that is allowed would announce the host to a group. */
static long set_option_of_other_level(void)
{
	struct group_req group = {.gr_interface = 1};

	memcpy(&group.gr_group, &(struct sockaddr_in){AF_INET, .sin_addr = {htonl(0xef000001)}},
	       sizeof(struct sockaddr_in));
	return syscall(SYS_setsockopt, handed, IPPROTO_IP, MCAST_JOIN_GROUP, &group, sizeof(group));
}

/* The broker would wait with it. */
static long make_it_block(void)
{
	return syscall(SYS_fcntl, handed, F_SETFL, 0);
}

static long seek(void)
{
	return syscall(SYS_setsockopt, handed, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int));
}

static int listen_on_loopback(struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	*address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	assert_false(bind(fd, (struct sockaddr *)address, sizeof(*address)) || listen(fd, 16) ||
		     getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof(*address)}));
	return fd;
}

static bool achieves_with_socket(confinement *confine, long (*action)(void))
{
	struct sockaddr_in allowed;
	scoped_fd int server = listen_on_loopback(&allowed);
	scoped_fd int fd = handed = socket(AF_INET, SOCK_STREAM, 0);

	assert_false(connect(fd, (struct sockaddr *)&allowed, sizeof(allowed)) ||
		     connect(fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)});
	return achieves(confine, action);
}

TEST(a_vmm_cannot_turn_a_socket_to_another_address)
{
	static long (*const actions[])(void) = {
		connect_anew,  open_fast_by_sendto, open_fast_by_sendmsg,     open_fast_by_sendmmsg,
		make_it_block, set_other_option,    set_option_of_other_level};

	skip_unless_root("make a jail");

	scoped_fd int other_server = listen_on_loopback(&elsewhere);

	assert_true(achieves_with_socket(confine_vmm, seek));
	for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
		assert_false(achieves_with_socket(confine_vmm, actions[i]));
	assert_int_equal(accept(other_server, NULL, NULL), -1);
	for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
		assert_true(achieves_with_socket(confine_nowhere, actions[i]));
}

static bool listen_at(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	return !bind(fd, (const struct sockaddr *)address, sizeof(*address)) && !listen(fd, 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_jail_lets_a_file_a_process_or_a_socket_be_reached),
		cmocka_unit_test(the_broker_may_measure_and_rewind_a_file),
		cmocka_unit_test(a_vmm_cannot_turn_a_socket_to_another_address)};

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
