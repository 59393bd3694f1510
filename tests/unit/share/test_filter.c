/* The file server's filter, tried from inside: it must hold even if the server is subverted. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../agent/folder.h"
#include "../vmm/checks.h"
#include "share/confine.h"
#include "share/fs/attributes.h"
#include "share/fs/descriptors.h"
#include "share/fs/nodes.h"

static bool allows_set_id;

#define SUCCEEDS(call, ...) succeeds(SYS_##call, (long[6]){__VA_ARGS__})
#define IN(name) folder_fd, (long)(name)

static bool succeeds(long call, const long *arguments)
{
	struct error error;
	pid_t pid = fork();
	int status;

	if (!pid && confine_filter_calls(allows_set_id, &error))
		_exit(2);
	if (!pid)
		syscall(SYS_exit_group, syscall(call, arguments[0], arguments[1], arguments[2],
						arguments[3], arguments[4], arguments[5]) < 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGSYS : WEXITSTATUS(status) < 2);
	return !status;
}

TEST(no_set_id_file_or_device_can_be_made)
{
	struct open_how how = {.flags = O_CREAT, .mode = 04755};

	assert_true(SUCCEEDS(openat, IN("plain"), O_CREAT, 0755));
	assert_true(SUCCEEDS(fchmodat, IN("plain"), 01700));
	assert_true(SUCCEEDS(mknodat, IN("pipe"), S_IFIFO));
	assert_true(SUCCEEDS(fchmodat, IN(attributes_this_folder), 02700));
	assert_true(SUCCEEDS(openat2, IN("plain"), (long)&nodes_open_how, sizeof(how)));

	assert_false(SUCCEEDS(fchmodat, IN("plain"), 02755));
	assert_false(SUCCEEDS(openat, IN("new"), O_CREAT, 04755));
	assert_false(SUCCEEDS(openat2, IN("new"), (long)&how, sizeof(how)));
	assert_false(SUCCEEDS(mknodat, IN("new"), S_IFREG | 04755));
	assert_false(SUCCEEDS(mknodat, IN("new"), S_IFCHR));
	assert_false(SUCCEEDS(renameat2, IN("plain"), IN("new"), RENAME_WHITEOUT));
	allows_set_id = true;
	assert_true(SUCCEEDS(fchmodat, IN("plain"), 04755));
	assert_false(SUCCEEDS(mknodat, IN("new"), S_IFCHR));
}

TEST(its_constants_stay_constant_and_it_reaches_nothing_else)
{
	long page = (long)attributes_this_folder & -4096L;

	assert_false(SUCCEEDS(mprotect, page, 4096, PROT_READ | PROT_WRITE));
	assert_false(SUCCEEDS(munmap, page, 4096));
	assert_false(
		SUCCEEDS(mmap, page, 4096, PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS));
	assert_false(SUCCEEDS(socket, AF_UNIX, SOCK_STREAM));
	assert_false(SUCCEEDS(kill, getpid(), 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(no_set_id_file_or_device_can_be_made),
		folder_test(its_constants_stay_constant_and_it_reaches_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
