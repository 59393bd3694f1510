#include "vmm/state/memory.h"

#include <alcove/driver.h>
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "base/scope.h"

/* A run of this much within one large page gets all of that page when it is loaded. */
#define DENSE_BYTES (ALCOVE_LARGE_PAGE_BYTES / 4)

static bool is_blank(const char *page)
{
	static const char zeros[ALCOVE_PAGE_BYTES];

	return !memcmp(page, zeros, sizeof(zeros));
}

static void put_runs(struct state_file *file, uint64_t address, const char *bytes, size_t length)
{
	for (size_t start = 0, end; start < length; start = end + ALCOVE_PAGE_BYTES) {
		for (end = start; end < length && !is_blank(bytes + end);)
			end += ALCOVE_PAGE_BYTES;
		if (end > start)
			state_file_put(file, STATE_PAGES, address + start, bytes + start,
				       end - start);
	}
}

static int fail_to_save(struct state_file *file)
{
	file->has_failed = true;
	return error_from_errno(file->error, "cannot read the zone");
}

int memory_save(const struct vcpus *vcpus, struct state_file *file)
{
	scoped_memory char *buffer = memory_resize(NULL, ALCOVE_LARGE_PAGE_BYTES);
	struct alcove_zone_read read = {.buffer = (uintptr_t)buffer};
	int zone_fd = vcpus->machine->zone_fd;

	do {
		read.address += read.bytes;
		read.bytes = ALCOVE_LARGE_PAGE_BYTES - read.address % ALCOVE_LARGE_PAGE_BYTES;
		if (ioctl(zone_fd, ALCOVE_IOCTL_READ, &read) < 0)
			return fail_to_save(file);
		put_runs(file, read.address, buffer, read.bytes);
	} while (read.bytes && !file->has_failed);
	for (uint32_t number = 0; number < vcpus->count && !file->has_failed; number++) {
		if (ioctl(zone_fd, ALCOVE_IOCTL_VCPU_SAVE,
			  &(struct alcove_vcpu_transfer){.vcpu = number, .record = read.buffer}) <
		    0)
			return fail_to_save(file);
		state_file_put(file, STATE_VCPU, number, buffer, sizeof(struct alcove_vcpu_record));
	}
	return -file->has_failed;
}

static int refuse_for_memory(struct error *error)
{
	return error_set(error, ENOMEM, "the host has no room for its memory");
}

int memory_load_pages(struct machine *machine, struct state_file *file,
		      const struct state_section *section)
{
	void *pages = guest_memory_at(&machine->memory, section->number, section->bytes);
	struct alcove_zone_info zone = {0};

	if (!pages || section->bytes > ALCOVE_LARGE_PAGE_BYTES)
		return state_file_refuse(file, "some pages lie outside the zone");
	/* The pool's reserve is for the zones that run. */
	if (!ioctl(machine->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone) && zone.shortages)
		return refuse_for_memory(file->error);
	if (section->bytes >= DENSE_BYTES)
		(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_POPULATE,
			    &(struct alcove_memory_range){section->number, section->bytes});
	return state_file_get(file, section, pages);
}

int memory_load_vcpu(const struct machine *machine, uint32_t number, const void *record,
		     struct error *error)
{
	struct alcove_vcpu_transfer load = {.vcpu = number, .record = (uintptr_t)record};

	if (!ioctl(machine->zone_fd, ALCOVE_IOCTL_VCPU_LOAD, &load))
		return 0;
	if (errno == ENOEXEC)
		return error_set(
			error, ENOTSUP,
			"it was saved on a CPU of another make, or with features that this one lacks");
	if (errno == ENOMEM)
		return refuse_for_memory(error);
	return error_from_errno(error, "the hypervisor refuses the state of vCPU %u", number);
}
