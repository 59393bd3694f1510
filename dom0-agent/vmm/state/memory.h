/* The part of a state that a clone would have: the zone's pages and its vCPUs. */
#ifndef ALCOVE_VMM_STATE_MEMORY_H
#define ALCOVE_VMM_STATE_MEMORY_H

#include "vmm/cpu/vcpus.h"
#include "vmm/state/file.h"

/* With the vCPUs parked. Pages that are all zeros, or that the zone never had, are left out. */
int memory_save(const struct vcpus *vcpus, struct state_file *file);

/* This one reads the section itself, straight into the zone. */
int memory_load_pages(struct machine *machine, struct state_file *file,
		      const struct state_section *section);

int memory_load_vcpu(const struct machine *machine, uint32_t number, const void *record,
		     struct error *error);

#endif
