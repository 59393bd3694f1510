#include "vmm/cpu/vcpus.h"

#include <alcove/driver.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#define STACK_BYTES (256 << 10)

static int describe_stop(struct machine *machine, const struct alcove_exit *exit,
			 struct error *error)
{
	if (exit->stop_reason == ALCOVE_STOP_BAD_ADDRESS)
		return error_set(error, EPROTO, "it touched %#" PRIx64 ", where it has no memory",
				 exit->address);
	if (exit->stop_reason == ALCOVE_STOP_MEMORY_ERROR)
		return error_set(error, EHWPOISON, "a memory error");
	if (exit->stop_reason != ALCOVE_STOP_TRIPLE_FAULT)
		return error_set(error, EPROTO, "a CPU cannot go on from %#" PRIx64, exit->rip);
	pthread_mutex_lock(&machine->lock);
	error_set(error, ECANCELED, "%s",
		  machine->console.cause[0] ? machine->console.cause
					    : "the kernel rebooted, or made a triple fault");
	pthread_mutex_unlock(&machine->lock);
	return -1;
}

static int run_once(struct machine *machine, struct alcove_vcpu_run *run, struct error *error)
{
	if (ioctl(machine->zone_fd, ALCOVE_IOCTL_VCPU_RUN, run) < 0)
		return errno == EINTR ? 0
				      : error_from_errno(error, "cannot run vCPU %u", run->vcpu);
	switch (run->exit.reason) {
	case ALCOVE_EXIT_PORT:
	case ALCOVE_EXIT_MMIO:
		return machine_serve(machine, &run->exit, &run->finish, error);
	case ALCOVE_EXIT_NO_MEMORY:
	case ALCOVE_EXIT_OVERDRAWN:
		run->flags = shortage_await_memory(&machine->shortage,
						   run->exit.reason == ALCOVE_EXIT_NO_MEMORY);
		return 0;
	case ALCOVE_EXIT_STOPPED:
		return describe_stop(machine, &run->exit, error);
	default:
		return 0;
	}
}

static void wait_while_paused(struct vcpus *vcpus)
{
	pthread_mutex_lock(&vcpus->lock);
	vcpus->parked++;
	pthread_cond_broadcast(&vcpus->changed);
	while (vcpus->is_paused)
		pthread_cond_wait(&vcpus->changed, &vcpus->lock);
	vcpus->parked--;
	pthread_mutex_unlock(&vcpus->lock);
}

static void *run_vcpu(void *argument)
{
	const struct vcpu *vcpu = argument;
	struct alcove_vcpu_run run = {.vcpu = vcpu->number};
	struct error error;

	while (run_once(vcpu->all->machine, &run, &error) == 0)
		if (vcpu->all->is_paused)
			wait_while_paused(vcpu->all);
	vcpu->all->fail(&error);
	return NULL;
}

int vcpus_start(struct vcpus *vcpus, const struct alcove_vcpu_start *first, struct error *error)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int failure = 0;

	if (first && ioctl(vcpus->machine->zone_fd, ALCOVE_IOCTL_VCPU_START, first) < 0)
		return error_from_errno(error, "cannot start the first vCPU");
	pthread_mutex_init(&vcpus->lock, NULL);
	pthread_cond_init(&vcpus->changed, NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	for (uint32_t number = 0; !failure && number < vcpus->count; number++) {
		vcpus->each[number] = (struct vcpu){vcpus, number};
		failure = pthread_create(&thread, &attributes, run_vcpu, &vcpus->each[number]);
	}
	pthread_attr_destroy(&attributes);
	if (failure)
		return error_set(error, failure, "cannot make a vCPU's thread: %s",
				 strerror(failure));
	return 0;
}

void vcpus_set_paused(struct vcpus *vcpus, bool is_paused)
{
	pthread_mutex_lock(&vcpus->lock);
	vcpus->is_paused = is_paused;
	pthread_cond_broadcast(&vcpus->changed);
	pthread_mutex_unlock(&vcpus->lock);
	for (unsigned long number = 0; is_paused && number < vcpus->count; number++)
		(void)ioctl(vcpus->machine->zone_fd, ALCOVE_IOCTL_VCPU_RECALL, number);
}

void vcpus_park(struct vcpus *vcpus)
{
	vcpus_set_paused(vcpus, true);
	pthread_mutex_lock(&vcpus->lock);
	while (vcpus->parked < vcpus->count)
		pthread_cond_wait(&vcpus->changed, &vcpus->lock);
	pthread_mutex_unlock(&vcpus->lock);
}
