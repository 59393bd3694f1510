/* The CLI's part in a pull: credentials and progress. */
#include "../agent/check.h"

#include <fcntl.h>
#include <ftw.h>
#include <pty.h>
#include <sys/stat.h>

#include "cli/credentials.h"
#include "cli/progress.h"

static int enter_new_home(void **state)
{
	char *home = memory_printf("/tmp/alcove-home-XXXXXX");

	*state = home;
	unsetenv("XDG_CONFIG_HOME");
	unsetenv("DOCKER_CONFIG");
	return !mkdtemp(home) || chdir(home) || mkdir(".docker", 0700) || setenv("HOME", home, 1) ||
	       setenv("PATH", home, 1);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static int remove_home(void **state)
{
	scoped_memory char *home = *state;

	return nftw(home, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);

	assert_int_equal(file_write_fd(fd, text, strlen(text)), 0);
}

/* As Notepad would save it. */
static void write_docker_config(const char *quoted)
{
	scoped_json cJSON *config = json_of(quoted);
	scoped_memory char *json = cJSON_PrintUnformatted(config);
	scoped_memory char *text = memory_printf("\xef\xbb\xbf%s\r\n", json);

	write_file(".docker/config.json", text);
}

static void assert_finds(const char *registry, const char *expected)
{
	struct error error;
	scoped_json cJSON *found = credentials_find(registry, &error);

	if (!found)
		fail_msg("%s", error.message);
	assert_json(found, expected);
}

static void assert_lookup_fails(const char *registry, const char *cause)
{
	struct error error;
	scoped_json cJSON *found = credentials_find(registry, &error);

	assert_refused(found ? 0 : -1, &error, cause);
}

static void dockers_file_is_read(void **state)
{
	(void)state;
	assert_finds("a.test", "{}");
	write_docker_config("{'auths': {'https://index.docker.io/v1/': {'auth': 'dTpwOnE='},"
			    "'a.test:5000': {'auth': 'dTo=', 'identitytoken': 't'},"
			    "'http://b.test/v2/': {'username': 'u', 'password': 'p'},"
			    "'bad.test': {'auth': '!'}}}");
	assert_finds("docker.io", "{'username': 'u', 'password': 'p:q'}");
	assert_finds("a.test:5000", "{'identity_token': 't'}");
	assert_finds("a.test", "{}");
	assert_finds("b.test", "{'username': 'u', 'password': 'p'}");
	assert_lookup_fails("bad.test", "not base64");
}

static void dockers_helpers_are_asked(void **state)
{
	(void)state;
	write_docker_config("{'credsStore': 'echo', 'credHelpers': {'b.test': 'missing'}}");
	write_file("docker-credential-echo",
		   "#!/bin/sh\nread -r server\ncase \"$1 $server\" in\n"
		   "'get none.test') echo 'credentials not found in native keychain'; exit 1;;\n"
		   "'get locked.test') echo 'it is locked'; exit 1;;\nesac\n"
		   "printf '{\"Username\":\"u\",\"Secret\":\"%s\"}' \"$server\"\n");
	assert_finds("a.test", "{'username': 'u', 'password': 'a.test'}");
	assert_finds("docker.io", "{'username': 'u', 'password': 'https://index.docker.io/v1/'}");
	assert_finds("none.test", "{}");
	assert_lookup_fails("locked.test", "docker-credential-echo failed: it is locked");
	assert_lookup_fails("b.test", "cannot run docker-credential-missing");
}

static void saved_credentials_are_private_and_come_first(void **state)
{
	scoped_json cJSON *own = json_of("{'username': 'me', 'password': 'mine'}");
	struct error error;
	struct stat status;

	(void)state;
	write_docker_config("{'auths': {'a.test': {'auth': 'dTpw'}}}");
	assert_int_equal(credentials_save("a.test", own, &error), 0);
	assert_int_equal(stat(".config/alcove/credentials.json", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_finds("a.test", "{'username': 'me', 'password': 'mine'}");
	assert_int_equal(credentials_forget("a.test", &error), 1);
	assert_int_equal(credentials_forget("a.test", &error), 0);
	assert_finds("a.test", "{'username': 'u', 'password': 'p'}");
	write_file(".config/alcove/credentials.json", "{\"version\": 2}");
	assert_refused(credentials_save("a.test", own, &error), &error, "not of version 1");
}

static void assert_shows(int reader, int writer, const char *expected)
{
	scoped_json cJSON *all = json_of(
		"[{'digest': 'sha256:a', 'step': 'downloading', 'bytes': 0, 'total_bytes': 3072},"
		"{'digest': 'sha256:a', 'step': 'downloading', 'bytes': 1024, 'total_bytes': 3072},"
		"{'digest': 'sha256:a', 'step': 'downloaded', 'bytes': 3072, 'total_bytes': 3072}]");
	scoped_progress struct progress progress = {.output = fdopen(writer, "w")};
	char text[1024] = "";

	for (const cJSON *news = all->child; news; news = news->next)
		progress_show(&progress, news);
	assert_true(progress.output && !fclose(progress.output));
	for (size_t used = 0; read(reader, text + used, sizeof(text) - used - 1) > 0;)
		used = strlen(text);
	close(reader);
	assert_string_equal(text, expected);
}

static void progress_is_lines_in_a_pipe_and_bars_on_a_terminal(void **state)
{
	int ends[2];

	(void)state;
	unsetenv("TERM");
	assert_int_equal(pipe(ends), 0);
	assert_shows(ends[0], ends[1], "a: downloading (3 KiB)\na: downloaded (3 KiB)\n");
	assert_int_equal(openpty(&ends[0], &ends[1], NULL, NULL, NULL), 0);
	assert_shows(
		ends[0], ends[1],
		"\033[?7la: downloading [                              ] 0 B of 3 KiB\033[?7h\r\n"
		"\033[1A\033[J"
		"\033[?7la: downloading [==========                    ] 1 KiB of 3 KiB\033[?7h\r\n"
		"\033[1A\033[J"
		"a: downloaded (3 KiB)\r\n");
}

#define TEST_AT_HOME(test) cmocka_unit_test_setup_teardown(test, enter_new_home, remove_home)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST_AT_HOME(dockers_file_is_read),
		TEST_AT_HOME(dockers_helpers_are_asked),
		TEST_AT_HOME(saved_credentials_are_private_and_come_first),
		cmocka_unit_test(progress_is_lines_in_a_pipe_and_bars_on_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
