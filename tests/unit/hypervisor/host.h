/* A booted host on the fake machine, driven as dom0's driver would. */
#ifndef TESTS_HYPERVISOR_HOST_H
#define TESTS_HYPERVISOR_HOST_H

#include "fake/fake.h"

#define HOST_DOM0_BYTES (16 * MIB)
#define HOST_HEAP (16 * MIB)
#define HOST_POOL_BYTES (32 * MIB) /* half below 4 GiB, and half above */
#define HOST_BLOCKS (HOST_POOL_BYTES / LARGE_PAGE_BYTES)
#define HOST_REQUEST 0x5f80 /* so that long requests cross a page */
#define HOST_RECORD 0x8f00
#define HOST_BUFFER (4 * MIB) /* for a large page */
#define HOST_TSC_KHZ 2000000

extern enum alcove_backend host_vendor;

/* On a machine that is powered on. dom0 lends the whole pool, for node 0. */
void host_boot(void);

/* Fixtures. The second destroys all zones and asserts that the pool is whole. */
int host_set_up(void **state);
int host_tear_down(void **state);
#define HOST_TEST(test) cmocka_unit_test_setup_teardown(test, host_set_up, host_tear_down)
int host_run_on_both_vendors(const struct CMUnitTest *tests, size_t count);

/* A hypercall from dom0 on fake.cpu_index, which then runs on. */
int64_t host_call_at(uint64_t call, phys_t address, uint64_t size);
int64_t host_call(uint64_t call, void *request, size_t size);
#define CALL(name, request) host_call(ALCOVE_CALL_##name, request, sizeof(*(request)))

struct alcove_host_info host_info(void);
struct alcove_zone_info host_zone_info(uint64_t zone);

phys_t host_block(unsigned number);
int64_t host_lend(phys_t block, unsigned node);
phys_t host_take_back(unsigned node); /* 0 if none is free */
struct alcove_pool_offer host_offer(unsigned node, uint64_t bytes);

/* With vCPU 0 started. */
uint64_t host_zone(uint64_t memory_bytes, unsigned vcpus);
struct vcpu *host_vcpu(uint64_t handle, unsigned id);
int64_t host_steps(uint64_t call, uint64_t zone);
void host_destroy(uint64_t zone);
void host_reclaim(void);
struct alcove_zone_grant host_grant(uint64_t zone, uint64_t address, uint32_t flags);

int64_t host_save(uint64_t zone, unsigned vcpu, struct alcove_vcpu_record *record);
int64_t host_load(uint64_t zone, unsigned vcpu, const struct alcove_vcpu_record *record);

void host_script(struct fake_script *script, const struct fake_op *ops, size_t count);
#define SCRIPT(script, ...)                                                                        \
	host_script(script, (struct fake_op[]){__VA_ARGS__},                                       \
		    sizeof((struct fake_op[]){__VA_ARGS__}) / sizeof(struct fake_op))

/* Runs the vCPU until fake.zone is played out, or until it needs more than the driver.
 * An overdraft is forgiven. */
struct alcove_vcpu_run host_run(uint64_t zone, unsigned vcpu);
#define RUN(zone_handle, ...) (SCRIPT(&fake.zone, __VA_ARGS__), host_run(zone_handle, 0))
void host_run_dom0(void);
#define RUN_DOM0(...) (SCRIPT(&fake.dom0, __VA_ARGS__), host_run_dom0())

#define LOAD(at) {.code = OP_LOAD, .address = (at)}
#define STORE(at, word) {.code = OP_STORE, .address = (at), .value = (word)}
#define RDMSR(msr) {.code = OP_RDMSR, .address = (msr)}
#define WRMSR(msr, word) {.code = OP_WRMSR, .address = (msr), .value = (word)}
#define DO(opcode) {.code = (opcode)}
#define APIC_ON WRMSR(0x80f, 0x1ff)
#define RAISE(vector) WRMSR(0x83f, vector)

#define INTERRUPT(vector) (EVENT_VALID | (vector))
#define EXCEPTION(vector) (EVENT_VALID | EVENT_TYPE_EXCEPTION | (vector))
#define EVENT_GP (EXCEPTION(VECTOR_GP) | EVENT_HAS_ERROR_CODE)
#define EVENT_PF (EXCEPTION(VECTOR_PF) | EVENT_HAS_ERROR_CODE)

/* Asserts that exactly this event, or with 0 none, was delivered since the last look. */
void host_expect_event(struct fake_script *script, uint32_t event);

#endif
