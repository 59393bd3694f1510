/* The size of an engine's zone. The folder stands for a pod's cgroup. */
#include "check.h"
#include "folder.h"

#include <sys/stat.h>

#include "agent/engine/sizing.h"
#include "base/file.h"
#include "base/units.h"

struct pod {
	const char *type;
	int64_t memory_mib, quota, shares; /* the sums over its containers */
	bool all_are_limited;
	uint64_t pool_mib;
};

/* 0 is the default. */
static void assert_size(struct pod pod, int64_t memory_mib, int64_t cpus)
{
	const char *limit = pod.all_are_limited ? "100000\n" : "max\n";
	scoped_memory char *cgroup = memory_printf("%s/sandbox/zone", folder);
	scoped_memory char *text =
		memory_printf("{\"annotations\": {\"io.kubernetes.cri.container-type\": \"%s\","
			      "\"io.kubernetes.cri.sandbox-memory\": \"%ld\","
			      "\"io.kubernetes.cri.sandbox-cpu-quota\": \"%ld\","
			      "\"io.kubernetes.cri.sandbox-cpu-shares\": \"%ld\"}}",
			      pod.type, pod.memory_mib << 20, pod.quota, pod.shares);
	scoped_json cJSON *bundle = cJSON_Parse(text), *config = cJSON_CreateObject();
	struct error error;

	mkdirat(folder_fd, "sandbox", 0700);
	assert_int_equal(file_replace(folder_fd, "memory.max", limit, false, &error), 0);
	assert_int_equal(file_replace(folder_fd, "cpu.max", limit, false, &error), 0);
	sizing_set(config, bundle, cgroup,
		   &(struct alcove_host_info){.cpus = 8, .pool_bytes = pod.pool_mib * MIB});
	assert_int_equal(json_integer(config, "memory_bytes", 0), memory_mib << 20);
	assert_int_equal(json_integer(config, "cpus", 0), cpus);
}

static void limits_alone_size_a_pod_whose_containers_all_have_them(void **state)
{
	(void)state;
	assert_size((struct pod){"sandbox", 400, 180000, 4096, true, 16384}, 512, 2);
	assert_size((struct pod){"sandbox", 4096, 9900000, 2, true, 16384}, 4352, 8);
}

static void a_container_without_a_limit_gets_room_beside_its_sidecar(void **state)
{
	(void)state;
	assert_size((struct pod){"sandbox", 32, 10000, 3172, false, 16384}, 128 + 2048, 4);
	assert_size((struct pod){"sandbox", 0, 0, 2, false, 16000}, 1920, 1);
}

static void that_room_has_bounds(void **state)
{
	(void)state;
	assert_size((struct pod){"sandbox", 0, 0, 0, false, 2048}, 512, 0);
	assert_size((struct pod){"sandbox", 0, 0, 99999, false, 1 << 20}, 4096, 8);
	assert_size((struct pod){"sandbox", 1600, 0, 0, false, 2000}, 1920, 0);
	/* Admission refuses this one, by its limit. */
	assert_size((struct pod){"sandbox", 4096, 0, 0, false, 2000}, 4352, 0);
}

static void what_is_no_pod_gets_none(void **state)
{
	(void)state;
	assert_size((struct pod){"", 0, 0, 4096, false, 16384}, 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(limits_alone_size_a_pod_whose_containers_all_have_them),
		folder_test(a_container_without_a_limit_gets_room_beside_its_sidecar),
		folder_test(that_room_has_bounds),
		folder_test(what_is_no_pod_gets_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
