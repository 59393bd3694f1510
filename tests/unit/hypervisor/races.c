/* Under ThreadSanitizer: the paths that CPUs take at once, each CPU a thread. */
#include "dom0/memory.h"
#include "host.h"
#include "memory/pool.h"
#include "zone/ram.h"
#include "zone/release.h"
#include "zone/run.h"

#include <pthread.h>
#include <stdlib.h>

#define STEPS 3000
#define SLOTS 3
#define ZONE_BYTES (4 * MIB)

static _Thread_local unsigned own_index;
static uint64_t template, handles[SLOTS]; /* atomic */
static unsigned zones_destroyed;	  /* atomic */

/* The fake machine has one CPU at a time, so the linker sends these calls here. */
/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
struct cpu *__wrap_this_cpu(void);
void *__wrap_window_open(phys_t frame, uint64_t bytes);
void __wrap_window_close(void *window);
void __wrap_cache_flush_page(const void *page);
static bool are_threads_running;

struct cpu *__wrap_this_cpu(void)
{
	return &cpus[are_threads_running ? own_index : fake.cpu_index];
}

void *__wrap_window_open(phys_t frame, uint64_t bytes)
{
	return fake.memory + frame;
}

void __wrap_window_close(void *window)
{
}

void __wrap_cache_flush_page(const void *page)
{
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static void destroy(uint64_t handle)
{
	enum alcove_status status;

	do
		status = zone_destroy(handle);
	while (status == ALCOVE_ERR_AGAIN || status == ALCOVE_ERR_BUSY);
	shared_add(&zones_destroyed, status == ALCOVE_OK);
}

static void replace(uint64_t *slot)
{
	struct alcove_zone_copy copy = {.source = template};

	if (zone_copy(&copy) == ALCOVE_OK)
		destroy(shared_swap(slot, copy.zone));
}

static void use(uint64_t handle, unsigned choice, uint64_t address)
{
	struct zone *zone = zone_get(handle);

	if (!zone)
		return;
	if (choice == 0)
		ram_prefill(zone);
	else if (choice == 1)
		release_range(zone, &(struct alcove_zone_discard){handle, address, PAGE_BYTES});
	else if (choice == 2)
		ram_grant(zone, &(struct alcove_zone_grant){.address = address});
	else if (choice == 3)
		run_interrupt_vcpu(zone, &(struct alcove_vcpu_interrupt){.vector = 40});
	else
		ram_fill(zone, GPA(address), choice % 2);
	zone_put(zone);
}

static void take_back_and_lend(void)
{
	struct alcove_pool_block block = {0};

	if (dom0_memory_take_back(&block) != ALCOVE_OK)
		return;
	do
		pool_offer(&(struct alcove_pool_offer){.bytes = HOST_POOL_BYTES});
	while (dom0_memory_lend(&block) != ALCOVE_OK);
}

static void *be_a_cpu(void *cpu)
{
	unsigned short random_state[3] = {own_index = ((struct cpu *)cpu)->index};
	struct tlb_tag tag = {0};

	for (unsigned step = 0; step < STEPS; step++) {
		uint64_t *slot = &handles[nrand48(random_state) % SLOTS];
		unsigned choice = nrand48(random_state) % 13;

		tlb_prepare_entry(&tag);
		if (choice == 12)
			take_back_and_lend();
		else if (choice == 11)
			replace(slot);
		else if (choice == 10)
			zone_describe_next(&(struct alcove_zone_info){0});
		else if (choice == 9 && pool_reclaim() == ALCOVE_OK)
			zone_drop_spares();
		else
			use(shared_load(slot), choice, nrand48(random_state) % 16 * PAGE_BYTES);
	}
	return NULL;
}

static void make_template(void)
{
	struct alcove_zone_copy warm_up = {.flags = ALCOVE_COPY_TEACH};

	warm_up.source = template = host_zone(ZONE_BYTES, 1);
	RUN(template, STORE(0, 1), STORE(PAGE_BYTES, 2), STORE(2 * PAGE_BYTES, 3));
	assert_int_equal(host_steps(ALCOVE_CALL_ZONE_FREEZE, template), ALCOVE_OK);
	assert_int_equal(CALL(ZONE_COPY, &warm_up), ALCOVE_OK);
	RUN(warm_up.zone, LOAD(0), LOAD(PAGE_BYTES), STORE(2 * PAGE_BYTES, 4));
	host_destroy(warm_up.zone);
}

static void cpus_share_zones_templates_and_the_pool(void **state)
{
	pthread_t threads[FAKE_CPUS];

	make_template();
	are_threads_running = true;
	for (unsigned i = 0; i < FAKE_CPUS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, be_a_cpu, &cpus[i]), 0);
	for (unsigned i = 0; i < FAKE_CPUS; i++)
		pthread_join(threads[i], NULL);
	are_threads_running = false;
	assert_true(zones_destroyed > 100);
	for (unsigned i = 0; i < SLOTS; i++)
		host_destroy(handles[i]);
	host_destroy(template);
}

int main(void)
{
	const struct CMUnitTest tests[] = {HOST_TEST(cpus_share_zones_templates_and_the_pool)};

	host_vendor = ALCOVE_BACKEND_SVM;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
