/* A start that fails, at each of its steps in turn, says why and leaves nothing behind. */
#include "lifecycle.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/host/file_server.h"
#include "agent/lifecycle/authority.h"

/* A zone that holds something of every row. */
static struct zone *create_with_all(int port)
{
	const char *hosts[] = {"api.example"};
	struct secret_change secret = {"KEY", "made-up-value", .hosts = {hosts, 1}};
	scoped_memory char *image = fake_host_path("image"), *kernel = fake_host_path("kernel");
	scoped_memory char *members = memory_printf(
		"'image':'%s','kernel':'%s','isolation':'dedicated','cpus':0.5,'secrets':['KEY'],"
		"'publish':['%d:80'],'mounts':[{'volume':'v','target':'/v'},{'source':'/tmp','target':'/s'}]",
		image, kernel, port);

	close(file_create(AT_FDCWD, image, O_WRONLY));
	close(file_create(AT_FDCWD, kernel, O_WRONLY));
	assert_done(authority_set_secret(&secret, &error));
	return create("sleep", members);
}

static struct zone *create_with_free_port(void)
{
	int port;

	close(fake_host_listen(&port));
	return create_with_all(port);
}

static void assert_all_is_given_back(struct zone *zone)
{
	scoped_memory char *spool = memory_printf("%s/vmm.spool", zone->id);

	await_in(zone, !zone_has_run(zone));
	assert_int_equal(faccessat(host.zones_fd, spool, F_OK, 0), -1);
	pthread_mutex_unlock(&zone->lock);
	assert_nothing_is_held();
	pthread_mutex_lock(&zone->lock);
}

static void assert_start_fails(struct zone *zone, const char *cause)
{
	assert_refused(start_and_await(zone), &error, cause);
	assert_int_equal(zone->run.phase, PHASE_IDLE);
	assert_int_equal(zone->status.state, ZONE_CREATED);
	assert_all_is_given_back(zone);
}

/* So no failure has left a volume locked, or a port bound. */
static void assert_it_still_starts(struct zone *zone)
{
	assert_events("defined ");
	assert_done(start_and_await(zone));
}

static void the_host_refuses(void **state)
{
	static const char *const calls[][2] = {
		{"cgroup_create", "cgroup_create fails"},
		{"dedicated_grant", "dedicated_grant fails"},
		{"create_zone", "cannot create a zone"},
		{"alcove-vmm", "alcove-vmm fails"},
	};
	scoped_zone struct zone *zone = create_with_free_port();

	(void)state;
	fake_host.is_full = true;
	assert_start_fails(zone, "the host is full");
	fake_host.is_full = false;
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
		fake_host.failing = calls[i][0];
		assert_start_fails(zone, calls[i][1]);
	}
	fake_host.failing = NULL;
	assert_it_still_starts(zone);
}

static void a_file_is_missing(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();
	scoped_memory char *folder = memory_printf("state/zones/%s", zone->id);
	scoped_memory char *disk = memory_printf("%s/disk", folder),
			   *aside = fake_host_path("aside");
	const char *const files[][2] = {
		{folder, "cannot open the folder"},
		{"image", "the zone's image"},
		{disk, "cannot open disk"},
		{"state/volumes-v1/v", "cannot open the volume v"},
		{"kernel", "the zone's kernel"},
		{"helpers/alcove-init", "alcove-init"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
		scoped_memory char *path = fake_host_path(files[i][0]);

		assert_int_equal(rename(path, aside), 0);
		assert_start_fails(zone, files[i][1]);
		assert_int_equal(rename(aside, path), 0);
	}
	assert_it_still_starts(zone);
}

static void a_file_is_unfit(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();
	scoped_memory char *grants = memory_printf("%s/grants.json", zone->id);
	scoped_memory char *kernel = fake_host_path("kernel");

	(void)state;
	assert_done(file_replace(host.zones_fd, grants, "{", false, &error));
	assert_start_fails(zone, "grants.json");
	assert_false(unlinkat(host.zones_fd, grants, 0) || unlink(kernel) || mkfifo(kernel, 0600));
	assert_start_fails(zone, "must be a regular file");
	assert_false(unlink(kernel) || close(file_create(AT_FDCWD, kernel, O_WRONLY)));
	assert_it_still_starts(zone);
}

static void another_has_the_port_or_the_volume(void **state)
{
	int port, listener = fake_host_listen(&port);
	scoped_zone struct zone *zone = create_with_all(port);

	(void)state;
	assert_refused(start_and_await(zone), &error, "cannot publish");
	close(listener);
	assert_all_is_given_back(zone);

	scoped_zone struct zone *rival = run("sleep", "'mounts':[{'volume':'v','target':'/v'}]");

	assert_refused(start_and_await(zone), &error, "the volume v is in use");
	assert_done(operation_stop(rival, OWN_WAY, &error));
	/* The task that watched its file server or gateway needs the lock to end. */
	pthread_mutex_unlock(&rival->lock);
	assert_all_is_given_back(zone);
	pthread_mutex_lock(&rival->lock);
	assert_done(start_and_await(zone));
}

static int refuse_bundle(const void *bundle, const struct zone *zone, struct spec *spec,
			 uint32_t *flags, struct error *failure)
{
	(void)bundle, (void)zone, (void)flags;
	spec_add(spec, ALCOVE_SPEC_ARG, "half");
	return error_set(failure, ENOTSUP, "the bundle is refused");
}

static void a_zone_made_for_the_start_goes_with_it(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();
	struct start start = {START_FOR(-1), .describe = refuse_bundle};

	(void)state;
	assert_refused(operation_start_new(zone, &start, &error), &error, "the bundle is refused");
	assert_true(zone->is_removed);
	assert_events("defined undefined ");
}

static void a_run_whose_cpu_limit_cannot_be_set_is_killed(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();

	(void)state;
	fake_host.failing = "cgroup_limit_cpus";
	assert_refused(start_and_await(zone), &error, "cgroup_limit_cpus fails");
	assert_ended(zone, VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED);
	assert_all_is_given_back(zone);
}

static void a_gateway_that_cannot_start_is_tried_again(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();
	int before = fake_host.gateways_started;

	(void)state;
	fake_host.failing = "alcove-gateway-tls";
	assert_done(start_and_await(zone));
	fake_host.failing = NULL;
	await_in(zone, fake_host.gateways_started > before);
}

/* It starts after the VMM, which has the zone fail with what it reads here. */
static void a_file_server_that_cannot_start_says_so_to_the_vmm(void **state)
{
	scoped_json cJSON *words = cJSON_CreateArray();
	struct vmm_file_server vmms, own;
	char said[100] = "";

	(void)state;
	fake_host.failing = "alcove-share";
	assert_done(file_server_link(&vmms, &own, &error));
	assert_refused(file_server_start(words, 0, -1, -1, &own, &error), &error, "share fails");
	assert_true(recv(vmms.control_fd, said, sizeof(said) - 1, MSG_DONTWAIT) > 0);
	assert_string_equal(said, "alcove-share fails");
	assert_false(close(vmms.control_fd) || close(vmms.server_fd) || close(own.control_fd) ||
		     close(own.server_fd));
}

static void a_policy_tries_a_failed_start_again(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "'restart':'always'");

	(void)state;
	fake_host.failing = "create_zone";
	assert_refused(start_and_await(zone), &error, "Cannot allocate memory");
	assert_int_equal(zone->status.state, ZONE_CRASHED);
	await_in(zone, zone->status.runs > 1);
	fake_host.failing = NULL;
	await_in(zone, zone->status.state == ZONE_RUNNING);
}

/* Nearly every call of a start takes a descriptor, so this fails it between any two of them. */
static void the_descriptors_run_out_at_each_point(void **state)
{
	scoped_zone struct zone *zone = create_with_free_port();
	struct rlimit usual;
	int failures = 0;

	(void)state;
	getrlimit(RLIMIT_NOFILE, &usual);
	for (rlim_t limit = 3; zone->status.state != ZONE_RUNNING; limit++, failures++) {
		struct start start = {START_FOR(-1)};

		assert_true(limit < usual.rlim_cur);
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max});

		int result = operation_start(zone, &start, &error);

		setrlimit(RLIMIT_NOFILE, &usual);
		if (result || run_await_start(zone, &start, &error))
			assert_all_is_given_back(zone);
	}
	assert_true(failures > 30);
}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		lifecycle_test(the_host_refuses),
		lifecycle_test(a_file_is_missing),
		lifecycle_test(a_file_is_unfit),
		lifecycle_test(another_has_the_port_or_the_volume),
		lifecycle_test(a_zone_made_for_the_start_goes_with_it),
		lifecycle_test(a_run_whose_cpu_limit_cannot_be_set_is_killed),
		lifecycle_test(a_gateway_that_cannot_start_is_tried_again),
		lifecycle_test(a_file_server_that_cannot_start_says_so_to_the_vmm),
		lifecycle_test(a_policy_tries_a_failed_start_again),
		lifecycle_test(the_descriptors_run_out_at_each_point),
	};

	(void)count;
	fake_helper_run(arguments);
	fake_host_open(NULL);

	int result = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return result;
}
