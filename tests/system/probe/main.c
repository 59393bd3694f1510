/* zone-probe CHECK [ARGUMENT] */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "probe.h"

static void probe_random(const char *unused)
{
	unsigned long long value;

	(void)unused;
	REQUIRE(getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value));
	printf("%016llx\n", value);
}

/* With the system call forbidden, only the vDSO can answer. */
static void probe_clock(const char *unused)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {ARRAY_LENGTH(filter), filter};
	struct timespec now;

	(void)unused;
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
	do {
		REQUIRE(clock_gettime(CLOCK_REALTIME, &now) == 0);
		printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
	} while (fflush(stdout) == 0 && getchar() != EOF);
}

static char *map_mebibytes(const char *count, size_t *bytes)
{
	*bytes = strtoull(count, NULL, 10) << 20;
	char *start =
		mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static void probe_map(const char *mebibytes)
{
	size_t bytes;

	map_mebibytes(mebibytes, &bytes)[0] = 1;
}

static void probe_touch(const char *mebibytes)
{
	size_t bytes;
	char *start = map_mebibytes(mebibytes, &bytes);

	REQUIRE(madvise(start, bytes, MADV_POPULATE_WRITE) == 0);
}

static void probe_touch_large_pages(const char *mebibytes)
{
	size_t bytes;
	char *start = map_mebibytes(mebibytes, &bytes);

	REQUIRE(madvise(start, bytes, MADV_HUGEPAGE) == 0);
	REQUIRE(madvise(start, bytes, MADV_POPULATE_WRITE) == 0);
}

/* Writes to stdout through a ring. */
static void probe_io_uring(const char *text)
{
	struct io_uring_params setup = {.flags = 0};
	int fd = (int)syscall(SYS_io_uring_setup, 1, &setup);
	char *ring = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);

	REQUIRE(ring != MAP_FAILED && entry != MAP_FAILED);
	*entry = (struct io_uring_sqe){.opcode = IORING_OP_WRITE,
				       .fd = STDOUT_FILENO,
				       .addr = (unsigned long)text,
				       .len = strlen(text)};
	*(unsigned int *)(ring + setup.sq_off.tail) = 1;
	REQUIRE(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
}

/* Confines itself to writing beneath the folder, and then tries there and beside it. */
static void probe_landlock(const char *folder)
{
	struct landlock_ruleset_attr rights = {.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_DIR};
	struct landlock_path_beneath_attr rule = {rights.handled_access_fs, open(folder, O_PATH)};
	long set = syscall(SYS_landlock_create_ruleset, &rights, sizeof(rights), 0);

	REQUIRE(set >= 0);
	REQUIRE(syscall(SYS_landlock_add_rule, set, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0);
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(syscall(SYS_landlock_restrict_self, set, 0) == 0);
	REQUIRE(mkdirat(rule.parent_fd, "within", 0755) == 0);
	REQUIRE(mkdirat(rule.parent_fd, "../beside", 0755) < 0 && errno == EACCES);
	printf("%ld\n",
	       syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION));
}

/* Binds a mapping to the first node, and prints its policy. */
static void probe_mempolicy(const char *unused)
{
	size_t bytes;
	char *start = map_mebibytes("1", &bytes);
	unsigned long nodes = 1;
	int policy;

	(void)unused;
	REQUIRE(syscall(SYS_mbind, start, bytes, MPOL_BIND, &nodes, 2UL, 0) == 0);
	REQUIRE(syscall(SYS_get_mempolicy, &policy, NULL, 0UL, start, MPOL_F_ADDR) == 0);
	puts(policy == MPOL_BIND ? "bound" : "unbound");
}

/* Leaves a child that watches the path until it is killed, and prints its id. */
static void probe_watch(const char *path)
{
	REQUIRE(inotify_add_watch(inotify_init(), path, IN_MODIFY) >= 0);

	pid_t child = fork();

	REQUIRE(child >= 0);
	if (child) {
		printf("%d\n", child);
		return;
	}
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	pause();
}

/* Carries standard input and output to and from a Unix socket. */
static void probe_relay(const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {fd, POLLIN, 0}};
	char bytes[16384];

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	while (poll(ends, ARRAY_LENGTH(ends), -1) > 0) {
		ssize_t length = read(ends[!ends[0].revents].fd, bytes, sizeof(bytes));

		if (length <= 0)
			return;
		REQUIRE(write(ends[0].revents ? fd : STDOUT_FILENO, bytes, length) == length);
	}
}

static const struct {
	const char *name;
	void (*run)(const char *argument);
} checks[] = {
	{"random", probe_random},
	{"clock", probe_clock},
	{"map", probe_map},
	{"touch", probe_touch},
	{"touch-large", probe_touch_large_pages},
	{"io_uring", probe_io_uring},
	{"instructions", probe_instructions},
	{"vectors", probe_vectors},
	{"fuse", probe_fuse},
	{"relay", probe_relay},
	{"landlock", probe_landlock},
	{"mempolicy", probe_mempolicy},
	{"watch", probe_watch},
};

int main(int count, char **arguments)
{
	for (size_t i = 0; count > 1 && i < ARRAY_LENGTH(checks); i++)
		if (!strcmp(arguments[1], checks[i].name)) {
			checks[i].run(arguments[2]);
			return EXIT_SUCCESS;
		}
	errx(EXIT_FAILURE, "no such check");
}
