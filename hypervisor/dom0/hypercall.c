#include "dom0/hypercall.h"

#include "base/counters.h"
#include "base/log.h"
#include "dom0/memory.h"
#include "machine/machine.h"
#include "memory/physical.h"
#include "memory/pool.h"
#include "silicon/microcode.h"
#include "silicon/speculation.h"
#include "zone/ram.h"
#include "zone/release.h"
#include "zone/run.h"

/* The hypervisor's own copy: dom0 cannot change it between the check and the use. */
union request {
	uint64_t zone; /* first in every request that names one */
	struct alcove_host_info host_info;
	struct alcove_host_counters host_counters;
	struct alcove_host_log host_log;
	struct alcove_cpu_describe cpu_describe;
	struct alcove_pool_block pool_block;
	struct alcove_pool_offer pool_offer;
	struct alcove_pool_poison pool_poison;
	struct alcove_zone_create zone_create;
	struct alcove_zone_copy zone_copy;
	struct alcove_zone_discard zone_discard;
	struct alcove_zone_read zone_read;
	struct alcove_vcpu_transfer vcpu_transfer;
	struct alcove_zone_info zone_info;
	struct alcove_zone_grant zone_grant;
	struct alcove_vcpu_start vcpu_start;
	struct alcove_vcpu_run vcpu_run;
	struct alcove_vcpu_interrupt vcpu_interrupt;
};

struct hypercall {
	size_t size;
	bool has_output;
	/* One of these two. The second is given the live zone that the request names. */
	enum alcove_status (*serve)(union request *request);
	enum alcove_status (*serve_zone)(struct zone *zone, union request *request);
};

static enum alcove_status host_info(union request *request)
{
	request->host_info = (struct alcove_host_info){
		.abi_version = ALCOVE_ABI_VERSION,
		.backend = virt->id,
		.cpus = cpu_count_for_dom0(),
		.pool_bytes = pool_most_bytes(),
		.pool_lent_bytes = pool_lent_bytes(),
		.pool_free_bytes = pool_free_bytes(),
		.defences = defences.used,
		.missing_defences = defences.missing,
		.microcode = microcode_revision(),
	};
	zone_count(&request->host_info);
	return ALCOVE_OK;
}

static enum alcove_status host_counters(union request *request)
{
	for (unsigned i = 0; i < ALCOVE_COUNTER_SLOTS; i++)
		request->host_counters.count[i] = counter_total(i);
	return ALCOVE_OK;
}

static enum alcove_status host_log(union request *request)
{
	struct alcove_host_log *chunk = &request->host_log;

	if (chunk->reserved)
		return ALCOVE_ERR_INVALID;
	chunk->length = log_read(&chunk->position, chunk->text, sizeof(chunk->text));
	return ALCOVE_OK;
}

/* Every entry to a guest catches up with the TLB epoch, so the exit alone does the work. */
static enum alcove_status cpu_sync(union request *request)
{
	(void)request;
	return ALCOVE_OK;
}

static enum alcove_status cpu_describe(union request *request)
{
	const struct alcove_cpu_describe *told = &request->cpu_describe;
	struct cpu *cpu = this_cpu();

	if (told->node >= ALCOVE_MAX_NODES || told->kick_vector > UINT8_MAX ||
	    (told->kick_vector && told->kick_vector < VECTOR_FIRST_INTERRUPT))
		return ALCOVE_ERR_INVALID;
	cpu->node = told->node;
	cpu->direct_map = told->direct_map;
	cpu->poll_ticks = told->poll_ticks;
	shared_store(&cpu->kick_vector, told->kick_vector);
	return ALCOVE_OK;
}

static enum alcove_status offer(union request *request)
{
	return pool_offer(&request->pool_offer);
}

static enum alcove_status lend(union request *request)
{
	return dom0_memory_lend(&request->pool_block);
}

static enum alcove_status take_back(union request *request)
{
	return dom0_memory_take_back(&request->pool_block);
}

static enum alcove_status poison(union request *request)
{
	return zone_poison(&request->pool_poison);
}

static enum alcove_status reclaim(union request *request)
{
	(void)request;
	if (pool_is_dry())
		zone_drop_spares();
	return pool_reclaim();
}

static enum alcove_status create(union request *request)
{
	return zone_create(&request->zone_create);
}

static enum alcove_status destroy(union request *request)
{
	return zone_destroy(request->zone);
}

static enum alcove_status freeze(union request *request)
{
	return zone_freeze(request->zone);
}

static enum alcove_status copy(union request *request)
{
	return zone_copy(&request->zone_copy);
}

static enum alcove_status describe(union request *request)
{
	return zone_describe(&request->zone_info);
}

static enum alcove_status describe_next(union request *request)
{
	return zone_describe_next(&request->zone_info);
}

static enum alcove_status grant(struct zone *zone, union request *request)
{
	return ram_grant(zone, &request->zone_grant);
}

static enum alcove_status discard(struct zone *zone, union request *request)
{
	return release_range(zone, &request->zone_discard);
}

static enum alcove_status prefill(struct zone *zone, union request *request)
{
	(void)request;
	return ram_prefill(zone);
}

static enum alcove_status shed(struct zone *zone, union request *request)
{
	(void)request;
	return zone_shed(zone);
}

static enum alcove_status read_pages(struct zone *zone, union request *request)
{
	return ram_read(zone, &request->zone_read);
}

static enum alcove_status save(struct zone *zone, union request *request)
{
	return run_transfer_vcpu(zone, &request->vcpu_transfer, false);
}

static enum alcove_status load(struct zone *zone, union request *request)
{
	return run_transfer_vcpu(zone, &request->vcpu_transfer, true);
}

static enum alcove_status start(struct zone *zone, union request *request)
{
	return run_start_vcpu(zone, &request->vcpu_start);
}

static enum alcove_status run(struct zone *zone, union request *request)
{
	return run_vcpu(zone, &request->vcpu_run);
}

static enum alcove_status interrupt(struct zone *zone, union request *request)
{
	return run_interrupt_vcpu(zone, &request->vcpu_interrupt);
}

#define CALL(name) [ALCOVE_CALL_##name - ALCOVE_CALL_HOST_INFO]
#define IN(type) .size = sizeof(struct type)
#define IN_OUT(type) IN(type), .has_output = true

static const struct hypercall calls[] = {
	CALL(HOST_INFO) = {IN_OUT(alcove_host_info), .serve = host_info},
	CALL(HOST_LOG) = {IN_OUT(alcove_host_log), .serve = host_log},
	CALL(CPU_SYNC) = {.serve = cpu_sync},
	CALL(POOL_LEND) = {IN(alcove_pool_block), .serve = lend},
	CALL(POOL_RECLAIM) = {.serve = reclaim},
	CALL(ZONE_CREATE) = {IN_OUT(alcove_zone_create), .serve = create},
	CALL(ZONE_DESTROY) = {IN(alcove_zone_handle), .serve = destroy},
	CALL(ZONE_INFO) = {IN_OUT(alcove_zone_info), .serve = describe},
	CALL(ZONE_NEXT) = {IN_OUT(alcove_zone_info), .serve = describe_next},
	CALL(ZONE_GRANT) = {IN_OUT(alcove_zone_grant), .serve_zone = grant},
	CALL(VCPU_START) = {IN(alcove_vcpu_start), .serve_zone = start},
	CALL(VCPU_RUN) = {IN_OUT(alcove_vcpu_run), .serve_zone = run},
	CALL(VCPU_INTERRUPT) = {IN(alcove_vcpu_interrupt), .serve_zone = interrupt},
	CALL(HOST_COUNTERS) = {IN_OUT(alcove_host_counters), .serve = host_counters},
	CALL(ZONE_DISCARD) = {IN_OUT(alcove_zone_discard), .serve_zone = discard},
	CALL(ZONE_FREEZE) = {IN(alcove_zone_handle), .serve = freeze},
	CALL(ZONE_COPY) = {IN_OUT(alcove_zone_copy), .serve = copy},
	CALL(ZONE_PREFILL) = {IN(alcove_zone_handle), .serve_zone = prefill},
	CALL(ZONE_READ) = {IN_OUT(alcove_zone_read), .serve_zone = read_pages},
	CALL(VCPU_SAVE) = {IN(alcove_vcpu_transfer), .serve_zone = save},
	CALL(VCPU_LOAD) = {IN(alcove_vcpu_transfer), .serve_zone = load},
	CALL(POOL_RETURN) = {IN_OUT(alcove_pool_block), .serve = take_back},
	CALL(POOL_OFFER) = {IN_OUT(alcove_pool_offer), .serve = offer},
	CALL(POOL_POISON) = {IN_OUT(alcove_pool_poison), .serve = poison},
	CALL(CPU_DESCRIBE) = {IN(alcove_cpu_describe), .serve = cpu_describe},
	CALL(ZONE_SHED) = {IN(alcove_zone_handle), .serve_zone = shed},
};

static enum alcove_status dispatch(const struct hypercall *call, union request *request)
{
	if (call->serve)
		return call->serve(request);

	struct zone *zone = zone_get(request->zone);

	if (!zone)
		return ALCOVE_ERR_NOT_FOUND;

	enum alcove_status status = call->serve_zone(zone, request);

	/* A page that cannot be copied is no shortage, and waiting would not help. */
	if (status == ALCOVE_ERR_NO_MEMORY &&
	    shared_load(&zone->stop_reason) == ALCOVE_STOP_MEMORY_ERROR)
		status = ALCOVE_ERR_STATE;
	zone_put(zone);
	return status;
}

enum alcove_status hypercall_serve(const struct vcpu *caller)
{
	uint64_t index = caller->gpr[ALCOVE_RAX] - ALCOVE_CALL_HOST_INFO;
	phys_t address = caller->gpr[ALCOVE_RDI];
	union request request = {0};

	if (index >= COUNT_OF(calls))
		return ALCOVE_ERR_NO_CALL;
	if (caller->zone || caller->privilege != 0)
		return ALCOVE_ERR_DENIED;
	speculation_stop();

	const struct hypercall *call = &calls[index];

	if (caller->gpr[ALCOVE_RSI] != call->size)
		return ALCOVE_ERR_SIZE;
	if (call->size && !dom0_memory_is_ram(address, call->size))
		return ALCOVE_ERR_ADDRESS;
	counter_add(ALCOVE_COUNT_HYPERCALLS, 1);
	physical_read(&request, address, call->size);

	enum alcove_status status = dispatch(call, &request);

	if (status == ALCOVE_OK && call->has_output)
		physical_write(address, &request, call->size);
	return status;
}
