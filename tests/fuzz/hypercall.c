/*
 * The input is a vendor, and then steps: hypercalls from dom0, each a good request with some
 * damage, and what a zone does when it next runs. The real hypervisor serves them on the fake
 * machine.
 */
#include "dom0/memory.h"
#include "fuzz.h"
#include "host.h"
#include "memory/pool.h"
#include "ownership.h"
#include "zone/zone.h"

#define MAX_STEPS 64
#define MAX_OPS 8
#define CALL_COUNT (ALCOVE_CALL_ZONE_SHED - ALCOVE_CALL_HOST_INFO + 1)
#define GUEST_ADDRESS_LIMIT BIT(40)
#define GUARD_BYTES 64
#define PIECE_BYTES 256UL
#define RECORD_PIECES 6 /* as far as the end of the XSAVE header */

enum step {
	CALL_WELL,
	CALL_BADLY,
	ADD_OP,
	FAIL_ALLOCATION,
	SYNC_CPUS,
	STEP_COUNT,
};

union request {
	uint64_t zone;
	struct alcove_pool_block block;
	struct alcove_pool_offer offer;
	struct alcove_pool_poison poison;
	struct alcove_zone_create create;
	struct alcove_zone_copy copy;
	struct alcove_zone_discard discard;
	struct alcove_zone_grant grant;
	struct alcove_zone_read read;
	struct alcove_vcpu_transfer transfer;
	struct alcove_vcpu_run run;
	struct alcove_vcpu_interrupt interrupt;
	uint8_t bytes[sizeof(struct alcove_host_log) + GUARD_BYTES];
};

#define SIZE(call, type) [ALCOVE_CALL_##call - ALCOVE_CALL_HOST_INFO] = sizeof(struct alcove_##type)

static const size_t request_sizes[CALL_COUNT] = {
	SIZE(HOST_INFO, host_info),	      SIZE(HOST_LOG, host_log),
	SIZE(POOL_LEND, pool_block),	      SIZE(ZONE_CREATE, zone_create),
	SIZE(ZONE_DESTROY, zone_handle),      SIZE(ZONE_INFO, zone_info),
	SIZE(ZONE_NEXT, zone_info),	      SIZE(ZONE_GRANT, zone_grant),
	SIZE(VCPU_START, vcpu_start),	      SIZE(VCPU_RUN, vcpu_run),
	SIZE(VCPU_INTERRUPT, vcpu_interrupt), SIZE(HOST_COUNTERS, host_counters),
	SIZE(ZONE_DISCARD, zone_discard),     SIZE(ZONE_FREEZE, zone_handle),
	SIZE(ZONE_COPY, zone_copy),	      SIZE(ZONE_PREFILL, zone_handle),
	SIZE(ZONE_READ, zone_read),	      SIZE(VCPU_SAVE, vcpu_transfer),
	SIZE(VCPU_LOAD, vcpu_transfer),	      SIZE(POOL_RETURN, pool_block),
	SIZE(POOL_OFFER, pool_offer),	      SIZE(POOL_POISON, pool_poison),
	SIZE(CPU_DESCRIBE, cpu_describe),     SIZE(ZONE_SHED, zone_handle),
};

static struct fake_op ops[MAX_OPS];
static unsigned int op_count;

static unsigned int allocations_until_failure;

void *__real_heap_alloc_page(enum heap_priority priority);
void *__wrap_heap_alloc_page(enum heap_priority priority);

void *__wrap_heap_alloc_page(enum heap_priority priority)
{
	if (allocations_until_failure && !--allocations_until_failure)
		return NULL;
	return __real_heap_alloc_page(priority);
}

/* The argument is the field that most matters. Damage reaches the others. */
static void make_request(union request *request, uint64_t call, uint64_t zone, uint16_t argument)
{
	memset(request, 0, sizeof(*request));
	request->zone = zone;
	switch (call) {
	case ALCOVE_CALL_POOL_LEND:
		request->block = (struct alcove_pool_block){
			.node = argument >> 8, .address = host_block(argument % HOST_BLOCKS)};
		break;
	case ALCOVE_CALL_POOL_OFFER:
		request->offer = (struct alcove_pool_offer){.bytes = argument * PAGE_BYTES};
		break;
	case ALCOVE_CALL_POOL_POISON:
		request->poison.address =
			host_block(argument / 512 % HOST_BLOCKS) + argument % 512 * PAGE_BYTES;
		break;
	case ALCOVE_CALL_POOL_RETURN:
	case ALCOVE_CALL_CPU_DESCRIBE:
	case ALCOVE_CALL_HOST_LOG:
		request->zone = argument;
		break;
	case ALCOVE_CALL_ZONE_CREATE:
		request->create = (struct alcove_zone_create){
			.memory_bytes = argument * PAGE_BYTES, .vcpus = 2, .tsc_khz = HOST_TSC_KHZ};
		break;
	case ALCOVE_CALL_ZONE_COPY:
		request->copy = (struct alcove_zone_copy){.source = zone, .flags = argument};
		break;
	case ALCOVE_CALL_ZONE_DISCARD:
		request->discard.bytes = argument * PAGE_BYTES;
		break;
	case ALCOVE_CALL_ZONE_GRANT:
		request->grant.address = argument * PAGE_BYTES;
		break;
	case ALCOVE_CALL_ZONE_READ:
		request->read =
			(struct alcove_zone_read){zone, 0, HOST_BUFFER, argument * PAGE_BYTES};
		break;
	case ALCOVE_CALL_VCPU_SAVE:
	case ALCOVE_CALL_VCPU_LOAD:
		request->transfer = (struct alcove_vcpu_transfer){zone, argument, 0, HOST_RECORD};
		break;
	case ALCOVE_CALL_VCPU_INTERRUPT:
		request->interrupt.vector = argument;
		break;
	case ALCOVE_CALL_VCPU_RUN:
		request->run.finish.flags = argument;
		request->run.finish.length = argument >> 8;
		request->run.deadline_tsc = 1;
		break;
	default:
		break;
	}
}

static void add_op(struct input *input)
{
	static const enum fake_opcode codes[] = {
		OP_LOAD,   OP_STORE, OP_RDMSR,	   OP_WRMSR,	       OP_CPUID,
		OP_XSETBV, OP_HALT,  OP_HYPERCALL, OP_ALIGNMENT_CHECK, OP_REFUSE_ENTRY,
	};
	struct fake_op op = {.code = codes[input_u8(input) % COUNT_OF(codes)]};

	op.address = input_u32(input);
	op.value = input_u64(input);
	if (op.code == OP_LOAD || op.code == OP_STORE)
		op.address = align_down((op.value << 32 | op.address) % GUEST_ADDRESS_LIMIT, 8);
	/* The fake refuses only an entry that has played nothing yet. */
	if (op_count < MAX_OPS && (op.code != OP_REFUSE_ENTRY || !op_count))
		ops[op_count++] = op;
}

static void load_script(uint64_t zone)
{
	for (unsigned int i = 0; i < op_count; i++)
		if (ops[i].code == OP_STORE)
			ops[i].value = ownership_mark(zone);
	fake.zone = (struct fake_script){0};
	host_script(&fake.zone, ops, op_count);
	op_count = 0;
}

/* dom0 gets what it was granted, with nothing of another zone's in it, and writes to it. */
static void use_grant(const struct alcove_zone_grant *grant)
{
	RUN_DOM0(LOAD(grant->frame), STORE(grant->frame, ownership_mark(grant->zone)));
	host_expect_event(&fake.dom0, 0);
	ownership_check_word(grant->zone, fake.dom0.loaded);
}

static void follow_success(uint64_t call, const union request *request)
{
	if (call == ALCOVE_CALL_ZONE_CREATE || call == ALCOVE_CALL_ZONE_COPY)
		ownership_add(request->zone);
	if (call == ALCOVE_CALL_ZONE_DESTROY)
		ownership_remove(request->zone);
	if (call == ALCOVE_CALL_POOL_RETURN)
		REQUIRE(is_all_zero(fake.memory + request->block.address, LARGE_PAGE_BYTES));
	if (call == ALCOVE_CALL_ZONE_GRANT)
		use_grant(&request->grant);
	if (call == ALCOVE_CALL_VCPU_RUN) {
		REQUIRE(request->run.exit.reason >= ALCOVE_EXIT_HOST &&
			request->run.exit.reason <= ALCOVE_EXIT_OVERDRAWN);
		ownership_check_word(request->zone, fake.zone.loaded);
	}
}

static bool aims_at_its_request(uint64_t call, const union request *request)
{
	/* Or at blocks that dom0 would have to clear before it lends them. */
	if (call == ALCOVE_CALL_ZONE_READ || call == ALCOVE_CALL_VCPU_SAVE) {
		phys_t buffer = call == ALCOVE_CALL_ZONE_READ ? request->read.buffer
							      : request->transfer.record;

		return buffer < HOST_RECORD ||
		       (buffer >= GIB && buffer < 6 * GIB && !pool_is_lent(buffer));
	}
	return call == ALCOVE_CALL_POOL_LEND && request->block.address < HOST_DOM0_BYTES;
}

static bool has_a_buffer(uint64_t call)
{
	return call == ALCOVE_CALL_ZONE_READ || call == ALCOVE_CALL_VCPU_SAVE ||
	       call == ALCOVE_CALL_VCPU_LOAD;
}

/* The call fails, and stops the zone. */
static bool has_met_poison(uint64_t zone, int64_t status)
{
	struct alcove_zone_info info = {.zone = zone};

	return status == ALCOVE_ERR_STATE && zone_describe(&info) == ALCOVE_OK &&
	       info.stop_reason == ALCOVE_STOP_MEMORY_ERROR;
}

static void call_well(struct input *input)
{
	unsigned int index = input_u8(input) % CALL_COUNT;
	uint64_t call = ALCOVE_CALL_HOST_INFO + index, zone = ownership_handle(input_u8(input));
	size_t size = request_sizes[index];
	union request request, answer;

	make_request(&request, call, zone, input_u16(input));
	input_damage(input, &request, size ?: 1);
	if (call == ALCOVE_CALL_VCPU_RUN)
		load_script(request.zone);
	/* The record is the last that was saved. */
	if (call == ALCOVE_CALL_VCPU_LOAD)
		for (unsigned int rounds = input_u8(input) % 16; rounds; rounds--)
			input_damage(input,
				     fake.memory + HOST_RECORD +
					     input_u8(input) % RECORD_PIECES * PIECE_BYTES,
				     PIECE_BYTES);
	if (aims_at_its_request(call, &request))
		return;
	memcpy(fake.memory + HOST_REQUEST, &request, sizeof(request));

	uint64_t digest = ownership_digest();
	int64_t status = host_call_at(call, HOST_REQUEST, size);
	size_t output_bytes = status == ALCOVE_OK ? size : 0;

	memcpy(&answer, fake.memory + HOST_REQUEST, sizeof(answer));
	REQUIRE(!memcmp(answer.bytes + output_bytes, request.bytes + output_bytes,
			sizeof(answer) - output_bytes));
	REQUIRE(status == ALCOVE_OK || (status == ALCOVE_ERR_ADDRESS && has_a_buffer(call)) ||
		(status <= ALCOVE_ERR_INVALID && status >= ALCOVE_ERR_OTHER_CPU));
	/* A grant or a clone that runs out of memory leaves the zone its new pages. */
	if (status == ALCOVE_OK)
		follow_success(call, &answer);
	else if (status != ALCOVE_ERR_AGAIN && !has_met_poison(request.zone, status) &&
		 ((call != ALCOVE_CALL_ZONE_GRANT && call != ALCOVE_CALL_ZONE_PREFILL) ||
		  status != ALCOVE_ERR_NO_MEMORY))
		REQUIRE(ownership_digest() == digest);
}

static void call_badly(struct input *input)
{
	uint64_t call = ALCOVE_CALL_HOST_INFO + (int8_t)input_u8(input);
	unsigned int privilege = input_u8(input) % 4;
	uint64_t size = input_u16(input), address = input_u64(input);
	enum alcove_status expected = ALCOVE_ERR_ADDRESS;

	if (call - ALCOVE_CALL_HOST_INFO >= CALL_COUNT)
		expected = ALCOVE_ERR_NO_CALL;
	else if (privilege)
		expected = ALCOVE_ERR_DENIED;
	else if (size != request_sizes[call - ALCOVE_CALL_HOST_INFO])
		expected = ALCOVE_ERR_SIZE;
	else if (!size || dom0_memory_is_ram(address, size))
		return;
	fake.privilege = privilege;
	REQUIRE(host_call_at(call, address, size) == expected);
	fake.privilege = 0;
}

static void take_step(struct input *input)
{
	uint8_t choice = input_u8(input);

	fake.cpu_index = choice / STEP_COUNT % FAKE_CPUS;
	switch (choice % STEP_COUNT) {
	case CALL_WELL:
		call_well(input);
		ownership_check_frames();
		break;
	case CALL_BADLY:
		call_badly(input);
		break;
	case ADD_OP:
		add_op(input);
		break;
	case FAIL_ALLOCATION:
		allocations_until_failure = input_u8(input);
		break;
	default:
		host_reclaim();
		fake.tsc += HOST_TSC_KHZ;
	}
}

FUZZ(input)
{
	host_vendor = input_u8(input) % 2 ? ALCOVE_BACKEND_VMX : ALCOVE_BACKEND_SVM;
	host_set_up(NULL);
	op_count = 0;

	uint64_t heap_pages = heap_free_pages();

	for (int steps = 0; steps < MAX_STEPS && input->length; steps++)
		take_step(input);
	allocations_until_failure = 0;
	ownership_check_grants();
	ownership_destroy_all();
	host_tear_down(NULL);
	REQUIRE(heap_free_pages() == heap_pages);
}
