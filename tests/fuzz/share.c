/*
 * The input is a zone's FUSE requests, between changes by the host, in a real tree. Each step is a
 * byte. 0 is a request: bytes for its type, node, pid and gid, two for the room of its answer, one
 * for its length, and the rest. 1 has the server catch up. 255 moves to a new server, with damage
 * to what was saved. Others are the host's, with two paths.
 *
 * Every link that the zone makes leads to one file outside the tree, so a finding harms only that.
 */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../unit/share/fake_kernel.h"
#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"
#include "share/fs/nodes.h"
#include "share/fs/saving.h"

#define MAX_CALLS 48
#define MAX_FILE_BYTES (64 << 20)
#define SECRET "what the zone must not see"
#define HIDDEN "0/way/hidden"

int __real_symlinkat(const char *target, int folder, const char *name);
int __wrap_symlinkat(const char *target, int folder, const char *name);
int __real_fallocate(int fd, int mode, off_t offset, off_t length);
int __wrap_fallocate(int fd, int mode, off_t offset, off_t length);
int __wrap_setfsuid(uid_t uid);

static char top[] = "/dev/shm/alcove-fuzz-XXXXXX";
static struct fake_call calls[MAX_CALLS];
static size_t rooms[MAX_CALLS], call_count;
static bool is_settling;

int __wrap_symlinkat(const char *target, int folder, const char *name)
{
	scoped_memory char *outside = memory_printf("%s/outside", top);

	(void)target;
	return __real_symlinkat(outside, folder, name);
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t length)
{
	return __real_fallocate(fd, mode, offset, MIN(length, 4096));
}

int __wrap_setfsuid(uid_t uid)
{
	return (int)uid;
}

static struct stat plant_secret(int folder, const char *path)
{
	scoped_fd int fd = openat(folder, path, O_WRONLY | O_CREAT, 0644);
	struct stat status;

	REQUIRE(write(fd, SECRET, strlen(SECRET)) > 0 && !futimens(fd, (struct timespec[2]){0}) &&
		!fstat(fd, &status));
	return status;
}

static void check_secret(int folder, const char *path, const struct stat *before)
{
	struct stat now;

	REQUIRE(!fstatat(folder, path, &now, AT_SYMLINK_NOFOLLOW));
	REQUIRE(now.st_ino == before->st_ino && now.st_mode == before->st_mode &&
		now.st_uid == before->st_uid && now.st_nlink == 1 && !now.st_mtime);
}

static void check_and_empty(int folder)
{
	DIR *list = fdopendir(folder);
	struct stat file;

	for (const struct dirent *entry; (entry = readdir(list));) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, ".."))
			continue;
		REQUIRE(!fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW));
		REQUIRE(!S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode));
		REQUIRE(S_ISDIR(file.st_mode) || !(file.st_mode & (S_ISUID | S_ISGID)));
		if (S_ISDIR(file.st_mode) && !fchmodat(folder, name, 0700, 0))
			check_and_empty(openat(folder, name, O_DIRECTORY));
		REQUIRE(!unlinkat(folder, name, S_ISDIR(file.st_mode) ? AT_REMOVEDIR : 0));
	}
	closedir(list);
}

/* Returns false if it ends the zone. */
static bool send_request(struct input *input)
{
	struct fuse_in_header header = {.opcode = input_u8(input), .unique = call_count + 1};

	header.nodeid = input_u8(input);
	header.pid = input_u8(input);
	header.gid = input_u8(input);
	rooms[call_count] = input_u16(input) % (FAKE_ANSWER_BYTES + 1);

	struct input body = input_take(input, input_u8(input));

	memset(&calls[call_count].answer, 0, FAKE_ANSWER_BYTES);
	if (fake_send(&calls[call_count], header, body.bytes, body.length, rooms[call_count]))
		return false;
	return ++call_count < MAX_CALLS;
}

static void note_settled(struct backlog_waiter *waiter)
{
	(void)waiter;
	is_settling = false;
}

static void catch_up(void)
{
	static struct backlog_waiter waiter = {.wake = note_settled};

	if (!is_settling) {
		is_settling = true;
		server_settle(&waiter);
	}
	server_tick();
}

static void act_as_host(int tree, uint8_t step, struct input *input)
{
	static const char *const paths[] = {"0/a", "0/b", "0/a/a", "0/a/b", "0/b/a", "0/way/a"};
	const char *path = paths[input_u8(input) % ARRAY_LENGTH(paths)];
	const char *other = paths[input_u8(input) % ARRAY_LENGTH(paths)];

	if (step % 4 == 0)
		(void)renameat(tree, path, tree, other);
	else if (step % 4 == 1 && unlinkat(tree, path, 0))
		(void)unlinkat(tree, path, AT_REMOVEDIR);
	else if (step % 4 == 2)
		(void)mkdirat(tree, path, 0755);
	else if (step % 4 == 3 && linkat(tree, other, tree, path, 0))
		(void)mknodat(tree, path, S_IFREG | 0644, 0);
}

static void start_server(struct input *input)
{
	scoped_memory char *path = memory_printf("%s/tree", top);
	struct settings wanted = fake_settings(path);
	struct error error;

	/* The host's changes come from this process too. */
	wanted.own_pid = input->length % 2 ? wanted.own_pid : -1;
	wanted.max_marks = 4;
	wanted.max_notices = input_u8(input);
	wanted.cache_bytes = 3000;
	wanted.max_bytes = 5000;
	covers_add(HIDDEN, true);
	REQUIRE(!server_start(&wanted, &error));
}

/* Returns false if it ends the zone. */
static bool move_to_new_server(struct input *input)
{
	struct byte_queue state = {0};
	struct error error;
	bool goes_on = true;

	if (!saving_write(&state, &error)) {
		size_t start = input_u16(input) % state.length;

		server_stop();
		start_server(input);
		input_damage(input, (char *)byte_queue_front(&state) + start, state.length - start);
		goes_on = !saving_read(&state, &error);
	}
	byte_queue_clear(&state);
	return goes_on;
}

static void play(int tree, struct input *input)
{
	for (bool goes_on = true; goes_on && input->length;) {
		uint8_t step = input_u8(input);

		if (step == 0)
			goes_on = send_request(input);
		else if (step == 1)
			catch_up();
		else if (step == UINT8_MAX)
			goes_on = move_to_new_server(input);
		else
			act_as_host(tree, step, input);
		REQUIRE(nodes_bytes() < settings.max_bytes + 1024);
	}
}

static void check_answers(void)
{
	for (size_t i = 0; i < call_count; i++) {
		const struct fake_call *call = &calls[i];

		REQUIRE(call->finishes == 1 && call->written <= sizeof(call->header) + rooms[i]);
		REQUIRE(!call->written ||
			(call->header.len == call->written && call->header.unique == i + 1 &&
			 call->header.error <= 0 && call->header.error > -512));
		REQUIRE(!memmem(&call->answer, FAKE_ANSWER_BYTES, SECRET, strlen(SECRET)));
	}
}

static int lowest_free_descriptors(void)
{
	int fds[8], sum = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(fds); i++)
		sum += fds[i] = dup(STDERR_FILENO);
	for (size_t i = 0; i < ARRAY_LENGTH(fds); i++)
		close(fds[i]);
	return sum;
}

static void serve(int tree, struct input *input)
{
	call_count = 0;
	start_server(input);
	play(tree, input);
	server_stop();
	check_answers();
	REQUIRE(!nodes_bytes() && !marks.count && !is_settling);
}

FUZZ(input)
{
	static bool has_started; /* The first start opens what all later ones share. */

	(void)signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_FILE_BYTES, MAX_FILE_BYTES});
	stpcpy(strrchr(top, '-'), "-XXXXXX");
	REQUIRE(mkdtemp(top));

	scoped_memory char *path = memory_printf("%s/tree", top);
	int outer = open(top, O_DIRECTORY);

	REQUIRE(!mkdir(path, 0755) && !mkdirat(outer, "tree/0", 0755) &&
		!mkdirat(outer, "tree/0/way", 0755));

	scoped_fd int tree = open(path, O_DIRECTORY);
	scoped_fd int way = openat(tree, "0/way", O_DIRECTORY);
	struct stat outside = plant_secret(outer, "outside"), hidden = plant_secret(tree, HIDDEN);
	/* Anew each time, since libFuzzer opens pipes of its own between inputs. */
	int free_descriptors = lowest_free_descriptors();

	serve(tree, input);
	REQUIRE(!has_started || lowest_free_descriptors() == free_descriptors);
	has_started = true;
	REQUIRE(!fchmod(way, 0700));
	check_secret(outer, "outside", &outside);
	check_secret(way, "hidden", &hidden);
	check_and_empty(outer);
	REQUIRE(!rmdir(top));
}
