/* A zone's RAM, which is filled on first touch: with zeros, or with a copy of its template's page.
 */
#ifndef HYPERVISOR_ZONE_RAM_H
#define HYPERVISOR_ZONE_RAM_H

#include "zone/zone.h"

gpa_t ram_end(const struct zone *zone);
bool ram_contains(const struct zone *zone, gpa_t address);

/* Serves a fault on a page of the zone's RAM. False if memory is short. */
bool ram_fill(struct zone *zone, gpa_t address, bool is_write);

/* Whether the zone must wait for the pool to recover. */
bool ram_is_overdrawn(const struct zone *zone);

/* Fills a missing page of a copy, from the spare if that is not 0. False if it did not. */
bool ram_prefill_locked(struct zone *copy, gpa_t address, bool is_read_only, phys_t spare);

/* One bounded step of filling in a clone's pages, and then a copy's working set. */
enum alcove_status ram_prefill(struct zone *zone);

enum alcove_status ram_read(struct zone *zone, struct alcove_zone_read *request);

/* The only ways in which the hypervisor writes to a zone. The bytes must lie in one page. */
enum alcove_status ram_write(struct zone *zone, gpa_t address, const void *data, size_t bytes);
bool ram_swap_byte(struct zone *zone, gpa_t address, uint8_t *byte);

enum alcove_status ram_grant(struct zone *zone, struct alcove_zone_grant *request);

#endif
