/* The calls that --systemd-cgroup makes, as a fake manager on a socket of its own receives them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-bus.h>

#include "../vmm/checks.h"
#include "base/memory.h"
#include "base/scope.h"
#include "oci/systemd.h"

static struct error error;
static char heard[4096];
static int listener;

static int answer(sd_bus_message *call, void *refusal, sd_bus_error *failure)
{
	if (sd_bus_message_is_method_call(call, NULL, "Hello") > 0)
		return sd_bus_reply_method_return(call, "s", ":1.1");
	if (sd_bus_message_is_method_call(call, "org.freedesktop.systemd1.Manager", NULL) <= 0)
		return 0;

	FILE *text = fmemopen(heard, sizeof(heard), "w");

	sd_bus_message_dump(call, text, SD_BUS_MESSAGE_DUMP_WITH_HEADER);
	(void)fclose(text);
	return refusal ? sd_bus_error_set(failure, SD_BUS_ERROR_FAILED, refusal)
		       : sd_bus_reply_method_return(call, "");
}

static void *serve_one_client(void *refusal)
{
	int client = accept(listener, NULL, NULL);
	sd_bus *bus;

	sd_bus_new(&bus);
	sd_bus_set_fd(bus, client, client);
	sd_bus_set_server(bus, true, (sd_id128_t){.bytes = {1}});
	sd_bus_add_filter(bus, NULL, answer, refusal);
	sd_bus_start(bus);
	for (int result; (result = sd_bus_process(bus, NULL)) >= 0;)
		if (!result)
			sd_bus_wait(bus, UINT64_MAX);
	return sd_bus_close_unref(bus);
}

static pthread_t start_manager(const char *refusal)
{
	pthread_t manager;

	assert_int_equal(pthread_create(&manager, NULL, serve_one_client, (void *)refusal), 0);
	return manager;
}

TEST(a_scope_is_asked_for_and_a_refusal_is_quoted)
{
	scoped_json cJSON *json = cJSON_CreateObject();
	scoped_memory char *path = systemd_name_scope(json, "a-b.slice:test:one", &error);
	pthread_t manager = start_manager("Unit exists.");

	assert_string_equal(path, "/a.slice/a-b.slice/test-one.scope");
	assert_int_equal(systemd_start_scope(json, 4711, &error), -1);
	pthread_join(manager, NULL);
	assert_string_equal(error.message, "systemd: StartTransientUnit: Unit exists.");
	assert_contains(heard, "MESSAGE \"ssa(sv)a(sa(sv))\"");
	assert_contains(heard, "STRING \"test-one.scope\"");
	assert_contains(heard, "UINT32 4711;");
	assert_contains(heard, "STRING \"a-b.slice\"");
	assert_contains(heard, "STRING \"inactive-or-failed\"");
}

TEST(a_quota_is_given_in_microseconds_a_second)
{
	scoped_json cJSON *json = cJSON_Parse("{\"unit\": \"test-one.scope\"}");
	scoped_json cJSON *files = cJSON_Parse("{\"cpu.max\": \"90000 100000\"}");
	pthread_t manager = start_manager(NULL);

	assert_int_equal(systemd_note_limits(json, files, &error), 0);
	pthread_join(manager, NULL);
	assert_contains(heard, "Member=SetUnitProperties");
	assert_contains(heard, "STRING \"CPUQuotaPerSecUSec\"");
	assert_contains(heard, "UINT64 900000;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_scope_is_asked_for_and_a_refusal_is_quoted),
		cmocka_unit_test(a_quota_is_given_in_microseconds_a_second),
	};
	char folder[] = "/tmp/alcove-XXXXXX";
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "%s/bus", mkdtemp(folder));

	scoped_memory char *bus = memory_printf("unix:path=%s", address.sun_path);

	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1) ||
	    setenv("DBUS_SYSTEM_BUS_ADDRESS", bus, true))
		return EXIT_FAILURE;

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	unlink(address.sun_path);
	rmdir(folder);
	return failures;
}
