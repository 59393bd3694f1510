/* What a started program gets, and how its starter learns of its end. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../vmm/checks.h"
#include "base/scope.h"
#include "base/spawn.h"

static struct error error;

static int run_script(const char *script, struct spawn spawn, int client_fd, int timeout_ms)
{
	spawn.path = "sh";
	spawn.arguments = (char *[]){"sh", "-c", (char *)script, NULL};
	return spawn_run(&spawn, client_fd, timeout_ms, &error);
}

static void assert_holds(int fd, const char *expected)
{
	char text[256] = "";

	assert_true(pread(fd, text, sizeof(text) - 1, 0) >= 0);
	assert_string_equal(text, expected);
}

TEST(test_a_program_gets_only_what_it_is_given)
{
	scoped_fd int input = spawn_memory_file("in\n", 3, &error);
	scoped_fd int output = spawn_memory_file(NULL, 0, &error);
	scoped_fd int leaked = dup2(input, 9);
	struct spawn spawn = {.environment = (char *[]){"GIVEN=yes", NULL},
			      .fds = (int[]){input, output, -1, -1, input},
			      .fd_count = 5};

	setenv("KEPT_BACK", "no", 1);
	assert_int_equal(
		run_script("cat; echo $GIVEN $KEPT_BACK; readlink /proc/$$/fd/2;"
			   "for n in 3 4 9; do [ -e /proc/$$/fd/$n ] && echo $n; done; exit 7",
			   spawn, -1, -1),
		W_EXITCODE(7, 0));
	assert_holds(output, "in\nyes\n/dev/null\n4\n");
}

TEST(test_two_descriptors_can_change_places)
{
	scoped_fd int first = spawn_memory_file(NULL, 0, &error);
	scoped_fd int second = spawn_memory_file(NULL, 0, &error);
	scoped_fd int seven = dup2(first, 7), eight = dup2(second, 8);
	struct spawn spawn = {.fds = (int[]){-1, -1, -1, -1, -1, -1, -1, eight, seven},
			      .fd_count = 9};

	assert_int_equal(run_script("echo a >&7; echo b >&8", spawn, -1, -1), 0);
	assert_holds(first, "b\n");
	assert_holds(second, "a\n");
}

TEST(test_a_failed_exec_is_an_error_and_leaves_no_child)
{
	assert_int_equal(spawn_start(&(struct spawn){.path = "/dev/null"}, NULL, &error), -1);
	assert_string_equal(error.message, "cannot run /dev/null: Permission denied");
	assert_int_equal(spawn_run(&(struct spawn){.path = "no-such-program"}, -1, -1, &error), -1);
	assert_int_equal(error.code, ENOENT);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

TEST(test_our_blocked_signals_are_not_the_program_s)
{
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);

	struct spawn spawn = {.path = "grep",
			      .arguments =
				      (char *[]){"grep", "SigBlk:.0*$", "/proc/self/status", NULL}};

	assert_int_equal(spawn_run(&spawn, -1, -1, &error), 0);
}

TEST(test_a_program_is_killed_when_late_or_unwanted)
{
	int pair[2];

	assert_int_equal(run_script("exec sleep 100", (struct spawn){0}, -1, 1), -1);
	assert_int_equal(error.code, ETIMEDOUT);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	close(pair[1]);
	assert_int_equal(run_script("exec sleep 100", (struct spawn){0}, pair[0], -1), SIGKILL);
	close(pair[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_program_gets_only_what_it_is_given),
		cmocka_unit_test(test_two_descriptors_can_change_places),
		cmocka_unit_test(test_a_failed_exec_is_an_error_and_leaves_no_child),
		cmocka_unit_test(test_our_blocked_signals_are_not_the_program_s),
		cmocka_unit_test(test_a_program_is_killed_when_late_or_unwanted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
