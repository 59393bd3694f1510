/* A fresh tree with its server for each test, and the ways to ask it. */
#ifndef ALCOVE_TESTS_SERVED_TREE_H
#define ALCOVE_TESTS_SERVED_TREE_H

#include <sys/stat.h>

#include "../agent/folder.h"
#include "../vmm/checks.h"
#include "base/file.h"
#include "base/scope.h"
#include "fake_kernel.h"
#include "share/fs/nodes.h"

#define SERVER_TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

static struct fake_call call, next_batch;
static uint64_t source;

static inline int ask(uint32_t opcode, uint64_t node, const void *fixed, size_t length,
		      const char *name)
{
	struct fuse_in_header header = {.opcode = opcode,
					.nodeid = node,
					.uid = geteuid(),
					.gid = getegid(),
					.pid = FAKE_WORKLOAD};
	char body[256];
	char *end = mempcpy(body, fixed, length);

	end = name ? stpcpy(end, name) + 1 : end;
	assert_int_equal(fake_send(&call, header, body, (size_t)(end - body), FAKE_ANSWER_BYTES),
			 0);
	assert_int_equal(call.finishes, 1);
	return -call.header.error;
}

#define ASK(opcode, node, type, name, ...)                                                         \
	ask(FUSE_##opcode, node, &(struct fuse_##type##_in){__VA_ARGS__},                          \
	    sizeof(struct fuse_##type##_in), name)

static inline uint64_t look_up(uint64_t in, const char *name)
{
	assert_int_equal(ask(FUSE_LOOKUP, in, "", 0, name), 0);
	return call.answer.entry.nodeid;
}

static inline bool is_cached(uint64_t in, const char *name)
{
	return !ask(FUSE_LOOKUP, in, "", 0, name) && call.answer.entry.entry_valid;
}

static uint64_t open_file(uint64_t node, uint32_t flags)
{
	assert_int_equal(ASK(OPEN, node, open, NULL, .flags = flags), 0);
	return call.answer.open.fh;
}

static void make_file(const char *path, const char *text)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	assert_int_equal(file_write_fd(fd, text, strlen(text)), 0);
}

static void ask_for_batch(void)
{
	struct fuse_in_header header = {
		.opcode = FUSE_IOCTL, .nodeid = FUSE_ROOT_ID, .pid = FAKE_REFRESHER};
	struct fuse_ioctl_in ioctl = {.cmd = ALCOVE_REFRESH_NEXT};

	assert_int_equal(fake_send(&next_batch, header, &ioctl, sizeof(ioctl), FAKE_ANSWER_BYTES),
			 0);
}

static void begin_caching(void)
{
	if (settings.events_fd < 0) {
		print_message("skipped: this machine has no fanotify for users\n");
		skip();
	}
	ask_for_batch();
}

static bool has_settled;

static void note_settled(struct backlog_waiter *waiter)
{
	(void)waiter;
	has_settled = true;
}

static void begin_settling(void)
{
	static struct backlog_waiter waiter = {.wake = note_settled};

	has_settled = false;
	server_settle(&waiter);
	server_tick();
}

/* Plays a refresher that only confirms. Counts the notices of that kind, and name unless NULL. */
static size_t settle_name(uint8_t kind, const char *name)
{
	size_t count = 0;

	for (begin_settling(); !has_settled; server_tick()) {
		const char *bytes = next_batch.answer.batch.notices.bytes;
		const struct alcove_notice *notice;

		if (!next_batch.finishes)
			continue;
		for (int at = 0; at < next_batch.answer.batch.result.result; at += notice->bytes) {
			notice = (const void *)(bytes + at);
			count += notice->kind == kind && (!name || !strcmp(notice->names, name));
		}
		ask_for_batch();
	}
	return count;
}

static size_t settle(uint8_t kind)
{
	return settle_name(kind, NULL);
}

/* The current folder is then the tree's only entry, and "../../outside" is not in the tree. */
static int start(void **state)
{
	struct error error;

	if (make_folder(state) || chdir(folder) || mkdir("tree", 0755) || mkdir("tree/0", 0755))
		return -1;
	make_file("outside", "secret");

	struct settings wanted = fake_settings("tree");

	if (server_start(&wanted, &error) || chdir("tree/0"))
		return -1;
	source = look_up(FUSE_ROOT_ID, "0");
	return 0;
}

static int stop(void **state)
{
	server_stop();
	return nodes_bytes() || remove_folder(state);
}

#endif
