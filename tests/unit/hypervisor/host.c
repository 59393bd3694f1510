#include "host.h"

#include "dom0/dom0.h"
#include "dom0/memory.h"
#include "memory/pool.h"
#include "silicon/speculation.h"
#include "zone/zone.h"

#include <stdio.h>

enum alcove_backend host_vendor;
static bool has_poison;

phys_t host_block(unsigned number)
{
	return (number < HOST_BLOCKS / 2 ? GIB : 5 * GIB) +
	       number % (HOST_BLOCKS / 2) * LARGE_PAGE_BYTES;
}

int64_t host_lend(phys_t block, unsigned node)
{
	return CALL(POOL_LEND, (&(struct alcove_pool_block){.node = node, .address = block}));
}

phys_t host_take_back(unsigned node)
{
	struct alcove_pool_block block = {.node = node};

	return CALL(POOL_RETURN, &block) == ALCOVE_OK ? block.address : 0;
}

struct alcove_pool_offer host_offer(unsigned node, uint64_t bytes)
{
	struct alcove_pool_offer offer = {.node = node, .bytes = bytes};

	assert_int_equal(CALL(POOL_OFFER, &offer), ALCOVE_OK);
	return offer;
}

void host_boot(void)
{
	static struct ranges ram, hidden;
	const struct range heap = {HOST_HEAP, HOST_HEAP + 96 * MIB};

	ram = hidden = (struct ranges){0};
	ranges_add(&ram, (struct range){0, HOST_DOM0_BYTES});
	for (unsigned i = 0; i < HOST_BLOCKS; i++)
		ranges_add(&ram, (struct range){host_block(i), host_block(i) + LARGE_PAGE_BYTES});
	ranges_add(&hidden, heap);
	heap_init(heap);
	pool_init(&ram, HOST_POOL_BYTES);
	has_poison = false;
	speculation_choose();
	virt_choose();
	context_probe();

	const struct page_table *table = dom0_memory_init(&ram, &hidden);

	for (unsigned i = 0; i < FAKE_CPUS; i++)
		cpu_add(i, true);
	for (fake.cpu_index = 0; fake.cpu_index < FAKE_CPUS; fake.cpu_index++) {
		virt_enable_cpu();
		dom0_start_cpu(table, &(struct alcove_vcpu_start){0});
		dom0_step();
	}
	fake.cpu_index = 0;
	for (unsigned i = 0; i < HOST_BLOCKS; i++)
		assert_int_equal(host_lend(host_block(i), 0), ALCOVE_OK);
	host_reclaim();
}

int host_set_up(void **state)
{
	(void)state;
	fake_power_on(host_vendor);
	host_boot();
	return 0;
}

int host_tear_down(void **state)
{
	(void)state;
	fake.privilege = 0;
	fake.dom0 = fake.zone = (struct fake_script){0};
	for (struct alcove_zone_info info = {0}; CALL(ZONE_NEXT, &info) == ALCOVE_OK;)
		host_destroy(info.zone);
	host_reclaim();
	assert_int_equal(host_info().zones, 0);
	host_offer(0, UINT64_MAX);
	if (!has_poison)
		assert_int_equal(host_info().pool_free_bytes, HOST_POOL_BYTES);
	/* A freed VMCS that a CPU still held would be written back over the page's next use. */
	if (host_vendor == ALCOVE_BACKEND_VMX)
		assert_int_equal(fake_vmx_active_count(), FAKE_CPUS);
	return 0;
}

int host_run_on_both_vendors(const struct CMUnitTest *tests, size_t count)
{
	int failures = 0;

	for (host_vendor = ALCOVE_BACKEND_SVM; host_vendor <= ALCOVE_BACKEND_VMX; host_vendor++) {
		const char *name = host_vendor == ALCOVE_BACKEND_SVM ? "AMD-V" : "VT-x";

		printf("On %s:\n", name);
		failures += _cmocka_run_group_tests(name, tests, count, NULL, NULL);
	}
	return failures;
}

int64_t host_save(uint64_t zone, unsigned vcpu, struct alcove_vcpu_record *record)
{
	int64_t status =
		CALL(VCPU_SAVE, (&(struct alcove_vcpu_transfer){zone, vcpu, 0, HOST_RECORD}));

	memcpy(record, fake.memory + HOST_RECORD, sizeof(*record));
	return status;
}

int64_t host_load(uint64_t zone, unsigned vcpu, const struct alcove_vcpu_record *record)
{
	memcpy(fake.memory + HOST_RECORD, record, sizeof(*record));
	return CALL(VCPU_LOAD, (&(struct alcove_vcpu_transfer){zone, vcpu, 0, HOST_RECORD}));
}

void host_script(struct fake_script *script, const struct fake_op *ops, size_t count)
{
	memcpy(script->ops, ops, count * sizeof(*ops));
	script->next = 0;
	script->count = count;
}

void host_run_dom0(void)
{
	for (unsigned steps = 0; fake.dom0.count; steps++) {
		assert_true(steps < 1000);
		dom0_step();
		/* The fault's handler would not return to the access. */
		if ((this_cpu()->dom0->event.info == EVENT_GP ||
		     this_cpu()->dom0->event.info == EVENT_PF) &&
		    fake.dom0.ops[fake.dom0.next].code <= OP_STORE &&
		    fake.dom0.next < fake.dom0.count)
			fake.dom0.next++;
	}
}

int64_t host_call_at(uint64_t call, phys_t address, uint64_t size)
{
	uint64_t *gpr = this_cpu()->dom0->gpr;

	gpr[ALCOVE_RAX] = call;
	gpr[ALCOVE_RDI] = address;
	gpr[ALCOVE_RSI] = size;
	RUN_DOM0(DO(OP_HYPERCALL));
	has_poison |= call == ALCOVE_CALL_POOL_POISON && gpr[ALCOVE_RAX] == ALCOVE_OK;
	return (int64_t)gpr[ALCOVE_RAX];
}

int64_t host_call(uint64_t call, void *request, size_t size)
{
	memcpy(fake.memory + HOST_REQUEST, request, size);

	int64_t status = host_call_at(call, HOST_REQUEST, size);

	memcpy(request, fake.memory + HOST_REQUEST, size);
	return status;
}

struct alcove_host_info host_info(void)
{
	struct alcove_host_info info = {0};

	assert_int_equal(CALL(HOST_INFO, &info), ALCOVE_OK);
	return info;
}

struct alcove_zone_info host_zone_info(uint64_t zone)
{
	struct alcove_zone_info info = {.zone = zone};

	assert_int_equal(CALL(ZONE_INFO, &info), ALCOVE_OK);
	return info;
}

uint64_t host_zone(uint64_t memory_bytes, unsigned vcpus)
{
	struct alcove_zone_create create = {
		.memory_bytes = memory_bytes, .vcpus = vcpus, .tsc_khz = HOST_TSC_KHZ};

	assert_int_equal(CALL(ZONE_CREATE, &create), ALCOVE_OK);
	assert_int_equal(CALL(VCPU_START, &(struct alcove_vcpu_start){.zone = create.zone}),
			 ALCOVE_OK);
	return create.zone;
}

struct vcpu *host_vcpu(uint64_t handle, unsigned id)
{
	struct zone *zone = zone_get(handle);
	struct vcpu *vcpu = zone->vcpus[id];

	zone_put(zone);
	return vcpu;
}

int64_t host_steps(uint64_t call, uint64_t zone)
{
	int64_t status;

	do
		status = host_call(call, &zone, sizeof(zone));
	while (status == ALCOVE_ERR_AGAIN);
	return status;
}

void host_destroy(uint64_t zone)
{
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_DESTROY, zone), ALCOVE_OK);
}

void host_reclaim(void)
{
	unsigned here = fake.cpu_index;
	int64_t status;

	/* An epoch begins only once somebody asks for it. */
	tlb_new_epoch();
	for (fake.cpu_index = 0; fake.cpu_index < FAKE_CPUS; fake.cpu_index++)
		assert_int_equal(host_call_at(ALCOVE_CALL_CPU_SYNC, 0, 0), ALCOVE_OK);
	fake.cpu_index = here;
	do
		status = host_call_at(ALCOVE_CALL_POOL_RECLAIM, 0, 0);
	while (status == ALCOVE_ERR_AGAIN);
	assert_int_equal(status, ALCOVE_OK);
}

struct alcove_zone_grant host_grant(uint64_t zone, uint64_t address, uint32_t flags)
{
	struct alcove_zone_grant grant = {.zone = zone, .address = address, .flags = flags};

	assert_int_equal(CALL(ZONE_GRANT, &grant), ALCOVE_OK);
	return grant;
}

struct alcove_vcpu_run host_run(uint64_t zone, unsigned vcpu)
{
	struct alcove_vcpu_run run = {.zone = zone, .vcpu = vcpu};
	uint64_t kicks = 0;

	for (unsigned calls = 0; calls < 1000; calls++) {
		assert_int_equal(CALL(VCPU_RUN, &run), ALCOVE_OK);
		run.kick_mask = kicks |= run.kick_mask;
		if (run.exit.reason == ALCOVE_EXIT_OVERDRAWN)
			run.flags = ALCOVE_RUN_FORGIVE;
		else if (run.exit.reason != ALCOVE_EXIT_HOST || !fake.zone.count)
			return run;
	}
	fail_msg("the zone makes no progress");
	return run;
}

void host_expect_event(struct fake_script *script, uint32_t event)
{
	assert_int_equal(script->delivered_count, event != 0);
	if (event)
		assert_int_equal(script->delivered[0], event);
	script->delivered_count = 0;
}
