/* Running a zone's vCPUs, on behalf of the dom0 threads that call in. */
#ifndef HYPERVISOR_ZONE_RUN_H
#define HYPERVISOR_ZONE_RUN_H

#include "zone/zone.h"

enum alcove_status run_start_vcpu(struct zone *zone, const struct alcove_vcpu_start *request);
enum alcove_status run_vcpu(struct zone *zone, struct alcove_vcpu_run *request);
enum alcove_status run_transfer_vcpu(struct zone *zone, const struct alcove_vcpu_transfer *request,
				     bool is_load);
enum alcove_status run_interrupt_vcpu(struct zone *zone,
				      const struct alcove_vcpu_interrupt *request);

#endif
