/*
 * What a real kernel hides: the server's bounds, its refusals, and what it lets be cached.
 * tests/system/test_host_directories.py has the behaviour that a workload sees.
 */
#include <dirent.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "served_tree.h"
#include "share/fs/nodes.h"

static size_t count_descriptors(void)
{
	DIR *list = opendir("/proc/self/fd");
	size_t count = 0;

	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

TEST(what_no_kernel_sends_ends_the_zone)
{
	static const struct {
		const char *bytes;
		size_t length;
	} names[] = {{"a", 1}, {"", 1}, {".", 2}, {"..", 3}, {"../outside", 11}, {"", 0}};
	struct fuse_in_header header = {.opcode = FUSE_LOOKUP, .nodeid = source};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_int_equal(fake_send(&call, header, names[i].bytes, names[i].length, 999),
				 -1);
	assert_int_equal(fake_send(&call, header, "a", 2, 999), 0);
	assert_int_equal(fake_send(&call, header, "a", 2, sizeof(struct fuse_entry_out) - 1), -1);
	header.len = 1000;
	assert_int_equal(fake_send(&call, header, "a", 2, 999), -1);
	assert_int_equal(fake_send(&call, (struct fuse_in_header){.opcode = FUSE_OPEN}, "", 1, 99),
			 -1);
	assert_int_equal(ask(FUSE_GETATTR, 999, "", 0, NULL), ESTALE);
	assert_int_equal(ask(4096, source, "", 0, NULL), ENOSYS);
}

TEST(no_link_is_followed_and_only_plain_files_are_opened)
{
	assert_false(symlink("../../outside", "link") || symlink("../..", "up") ||
		     mkfifo("pipe", 0600));
	assert_int_equal(ASK(OPEN, look_up(source, "link"), open, NULL, 0), EINVAL);
	assert_int_equal(ASK(OPEN, look_up(source, "pipe"), open, NULL, 0), EINVAL);
	assert_int_equal(ask(FUSE_LOOKUP, look_up(source, "up"), "", 0, "outside"), ENOTDIR);
	assert_int_equal(ASK(CREATE, source, create, "link", .flags = O_RDWR | O_TRUNC), ESTALE);
	assert_int_equal(ASK(SETATTR, look_up(source, "link"), setattr, NULL, .valid = FATTR_SIZE),
			 EINVAL);
	assert_int_equal(ASK(MKNOD, source, mknod, "device", .mode = S_IFCHR), EPERM);
	assert_int_equal(ASK(CREATE, source, create, "set-id", .mode = S_ISUID), EPERM);
}

TEST(descriptors_do_not_grow_with_the_tree_and_memory_allows_200000_files)
{
	enum {
		FOLDERS = 3000
	};
	static uint64_t nodes[FOLDERS][2];
	size_t descriptors = count_descriptors(), bytes = nodes_bytes();

	for (int i = 0; i < FOLDERS; i++) {
		scoped_memory char *name = memory_printf("a-folder-%d", i);

		assert_int_equal(ASK(MKDIR, source, mkdir, name, .mode = 0755), 0);
		nodes[i][0] = call.answer.entry.nodeid;
		assert_int_equal(ASK(MKNOD, nodes[i][0], mknod, "a-source-file.c", .mode = S_IFREG),
				 0);
		nodes[i][1] = call.answer.entry.nodeid;
	}
	assert_in_range(count_descriptors() - descriptors, 0, 2200);
	assert_in_range((nodes_bytes() - bytes) / (2 * FOLDERS) * 200000, 1, 80 * MIB);
	for (int i = 0; i < FOLDERS; i++) {
		ASK(FORGET, nodes[i][0], forget, NULL, 1);
		assert_int_equal(ask(FUSE_GETATTR, nodes[i][1], "", 0, NULL), 0);
		ASK(FORGET, nodes[i][1], forget, NULL, 1);
	}
	assert_int_equal(nodes_bytes(), bytes);
	assert_int_equal(count_descriptors(), descriptors);
}

TEST(a_full_server_first_lets_nothing_be_cached_and_then_refuses)
{
	begin_caching();
	assert_false(mkdir("a", 0755) || mkdir("b", 0755) || mkdir("c", 0755));
	assert_true(is_cached(source, "a"));
	settings.cache_bytes = nodes_bytes();
	assert_false(is_cached(source, "b"));
	assert_int_equal(call.header.error, 0);
	settings.max_bytes = nodes_bytes();
	assert_int_equal(ask(FUSE_LOOKUP, source, "", 0, "c"), ENOMEM);
	assert_int_equal(ASK(LINK, source, link, "d", look_up(source, "a")), ENOMEM);
	assert_int_equal(ask(FUSE_RMDIR, source, "", 0, "a"), 0);
}

TEST(only_what_is_watched_may_be_cached)
{
	assert_false(mkdir("a", 0755) || mkdir("a/b", 0755));
	assert_false(is_cached(source, "a") || is_cached(source, "absent"));
	settings.max_marks = 1;
	begin_caching();
	assert_true(is_cached(source, "absent") && is_cached(source, "a"));
	assert_int_equal(call.answer.entry.attr_valid, 0);
	assert_false(is_cached(look_up(source, "a"), "b") ||
		     is_cached(look_up(source, "a"), "absent"));
}

TEST(the_zone_is_unsettled_until_it_confirms_and_hears_no_echo)
{
	begin_caching();
	assert_int_equal(ASK(MKDIR, source, mkdir, "own", .mode = 0755), 0);
	begin_settling();
	assert_true(has_settled && !fake_is_unsettled && !next_batch.finishes);

	/* Only another process's change counts. */
	assert_int_equal(system("mkdir foreign"), 0);
	begin_settling();
	assert_true(!has_settled && fake_is_unsettled && next_batch.finishes);
	ask_for_batch();
	assert_true(has_settled && !fake_is_unsettled);
}

TEST(a_flood_of_names_that_the_zone_never_asked_for_holds_nothing_up)
{
	begin_caching();
	look_up(FUSE_ROOT_ID, "0");
	assert_int_equal(system("seq 2000 | xargs touch"), 0);
	assert_in_range(settle(ALCOVE_NOTICE_CREATED), 1, 64);

	/* Nor do their events keep a poller from a later change. */
	assert_int_equal(system("touch later"), 0);
	while (!fake_is_unsettled) {
		assert_non_null(backlog_front_late());
		if (next_batch.finishes)
			ask_for_batch();
		server_tick();
	}
}

TEST(lost_events_make_it_check_what_the_zone_knows)
{
	begin_caching();
	make_file("file", "");
	look_up(source, "file");
	settle(0);
	settings.max_notices = 0;
	assert_int_equal(system("rm file"), 0);
	assert_int_equal(settle_name(ALCOVE_NOTICE_NAME, "file"), 1);
}

TEST(a_file_that_reuses_an_inode_number_is_another)
{
	make_file("file", "old");

	uint64_t old = look_up(source, "file");

	/* Its descriptor would keep the number taken. */
	for (int i = 0; i < 100; i++) {
		scoped_memory char *name = memory_printf("%d", i);

		make_file(name, "");
		look_up(source, name);
	}
	assert_int_equal(unlink("file"), 0);
	make_file("file", "new");
	assert_int_equal(ASK(OPEN, old, open, NULL, 0), ESTALE);
	assert_int_not_equal(look_up(source, "file"), old);
}

TEST(folders_that_the_host_turns_inside_out_are_still_let_go)
{
	assert_false(mkdir("outer", 0755) || mkdir("outer/inner", 0755));

	uint64_t outer = look_up(source, "outer"), inner = look_up(outer, "inner");

	assert_false(rename("outer/inner", "inner") || rename("outer", "inner/outer"));
	assert_int_equal(look_up(inner, "outer"), outer);
	ASK(FORGET, outer, forget, NULL, 2);
	ASK(FORGET, inner, forget, NULL, 1);
	assert_int_equal(nodes_count(), 2);
}

TEST(a_listing_is_outdated_even_if_the_folders_time_is_put_back)
{
	static const struct timespec times[] = {{1, 0}, {1, 0}};

	assert_int_equal(utimensat(AT_FDCWD, ".", times, 0), 0);
	assert_int_equal(ask(FUSE_GETATTR, source, "", 0, NULL), 0);
	assert_int_equal(call.answer.attributes.attr.mtimensec, 0);
	assert_int_equal(ASK(READDIRPLUS, source, read, NULL, .size = 4096), 0);
	assert_false(mkdir("new", 0755) || utimensat(AT_FDCWD, ".", times, 0));
	assert_int_equal(ask(FUSE_GETATTR, source, "", 0, NULL), 0);
	assert_int_not_equal(call.answer.attributes.attr.mtimensec, 0);
}

TEST(a_sweep_waits_for_its_folder_to_be_listed)
{
	struct fuse_in_header header = {.opcode = FUSE_LOOKUP, .pid = FAKE_WORKLOAD};
	static struct fake_call miss = {.finishes = 1};

	assert_int_equal(system("seq 100 | xargs touch"), 0);
	begin_caching();
	header.nodeid = look_up(FUSE_ROOT_ID, "0");
	for (int i = 1; miss.finishes; i++) {
		scoped_memory char *name = memory_printf("%d", i);

		assert_in_range(i, 1, 99);
		assert_int_equal(fake_send(&miss, header, name, strlen(name) + 1, 999), 0);
	}
	for (uint64_t offset = 0; !miss.finishes;) {
		const struct fuse_direntplus *first = (const void *)call.answer.bytes;

		assert_int_equal(
			ASK(READDIRPLUS, source, read, NULL, .offset = offset, .size = 200), 0);
		assert_true(call.written > sizeof(call.header));
		offset = first->dirent.off;
	}
	assert_int_not_equal(miss.answer.entry.nodeid, 0);
}

TEST(requests_and_their_bytes_are_charged)
{
	make_file("file", "text");

	uint64_t node = look_up(source, "file"), handle = open_file(node, O_RDONLY);

	fake_charged_requests = fake_charged_bytes = 0;
	assert_int_equal(ASK(READ, node, read, NULL, .fh = handle, .size = 4096), 0);
	assert_int_equal(call.written, sizeof(call.header) + 4);
	assert_int_equal(ASK(RELEASE, node, release, NULL, .fh = handle), 0);
	assert_true(fake_charged_requests == 1 && fake_charged_bytes == 4096);
}

TEST(waiters_for_locks_cannot_fill_the_queue)
{
	static struct fake_call waiters[256];
	scoped_fd int held = open("file", O_RDWR | O_CREAT, 0644);
	struct fuse_in_header header = {.opcode = FUSE_SETLKW, .nodeid = look_up(source, "file")};
	struct fuse_lk_in lock = {open_file(header.nodeid, O_RDWR), .lk.type = F_WRLCK,
				  .lk_flags = FUSE_LK_FLOCK};

	assert_int_equal(flock(held, LOCK_EX), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(waiters); i++)
		assert_int_equal(fake_send(&waiters[i], header, &lock, sizeof(lock), 0), 0);
	assert_int_equal(waiters[200].finishes, 0);
	assert_int_equal(waiters[240].header.error, -ENOLCK);
	assert_int_equal(flock(held, LOCK_UN), 0);
	assert_int_equal(server_tick(), -1);
	assert_true(waiters[200].finishes == 1 && !waiters[200].header.error);
}

static int set_access_list(uint64_t node)
{
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[3];
	} list = {{POSIX_ACL_XATTR_VERSION},
		  {{ACL_USER_OBJ, 7, 0}, {ACL_GROUP_OBJ, 7, 0}, {ACL_OTHER, 7, 0}}};
	struct fuse_setxattr_in wanted = {.size = sizeof(list)};
	char body[128], *end = mempcpy(body, &wanted, sizeof(wanted));

	end = mempcpy(stpcpy(end, XATTR_NAME_POSIX_ACL_ACCESS) + 1, &list, sizeof(list));
	return ask(FUSE_SETXATTR, node, body, (size_t)(end - body), NULL);
}

static int write_byte(uint64_t node, uint64_t handle)
{
	return ASK(WRITE, node, write, "", .fh = handle, .size = 1);
}

/* Gives them back, for the next try. */
static bool has_lost_set_id(int result)
{
	struct stat status;

	assert_int_equal(result, 0);
	assert_false(stat("file", &status) || chmod("file", 06745));
	return !(status.st_mode & (S_ISUID | S_ISGID));
}

TEST(a_file_loses_its_set_id_bits_with_any_change_to_what_they_grant)
{
	make_file("file", "text");
	assert_int_equal(chmod("file", 06745), 0);

	uint64_t node = look_up(source, "file"), handle = open_file(node, O_RDWR);

	assert_false(has_lost_set_id(ASK(SETATTR, node, setattr, NULL, .valid = FATTR_MTIME)));
	assert_true(has_lost_set_id(set_access_list(node)));
	assert_true(
		has_lost_set_id(ask(FUSE_REMOVEXATTR, node, "", 0, XATTR_NAME_POSIX_ACL_ACCESS)));
	assert_true(has_lost_set_id(write_byte(node, handle)));
	assert_true(has_lost_set_id(ASK(FALLOCATE, node, fallocate, NULL, handle, .length = 9)));
	assert_true(has_lost_set_id(ASK(COPY_FILE_RANGE, node, copy_file_range, NULL, handle,
					.fh_out = handle, .off_out = 2, .len = 1)));
	assert_true(has_lost_set_id(ASK(SETATTR, node, setattr, NULL, .valid = FATTR_SIZE)));
	assert_true(has_lost_set_id(
		ASK(SETATTR, node, setattr, NULL, .valid = FATTR_GID, .gid = getegid())));
	assert_true(has_lost_set_id(ASK(OPEN, node, open, NULL, .flags = O_WRONLY | O_TRUNC)));
	assert_true(
		has_lost_set_id(ASK(CREATE, source, create, "file", .flags = O_RDWR | O_TRUNC)));
	settings.serves_roots = true;
	assert_false(has_lost_set_id(set_access_list(node)));
}

static int lock_range(uint64_t node, uint64_t handle, uint32_t type, uint64_t start, uint64_t end)
{
	return ASK(SETLK, node, lk, NULL, .fh = handle, .lk = {start, end, type, 0});
}

TEST(record_locks_are_bounded_by_what_is_held_now)
{
	enum {
		FILES = 128,
		EACH = 128
	};
	uint64_t node = 0, handle = 0;

	for (int i = 0; i < FILES; i++) {
		scoped_memory char *name = memory_printf("%d", i);

		make_file(name, "");
		node = look_up(source, name);
		handle = open_file(node, O_RDONLY);
		for (uint64_t at = 0; at < 10 * EACH; at += 10)
			assert_int_equal(lock_range(node, handle, F_RDLCK, at, at + 4), 0);
	}
	handle = open_file(node, O_RDWR);
	assert_int_equal(lock_range(node, handle, F_RDLCK, 6, 6), ENOLCK);
	assert_int_equal(lock_range(node, handle, F_UNLCK, 2, 2), ENOLCK);
	assert_int_equal(lock_range(node, handle, F_WRLCK, 0, 0), ENOLCK);
	assert_int_equal(lock_range(node, handle, F_UNLCK, 3, 1), EINVAL);

	/* Joining two makes room for one. */
	assert_int_equal(lock_range(node, handle, F_RDLCK, 5, 9), 0);
	for (uint64_t at = 5000; at < 25000; at++) {
		assert_int_equal(lock_range(node, handle, F_WRLCK, at, at), 0);
		assert_int_equal(lock_range(node, handle, F_UNLCK, at, INT64_MAX), 0);
	}
	assert_int_equal(lock_range(node, handle, F_WRLCK, 2, 2), ENOLCK);
	assert_int_equal(lock_range(node, handle, F_UNLCK, 2, 2), 0);
	assert_int_equal(lock_range(node, handle, F_WRLCK, 2, 2), ENOLCK);
	assert_int_equal(ASK(FLUSH, node, flush, NULL, .fh = handle), 0);
	assert_int_equal(lock_range(node, handle, F_WRLCK, 2, 2), 0);
}

/* Leaves the refresher in the middle of a batch. */
static uint64_t change_a_known_file(uint64_t *handle)
{
	begin_caching();
	make_file("file", "");

	uint64_t node = look_up(source, "file");

	settle(0);
	*handle = open_file(node, O_RDWR);
	assert_int_equal(system("echo more >> file"), 0);
	begin_settling();
	assert_true(next_batch.finishes && !has_settled);
	return node;
}

static void begin_opening(struct fake_call *opening, uint64_t node)
{
	struct fuse_in_header header = {.opcode = FUSE_OPEN, .nodeid = node};

	assert_int_equal(fake_send(opening, header, &(struct fuse_open_in){0},
				   sizeof(struct fuse_open_in), FAKE_ANSWER_BYTES),
			 0);
}

TEST(requests_that_wait_for_the_refresher_leave_it_room_in_the_queue)
{
	static struct fake_call openings[256];
	uint64_t handle, node = change_a_known_file(&handle);
	size_t kept = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(openings); i++) {
		begin_opening(&openings[i], node);
		kept += !openings[i].finishes;
	}
	assert_int_equal(kept, 240);
	assert_int_equal(lock_range(node, handle, F_WRLCK, 0, 0), ENOLCK);
	assert_int_equal(ASK(FSYNC, node, fsync, NULL, .fh = handle), 0);
	while (!openings[239].finishes) {
		ask_for_batch();
		server_tick();
	}
	for (size_t i = 0; i < ARRAY_LENGTH(openings); i++)
		assert_true(openings[i].finishes == 1 && !openings[i].header.error);
	assert_int_equal(lock_range(node, handle, F_WRLCK, 0, 0), 0);
}

static time_t skipped_seconds;

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = __real_clock_gettime(clock, time);

	time->tv_sec += clock == CLOCK_MONOTONIC ? skipped_seconds : 0;
	return result;
}

static void pass_seconds(int count)
{
	for (server_tick(); count--; server_tick())
		skipped_seconds++;
}

TEST(a_request_waits_for_a_slow_refresher_but_not_for_a_stuck_one)
{
	static struct fake_call opening, locking;
	uint64_t handle, node = change_a_known_file(&handle);
	struct fuse_in_header step = {
		.opcode = FUSE_GETATTR, .nodeid = node, .pid = FAKE_REFRESHER};
	struct fuse_in_header header = {.opcode = FUSE_SETLK, .nodeid = node};
	struct fuse_lk_in lock = {handle, .lk.type = F_WRLCK};

	begin_opening(&opening, node);
	assert_int_equal(fake_send(&locking, header, &lock, sizeof(lock), 0), 0);
	for (int i = 0; i < 100; i++) {
		pass_seconds(8);
		assert_int_equal(fake_send(&call, step, "", 0, FAKE_ANSWER_BYTES), 0);
	}
	assert_in_range(server_tick(), 0, 1000);

	/* The server itself was held up, so the refresher could do nothing. */
	skipped_seconds += 100;
	server_tick();
	assert_false(opening.finishes || locking.finishes);
	pass_seconds(10);
	assert_true(opening.finishes == 1 && !opening.header.error && !locking.finishes);
	pass_seconds(10);
	assert_true(locking.finishes == 1 && !locking.header.error && !has_settled);
}

TEST(a_write_past_the_zones_cache_has_its_readers_pages_dropped)
{
	begin_caching();
	make_file("file", "text");

	uint64_t node = look_up(source, "file");

	settle(0);

	uint64_t writer = open_file(node, O_WRONLY);

	assert_int_equal(write_byte(node, writer), 0);
	assert_int_equal(settle(ALCOVE_NOTICE_NODE), 0);
	assert_int_equal(write_byte(node, open_file(node, O_RDWR)), 0);
	assert_int_equal(settle(ALCOVE_NOTICE_NODE), 0);
	assert_int_equal(write_byte(node, writer), 0);
	begin_settling();

	const struct alcove_notice *notice = (const void *)&next_batch.answer.batch.notices;

	assert_true(next_batch.finishes && notice->node == node);
	assert_int_equal(notice->flags, ALCOVE_NOTICE_PAGES);
}

TEST(a_rename_by_an_outdated_name_puts_no_folder_within_itself)
{
	assert_int_equal(mkdir("x", 0755), 0);

	uint64_t moved = look_up(source, "x");
	struct fuse_rename_in wanted = {moved};
	char body[sizeof(wanted) + sizeof("x")];

	assert_false(rename("x", "y") || mkdir("x", 0755));
	stpcpy(mempcpy(body, &wanted, sizeof(wanted)), "x");
	assert_int_equal(ask(FUSE_RENAME, source, body, sizeof(body), "z"), 0);
	assert_null(name_find(node_find(moved), "z"));
	assert_int_not_equal(look_up(moved, "z"), moved);
	assert_int_equal(look_up(source, "y"), moved);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVER_TEST(what_no_kernel_sends_ends_the_zone),
		SERVER_TEST(no_link_is_followed_and_only_plain_files_are_opened),
		SERVER_TEST(descriptors_do_not_grow_with_the_tree_and_memory_allows_200000_files),
		SERVER_TEST(a_full_server_first_lets_nothing_be_cached_and_then_refuses),
		SERVER_TEST(only_what_is_watched_may_be_cached),
		SERVER_TEST(the_zone_is_unsettled_until_it_confirms_and_hears_no_echo),
		SERVER_TEST(a_flood_of_names_that_the_zone_never_asked_for_holds_nothing_up),
		SERVER_TEST(lost_events_make_it_check_what_the_zone_knows),
		SERVER_TEST(a_file_that_reuses_an_inode_number_is_another),
		SERVER_TEST(folders_that_the_host_turns_inside_out_are_still_let_go),
		SERVER_TEST(a_listing_is_outdated_even_if_the_folders_time_is_put_back),
		SERVER_TEST(a_sweep_waits_for_its_folder_to_be_listed),
		SERVER_TEST(requests_and_their_bytes_are_charged),
		SERVER_TEST(waiters_for_locks_cannot_fill_the_queue),
		SERVER_TEST(a_file_loses_its_set_id_bits_with_any_change_to_what_they_grant),
		SERVER_TEST(record_locks_are_bounded_by_what_is_held_now),
		SERVER_TEST(requests_that_wait_for_the_refresher_leave_it_room_in_the_queue),
		SERVER_TEST(a_request_waits_for_a_slow_refresher_but_not_for_a_stuck_one),
		SERVER_TEST(a_write_past_the_zones_cache_has_its_readers_pages_dropped),
		SERVER_TEST(a_rename_by_an_outdated_name_puts_no_folder_within_itself),
	};
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	return cmocka_run_group_tests(tests, NULL, NULL);
}
