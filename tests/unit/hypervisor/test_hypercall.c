/* Who may call, and that a bad request gets its error and changes nothing. */
#include "base/log.h"
#include "host.h"
#include "zone/zone.h"

static const struct alcove_zone_create good = {
	.memory_bytes = 8 * MIB, .vcpus = 2, .tsc_khz = HOST_TSC_KHZ};

static void host_info_describes_the_host(void **state)
{
	struct alcove_host_info info = host_info();

	assert_int_equal(info.abi_version, ALCOVE_ABI_VERSION);
	assert_int_equal(info.backend, host_vendor);
	assert_int_equal(info.cpus, FAKE_CPUS);
	assert_int_equal(info.pool_bytes, HOST_POOL_BYTES);
	assert_int_equal(info.pool_lent_bytes, HOST_POOL_BYTES);
}

static void only_ring_0_of_dom0_is_heard(void **state)
{
	uint64_t zone = host_zone(8 * MIB, 1);
	struct vcpu *vcpu = host_vcpu(zone, 0);

	vcpu->gpr[ALCOVE_RAX] = ALCOVE_CALL_CPU_SYNC;
	RUN(zone, DO(OP_HYPERCALL));
	assert_int_equal(vcpu->gpr[ALCOVE_RAX], ALCOVE_ERR_DENIED);

	fake.privilege = 3;
	assert_int_equal(CALL(ZONE_DESTROY, &(struct alcove_zone_handle){zone}), ALCOVE_ERR_DENIED);
	fake.privilege = 0;
	assert_int_equal(host_info().zones, 1);
}

static void malformed_calls_are_refused(void **state)
{
	const uint64_t size = sizeof(struct alcove_host_info);
	const phys_t outside[] = {HOST_HEAP, HOST_DOM0_BYTES - size + 1, GIB, 3 * GIB,
				  UINT64_MAX - 8};

	assert_int_equal(host_call_at(9, 0, 0), ALCOVE_ERR_NO_CALL);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO + 0x1000, 0, 0), ALCOVE_ERR_NO_CALL);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO | BIT(32), 0, size),
			 ALCOVE_ERR_NO_CALL);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO, 0, size + 1), ALCOVE_ERR_SIZE);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO, 0, size | BIT(32)), ALCOVE_ERR_SIZE);
	for (size_t i = 0; i < COUNT_OF(outside); i++)
		assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO, outside[i], size),
				 ALCOVE_ERR_ADDRESS);
	assert_int_equal(host_call_at(ALCOVE_CALL_HOST_INFO, HOST_DOM0_BYTES - size, size),
			 ALCOVE_OK);
}

static void bad_zones_are_refused(void **state)
{
	struct alcove_zone_create bad[7] = {good, good, good, good, good, good, good};
	struct alcove_zone_create huge = good;
	uint64_t heap_pages = heap_free_pages();

	bad[0].memory_bytes = 0;
	bad[1].memory_bytes++;
	bad[2].vcpus = 0;
	bad[3].vcpus = ALCOVE_MAX_VCPUS + 1;
	bad[4].tsc_khz = 0;
	bad[5].reserved[2] = 1;
	bad[6].ports[3] = (struct alcove_port_range){0xffff, 2};
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(CALL(ZONE_CREATE, &bad[i]), ALCOVE_ERR_INVALID);
	huge.memory_bytes = HOST_POOL_BYTES + PAGE_BYTES;
	assert_int_equal(CALL(ZONE_CREATE, &huge), ALCOVE_ERR_NO_MEMORY);
	assert_int_equal(heap_free_pages(), heap_pages);
}

static void each_failed_allocation_leaves_nothing(void **state)
{
	struct alcove_zone_create create = good;
	void *hoard[16] = {0};
	unsigned failures = 0;

	for (size_t i = 0; i < COUNT_OF(hoard); i++)
		hoard[i] = heap_alloc_page(HEAP_FOR_ZONE);
	while (heap_alloc_page(HEAP_FOR_ZONE))
		continue;
	for (;; heap_free_page(hoard[failures++])) {
		uint64_t before = heap_free_pages();
		int64_t status = CALL(ZONE_CREATE, &create);

		if (status == ALCOVE_OK)
			break;
		assert_int_equal(status, ALCOVE_ERR_NO_MEMORY);
		assert_int_equal(heap_free_pages(), before);
		assert_int_equal(host_info().zones, 0);
	}
	assert_true(failures >= 8);

	/* Now there is no page for a table, and the frame must not be taken without one. */
	struct alcove_zone_grant grant = {.zone = create.zone};

	assert_int_equal(CALL(ZONE_GRANT, &grant), ALCOVE_ERR_NO_MEMORY);
	assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES);
	/* dom0 can still reach a device that it has not touched yet. */
	RUN_DOM0(LOAD(9 * GIB));
	host_expect_event(&fake.dom0, 0);
}

static void lending_leaves_dom0_its_reserve(void **state)
{
	assert_true(host_take_back(0));
	while (heap_alloc_page(HEAP_FOR_ZONE))
		continue;

	uint64_t reserve = heap_free_pages();

	assert_int_equal(host_lend(2 * MIB, 0), ALCOVE_ERR_NO_MEMORY);
	assert_int_equal(heap_free_pages(), reserve);
	RUN_DOM0(LOAD(2 * MIB));
	host_expect_event(&fake.dom0, 0);
}

static void a_stale_handle_never_names_the_next_zone(void **state)
{
	uint64_t old = host_zone(8 * MIB, 1);

	host_destroy(old);

	uint64_t new = host_zone(8 * MIB, 1);

	assert_int_equal(old % ALCOVE_MAX_ZONES, new % ALCOVE_MAX_ZONES);
	assert_int_equal(CALL(ZONE_INFO, &(struct alcove_zone_info){.zone = old}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = old}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(CALL(ZONE_DESTROY, &(struct alcove_zone_handle){old}),
			 ALCOVE_ERR_NOT_FOUND);
	assert_int_equal(CALL(ZONE_DESTROY, &(struct alcove_zone_handle){0}), ALCOVE_ERR_NOT_FOUND);
}

static void the_table_fills_and_lists_every_zone(void **state)
{
	struct alcove_zone_create create = good;
	unsigned listed = 0;

	create.vcpus = 1;
	for (unsigned i = 0; i < ALCOVE_MAX_ZONES; i++) {
		create.label[0] = i;
		assert_int_equal(CALL(ZONE_CREATE, &create), ALCOVE_OK);
	}
	uint64_t heap_pages = heap_free_pages();

	assert_int_equal(CALL(ZONE_CREATE, &create), ALCOVE_ERR_LIMIT);
	assert_int_equal(heap_free_pages(), heap_pages);
	for (struct alcove_zone_info info = {0}; CALL(ZONE_NEXT, &info) == ALCOVE_OK; listed++)
		assert_int_equal(info.label[0], (uint8_t)listed);
	assert_int_equal(listed, ALCOVE_MAX_ZONES);
}

static uint64_t running_zone;

static void call_from_another_cpu(void)
{
	fake.cpu_index = 1;
	assert_int_equal(CALL(ZONE_DESTROY, &(struct alcove_zone_handle){running_zone}),
			 ALCOVE_ERR_BUSY);
	assert_int_equal(CALL(VCPU_RUN, &(struct alcove_vcpu_run){.zone = running_zone}),
			 ALCOVE_ERR_BUSY);
	assert_int_equal(host_zone_info(running_zone).stop_reason, ALCOVE_STOP_NONE);
	fake.cpu_index = 0;
	running_zone = 0;
}

static void a_running_zone_is_busy(void **state)
{
	struct alcove_vcpu_run run = {.zone = running_zone = host_zone(8 * MIB, 1)};

	SCRIPT(&fake.zone, {.code = OP_CALL, .function = call_from_another_cpu});
	assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
	assert_int_equal(running_zone, 0);
}

static void the_log_keeps_its_newest_lines(void **state)
{
	struct alcove_host_log chunk = {0};
	char last[sizeof(chunk.text) * 2 + 1] = "";
	uint64_t bytes = 0;

	for (unsigned i = 0; i < 2000; i++)
		log_line("line %u of %s, %lx", i, "many", UINT64_MAX);
	while (CALL(HOST_LOG, &chunk) == ALCOVE_OK && chunk.length) {
		memmove(last, last + strlen(last) - min_u64(strlen(last), 100), 101);
		strncat(last, chunk.text, chunk.length);
		bytes += chunk.length;
	}
	assert_int_equal(bytes, 16384);
	assert_non_null(strstr(last, "alcove: line 1999 of many, ffffffffffffffff\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(host_info_describes_the_host),
		HOST_TEST(only_ring_0_of_dom0_is_heard),
		HOST_TEST(malformed_calls_are_refused),
		HOST_TEST(bad_zones_are_refused),
		HOST_TEST(each_failed_allocation_leaves_nothing),
		HOST_TEST(lending_leaves_dom0_its_reserve),
		HOST_TEST(a_stale_handle_never_names_the_next_zone),
		HOST_TEST(the_table_fills_and_lists_every_zone),
		HOST_TEST(a_running_zone_is_busy),
		HOST_TEST(the_log_keeps_its_newest_lines),
	};

	return host_run_on_both_vendors(tests, COUNT_OF(tests));
}
