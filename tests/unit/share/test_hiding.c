/* What is covered by a mount or matched by --hide, against a kernel that sends whatever it likes.
 */
#include "served_tree.h"
#include "share/fs/hiding.h"

TEST(a_hidden_place_stays_hidden_and_the_way_to_it_stays_put)
{
	covers_add("0/config/secret", true);
	ASK(FORGET, source, forget, NULL, 1);
	source = look_up(FUSE_ROOT_ID, "0");
	assert_int_equal(mkdir("config", 0755), 0);
	make_file("config/secret", "text");

	uint64_t config = look_up(source, "config"), secret = look_up(config, "secret");

	assert_int_equal(call.answer.entry.attr.size, 0);
	assert_int_equal(ASK(OPEN, secret, open, NULL, .flags = O_WRONLY), EROFS);
	assert_int_equal(ASK(LINK, source, link, "copy", secret), EROFS);
	assert_int_equal(ask(FUSE_UNLINK, config, "", 0, "secret"), EBUSY);
	assert_int_equal(ask(FUSE_RMDIR, source, "", 0, "config"), EBUSY);
	assert_int_equal(unlink("config/secret"), 0);
	assert_int_equal(look_up(config, "secret"), secret);

	assert_false(rename("config", "old") || mkdir("config", 0755));
	make_file("config/secret", "text");
	look_up(look_up(source, "config"), "secret");
	assert_int_equal(call.answer.entry.attr.size, 0);
}

static void cover(const char *path)
{
	covers_add(path, true);
	ASK(FORGET, source, forget, NULL, 1);
	source = look_up(FUSE_ROOT_ID, "0");
}

static uint64_t size_of(uint64_t in, const char *name)
{
	look_up(in, name);
	return call.answer.entry.attr.size;
}

/* Hard links stand for a file system that folds case. */
TEST(a_hidden_place_is_hidden_in_any_spelling_that_leads_to_it)
{
	cover("0/secret");
	make_file("secret", "text");
	make_file("Secret", "other");
	assert_false(link("secret", "SECRET") || link("secret", "\u017fecret"));
	assert_int_equal(size_of(source, "SECRET"), 0);
	assert_int_equal(size_of(source, "\u017fecret"), 0);
	assert_int_equal(size_of(source, "Secret"), 5);
	assert_int_equal(ask(FUSE_UNLINK, source, "", 0, "SECRET"), EBUSY);
	assert_int_equal(ASK(CREATE, source, create, "SECRET", .flags = O_RDWR), ESTALE);
	assert_int_equal(ask(FUSE_UNLINK, source, "", 0, "Secret"), 0);
}

TEST(a_cover_follows_a_moved_folder_that_the_zone_has_forgotten)
{
	cover("0/config/secret");
	assert_int_equal(mkdir("config", 0755), 0);
	make_file("config/secret", "text");
	ASK(FORGET, look_up(source, "config"), forget, NULL, 1);
	assert_int_equal(rename("config", "old"), 0);

	uint64_t old = look_up(source, "old");

	assert_int_equal(size_of(old, "secret"), 0);
	ASK(FORGET, call.answer.entry.nodeid, forget, NULL, 1);
	assert_false(unlink("old/secret") || rmdir("old"));
	ASK(FORGET, old, forget, NULL, 1);
	assert_null(node_find(old));
}

static void hide(const char *pattern)
{
	struct error error;

	assert_int_equal(hide_add(&hiding_rules, pattern, &error), 0);
}

static int ask_name(uint32_t opcode, uint64_t in, const char *name)
{
	return ask(opcode, in, "", 0, name);
}

static int move(uint64_t from, const char *name, uint64_t to, const char *new_name, uint32_t flags)
{
	struct {
		struct fuse_rename2_in fixed;
		char name[32];
	} body = {{.newdir = to, .flags = flags}, ""};

	return ask(FUSE_RENAME2, from, &body, (size_t)(stpcpy(body.name, name) + 1 - (char *)&body),
		   new_name);
}

static bool is_listed(uint32_t opcode, uint64_t in, const char *name)
{
	struct fuse_read_in read = {.size = FAKE_ANSWER_BYTES};

	assert_int_equal(ask(opcode, in, &read, sizeof(read), NULL), 0);
	return memmem(call.answer.bytes, call.written - sizeof(call.header), name, strlen(name));
}

static void assert_holds(const char *path, const char *text)
{
	char found[32] = "";
	scoped_fd int fd = open(path, O_RDONLY);

	assert_true(read(fd, found, sizeof(found) - 1) >= 0);
	assert_string_equal(found, text);
}

TEST(what_matches_has_no_name_and_no_entry_even_if_it_comes_later)
{
	hide("*.key");
	hide("!public.key");
	begin_caching();
	make_file("early.key", "text");
	make_file("public.key", "text");
	assert_true(is_listed(FUSE_READDIRPLUS, source, "public.key"));
	assert_int_equal(look_up(source, "late.key"), 0);
	make_file("late.key", "text");
	assert_int_equal(settle(ALCOVE_NOTICE_CREATED), 0);
	for (const char *const *name = (const char *[]){"early.key", "late.key", NULL}; *name;
	     name++) {
		assert_int_equal(look_up(source, *name), 0);
		assert_false(is_listed(FUSE_READDIR, source, *name));
		assert_false(is_listed(FUSE_READDIRPLUS, source, *name));
	}
}

TEST(what_matches_cannot_be_opened_replaced_moved_or_deleted)
{
	hide(".env");
	make_file(".env", "text");
	make_file("mine", "other");

	uint64_t mine = look_up(source, "mine");

	assert_int_equal(ASK(CREATE, source, create, ".env", .flags = O_RDWR | O_TRUNC), EACCES);
	assert_int_equal(ASK(MKNOD, source, mknod, ".env", .mode = S_IFREG), EACCES);
	assert_int_equal(ASK(MKDIR, source, mkdir, ".env", .mode = 0755), EACCES);
	assert_int_equal(ASK(LINK, source, link, ".env", mine), EACCES);
	assert_int_equal(ask(FUSE_SYMLINK, source, ".env", sizeof(".env"), "mine"), EACCES);
	assert_int_equal(ask_name(FUSE_UNLINK, source, ".env"), ENOENT);
	assert_int_equal(move(source, ".env", source, "shown", 0), ENOENT);
	assert_int_equal(move(source, "mine", source, ".env", 0), EACCES);
	assert_int_equal(move(source, "mine", source, ".env", RENAME_EXCHANGE), EACCES);
	assert_holds(".env", "text");
	assert_holds("mine", "other");
}

TEST(no_folder_moves_to_where_the_patterns_would_judge_it_otherwise)
{
	hide("/config/secret");
	hide("*.key");
	assert_false(mkdir("config", 0755) || mkdir("other", 0755) || mkdir("keys", 0755));
	make_file("config/secret", "text");
	make_file("other/secret", "planted");
	make_file("keys/a.key", "text");
	assert_int_equal(move(source, "config", source, "shown", 0), EXDEV);
	assert_int_equal(move(source, "other", source, "config", RENAME_EXCHANGE), EXDEV);
	assert_int_equal(move(source, "keys", look_up(source, "other"), "keys", 0), 0);
	assert_int_equal(ask_name(FUSE_LOOKUP, look_up(look_up(source, "other"), "keys"), "a.key"),
			 ENOENT);
	assert_int_equal(ask_name(FUSE_RMDIR, source, "config"), ENOTEMPTY);
	assert_holds("config/secret", "text");
}

/* Nothing here confirms a notice, so the server's names stay as they were. */
TEST(a_known_file_is_out_of_reach_once_the_host_moves_it_to_a_hidden_place)
{
	hide("vault/");
	hide(".env");
	assert_false(mkdir("open", 0755));
	make_file("draft", "text");
	make_file("open/inner", "text");

	uint64_t draft = look_up(source, "draft"), handle = open_file(draft, O_RDWR);
	uint64_t opened = look_up(source, "open"), inner = look_up(opened, "inner");

	assert_false(rename("draft", ".env") || rename("open", "vault"));
	make_file("vault/late", "text");
	assert_int_equal(ASK(READ, draft, read, NULL, .fh = handle, .size = 4), ESTALE);
	assert_int_equal(ASK(READ, source, read, NULL, .fh = handle, .size = 4), EBADF);
	assert_int_equal(ASK(OPEN, draft, open, NULL, .flags = O_RDONLY), ESTALE);
	assert_int_equal(ASK(SETATTR, draft, setattr, NULL, .valid = FATTR_SIZE), ESTALE);
	assert_int_equal(ASK(LINK, source, link, "shown", draft), ESTALE);
	assert_int_equal(ASK(OPEN, inner, open, NULL, .flags = O_RDONLY), ESTALE);
	assert_int_equal(ask_name(FUSE_LOOKUP, opened, "late"), ESTALE);
	assert_int_equal(ASK(READDIR, opened, read, NULL, .size = FAKE_ANSWER_BYTES), ESTALE);
	assert_int_not_equal(move(opened, "inner", source, "shown", 0), 0);
	assert_holds(".env", "text");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVER_TEST(a_hidden_place_stays_hidden_and_the_way_to_it_stays_put),
		SERVER_TEST(a_hidden_place_is_hidden_in_any_spelling_that_leads_to_it),
		SERVER_TEST(a_cover_follows_a_moved_folder_that_the_zone_has_forgotten),
		SERVER_TEST(what_matches_has_no_name_and_no_entry_even_if_it_comes_later),
		SERVER_TEST(what_matches_cannot_be_opened_replaced_moved_or_deleted),
		SERVER_TEST(no_folder_moves_to_where_the_patterns_would_judge_it_otherwise),
		SERVER_TEST(a_known_file_is_out_of_reach_once_the_host_moves_it_to_a_hidden_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
