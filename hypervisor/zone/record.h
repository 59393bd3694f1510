/* A zone's vCPUs as records that outlast the host. No record can stop more than its own zone. */
#ifndef HYPERVISOR_ZONE_RECORD_H
#define HYPERVISOR_ZONE_RECORD_H

#include "zone/zone.h"

/* These need the vCPU claimed. The record lies at that address of dom0's RAM. */
enum alcove_status record_save(struct vcpu *vcpu, phys_t record);

/* For a vCPU that has never been started, and for the first vCPU before any other. */
enum alcove_status record_load(struct vcpu *vcpu, phys_t record);

#endif
