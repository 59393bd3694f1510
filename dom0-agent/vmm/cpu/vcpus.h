/* One thread for each vCPU. */
#ifndef ALCOVE_VMM_VCPUS_H
#define ALCOVE_VMM_VCPUS_H

#include "vmm/machine.h"

struct vcpu {
	struct vcpus *all;
	uint32_t number;
};

struct vcpus {
	struct machine *machine;
	uint32_t count;
	/* Ends the run, from a vCPU's thread, with no lock held. It does not return. */
	void (*fail)(const struct error *error);
	pthread_mutex_t lock; /* taken last */
	pthread_cond_t changed;
	uint32_t parked;
	atomic_bool is_paused;
	struct vcpu each[ALCOVE_MAX_VCPUS];
};

/* The caller has set the first three members, and zeroed the rest. For a copy, first is NULL. */
int vcpus_start(struct vcpus *vcpus, const struct alcove_vcpu_start *first, struct error *error);
void vcpus_set_paused(struct vcpus *vcpus, bool is_paused);

/* Pauses, and waits until every thread has stopped. The caller holds no lock. */
void vcpus_park(struct vcpus *vcpus);

#endif
