#include "zone/shape.h"

#include "machine/machine.h"
#include "memory/pool.h"

#define MIN_TSC_KHZ 1000

_Static_assert(sizeof(struct zone) <= PAGE_BYTES, "a zone is one heap page");

enum alcove_status shape_check(const struct alcove_zone_create *request)
{
	for (unsigned i = 0; i < ALCOVE_MAX_PORT_RANGES; i++) {
		if (request->ports[i].first + request->ports[i].count > UINT16_MAX + 1)
			return ALCOVE_ERR_INVALID;
	}
	if (!request->memory_bytes || request->memory_bytes % PAGE_BYTES || !request->vcpus ||
	    request->vcpus > ALCOVE_MAX_VCPUS || request->tsc_khz < MIN_TSC_KHZ ||
	    !is_all_zero(request->reserved, sizeof(request->reserved)))
		return ALCOVE_ERR_INVALID;
	return request->memory_bytes > pool_most_bytes() ? ALCOVE_ERR_NO_MEMORY : ALCOVE_OK;
}

static bool add_parts(struct zone *zone, uint64_t tsc_offset)
{
	if (!page_table_init(&zone->nested, virt->nested_format, HEAP_FOR_ZONE))
		return false;
	for (unsigned i = 0; i < zone->vcpu_count; i++) {
		zone->vcpus[i] = vcpu_create(zone, i, &zone->nested);
		if (!zone->vcpus[i])
			return false;
		zone->vcpus[i]->tsc_offset = tsc_offset;
		apic_reset(&zone->vcpus[i]->apic);
	}
	return true;
}

struct zone *shape_build(const struct alcove_zone_create *request, uint64_t first_tsc)
{
	struct zone *zone = heap_alloc_page(HEAP_FOR_ZONE);

	if (!zone)
		return NULL;
	zone->memory_bytes = request->memory_bytes;
	zone->tsc_khz = request->tsc_khz;
	zone->vcpu_count = request->vcpus;
	memcpy(zone->ports, request->ports, sizeof(zone->ports));
	memcpy(zone->label, request->label, sizeof(zone->label));
	if (add_parts(zone, first_tsc - tsc_read()))
		return zone;
	shape_free(zone);
	return NULL;
}

struct zone *shape_copy(const struct zone *original, const uint8_t label[ALCOVE_LABEL_BYTES])
{
	struct alcove_zone_create request = {
		.memory_bytes = original->memory_bytes,
		.vcpus = original->vcpu_count,
		.tsc_khz = original->tsc_khz,
	};

	memcpy(request.ports, original->ports, sizeof(request.ports));
	memcpy(request.label, label, sizeof(request.label));

	struct zone *zone = shape_build(
		&request, original->frozen_tsc ?: tsc_read() + original->vcpus[0]->tsc_offset);

	if (!zone)
		return NULL;
	zone->clock = original->clock;
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		vcpu_copy(zone->vcpus[i], original->vcpus[i]);
	return zone;
}

void shape_free(struct zone *zone)
{
	for (unsigned i = 0; i < zone->vcpu_count; i++)
		vcpu_destroy(zone->vcpus[i]);
	working_set_free(&zone->working_set);
	/* EPT tags translations with the root's address, which the next zone may be given. */
	tlb_new_epoch();
	page_table_destroy(&zone->nested);
	heap_free_page(zone);
}
