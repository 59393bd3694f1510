/* What a config says of ports and of a health check, alone and with its image. */
#include "configs.h"

#include "agent/model/egress.h"
#include "agent/model/status.h"

static struct error error;

static struct zone_config *complete(const char *members, const char *settings)
{
	scoped_config struct zone_config *given = config_of(members);
	scoped_json cJSON *image = json_of(settings);

	return config_complete(
		given,
		&(struct new_zone){"0123456789abcdef", &(struct image){.config = image}, GIB, NULL},
		&error);
}

static void assert_ports(const char *text, size_t count, int first, int last, int inside)
{
	struct published_ports ports = {0};

	assert_int_equal(egress_parse_ports(text, &ports, &error), 0);
	assert_int_equal(ports.count, count);
	assert_int_equal(ports.each[count - 1].first, first);
	assert_int_equal(ports.each[count - 1].last, last);
	assert_int_equal(ports.each[count - 1].inside.zone_port, inside);
}

static void ports_take_dockers_spellings(void **state)
{
	(void)state;
	assert_ports("80", 1, 0, 0, 80);
	assert_ports("0:80/udp", 1, 0, 0, 80);
	assert_ports("[::1]::80-82", 3, 0, 0, 82);
	assert_ports("0.0.0.0:8000-8002:80-82", 3, 8002, 8002, 82);
	assert_ports("8000-9000:80", 1, 8000, 9000, 80);
	assert_ports("1-64", GATEWAY_MAX_PUBLISHED, 0, 0, 64);
	assert_config_refused("'publish':['8000:80-81']", "differ in length");
	assert_config_refused("'publish':['1-64','99']", "64 ports at most");
	assert_config_refused("'publish':['80/sctp']", "neither tcp nor udp");
	assert_config_refused("'publish':['80/udp:80']", "only the zone's port");
	assert_config_refused("'publish':['0']", "is not [[IP:][HOSTPORT]:]PORT");
	assert_config_refused("'publish_all':true,'network':'none'", "no network");
}

static void publishing_all_adds_only_what_is_missing(void **state)
{
	scoped_config struct zone_config *config =
		complete("'publish_all':true,'publish':['8080:80'],'exposed_ports':['80-81/udp']",
			 "{'ExposedPorts':{'80/tcp':{},'443':{}}}");

	(void)state;
	assert_json(json_get(config->document, "publish"),
		    "['8080:80','443/tcp','80/udp','81/udp']");
	assert_refused(complete("'publish_all':true", "{'ExposedPorts':{'1-99':{}}}") ? 0 : -1,
		       &error, "the image's EXPOSE");
}

static void a_chosen_port_is_stored_until_the_run_ends(void **state)
{
	struct zone_status status = {.host_ports = {0, 40000}}, read;

	(void)state;
	status_begin_run(&status, "boot", 1);

	scoped_json cJSON *stored = status_encode(&status);

	assert_int_equal(status_decode(stored, &read, &error), 0);
	assert_int_equal(read.host_ports[1], 40000);
	status_end_run(&read, &(struct vmm_exit){.reason = VMM_REASON_EXITED});
	assert_int_equal(read.host_ports[1], 0);
}

static void the_images_check_fills_in_the_zones(void **state)
{
	static const char image[] =
		"{'Healthcheck':{'Test':['CMD','a'],'Interval':2e9,'Timeout':1e99,'Retries':5}}";
	scoped_config struct zone_config *merged = complete("'healthcheck':{'retries':1}", image);
	scoped_config struct zone_config *off = complete("'healthcheck':{'test':['NONE']}", image);
	scoped_config struct zone_config *odd = complete("", "{'Healthcheck':{'Test':['CMD',1]}}");

	(void)state;
	assert_json(json_get(merged->document, "healthcheck"),
		    "{'test':['CMD','a'],'interval_ms':2000,'timeout_ms':2147483647,'retries':1}");
	assert_true(health_is_checked(&merged->healthcheck));
	assert_false(health_is_checked(&off->healthcheck) || health_is_checked(&odd->healthcheck));
	assert_config_refused("'healthcheck':{'test':['curl','x']}", "its test is NONE, or CMD");
}

static void failures_count_in_a_row_and_after_the_start_period(void **state)
{
	const struct health_check check = {.start_period_ms = 100, .retries = 2};
	struct health health = {0};

	(void)state;
	health_note_probe(&check, &health, 10, false);
	health_note_probe(&check, &health, 20, false);
	assert_true(health.state == HEALTH_STARTING && !health.failing_streak);
	assert_int_equal(health_pause_ms(&check, &health, 20), 5000);
	health_note_probe(&check, &health, 30, true);
	assert_int_equal(health_pause_ms(&check, &health, 30), 30000);
	health_note_probe(&check, &health, 40, false);
	assert_true(health.state == HEALTH_HEALTHY && health.failing_streak == 1);
	health_note_probe(&check, &health, 50, false);
	assert_int_equal(health.state, HEALTH_UNHEALTHY);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ports_take_dockers_spellings),
		cmocka_unit_test(publishing_all_adds_only_what_is_missing),
		cmocka_unit_test(a_chosen_port_is_stored_until_the_run_ends),
		cmocka_unit_test(the_images_check_fills_in_the_zones),
		cmocka_unit_test(failures_count_in_a_row_and_after_the_start_period),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
