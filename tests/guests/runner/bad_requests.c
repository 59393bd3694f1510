/* bad-requests: gives the driver and the hypervisor malformed requests, and prints each surprise.
 */
#include "runner/zone.h"
#include "runtime/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static int surprises;

static void expect(bool holds, const char *text)
{
	if (!holds) {
		printf("failed: %s (errno %d)\n", text, errno);
		surprises++;
	}
}

#define EXPECT(condition) expect(condition, #condition)
#define REFUSED(error, fd, name, type, ...)                                                        \
	EXPECT(ioctl(fd, ALCOVE_IOCTL_##name, &(struct type){__VA_ARGS__}) == -1 &&                \
	       errno == (error))

static struct alcove_host_info host_info(int host)
{
	struct alcove_host_info info;

	require(ioctl(host, ALCOVE_IOCTL_HOST_INFO, &info) == 0, "HOST_INFO");
	return info;
}

static int64_t hypercall_from_ring_3(uint32_t backend, int64_t call)
{
	if (backend == ALCOVE_BACKEND_VMX)
		__asm__ volatile("vmcall" : "+a"(call) : "D"(0), "S"(0) : "memory");
	else
		__asm__ volatile("vmmcall" : "+a"(call) : "D"(0), "S"(0) : "memory");
	return call;
}

static void try_creations(int host)
{
	const uint64_t size = GUEST_MEMORY_BYTES;
	const uint64_t too_much = host_info(host).pool_bytes + ALCOVE_PAGE_BYTES;

#define CREATE_REFUSED(error, ...)                                                                 \
	REFUSED(error, host, ZONE_CREATE, alcove_zone_create, __VA_ARGS__)
	CREATE_REFUSED(EINVAL, .memory_bytes = 0, .vcpus = 1);
	CREATE_REFUSED(EINVAL, .memory_bytes = size + 1, .vcpus = 1);
	CREATE_REFUSED(EINVAL, .memory_bytes = size, .vcpus = 0);
	CREATE_REFUSED(EINVAL, .memory_bytes = size, .vcpus = ALCOVE_MAX_VCPUS + 1);
	CREATE_REFUSED(EINVAL, .memory_bytes = size, .vcpus = 1, .reserved[2] = 1);
	CREATE_REFUSED(EINVAL, .memory_bytes = size, .vcpus = 1, .ports = {{0xffff, 2}});
	CREATE_REFUSED(ENOMEM, .memory_bytes = too_much, .vcpus = 1);
	EXPECT(ioctl(host, ALCOVE_IOCTL_ZONE_CREATE, NULL) == -1 && errno == EFAULT);

	/* The zone is made before the answer turns out to be unwritable. */
	static const struct alcove_zone_create read_only = {.memory_bytes = GUEST_MEMORY_BYTES,
							    .vcpus = 1};

	EXPECT(ioctl(host, ALCOVE_IOCTL_ZONE_CREATE, &read_only) == -1 && errno == EFAULT);
}

static void try_vcpus(int zone)
{
	REFUSED(ENOENT, zone, VCPU_START, alcove_vcpu_start, .vcpu = 1);
	REFUSED(EINVAL, zone, VCPU_START, alcove_vcpu_start, .cr3 = 1);
	REFUSED(ENOENT, zone, VCPU_RUN, alcove_vcpu_run, .vcpu = UINT32_MAX);
	REFUSED(EINVAL, zone, VCPU_RUN, alcove_vcpu_run, .finish.flags = 0x80);
	REFUSED(EALREADY, zone, VCPU_RUN, alcove_vcpu_run, .finish.flags = ALCOVE_FINISH_SKIP);
	REFUSED(EINVAL, zone, VCPU_INTERRUPT, alcove_vcpu_interrupt, .vector = 31);
	REFUSED(EINVAL, zone, VCPU_INTERRUPT, alcove_vcpu_interrupt, .vector = 256);
	EXPECT(ioctl(zone, ALCOVE_IOCTL_VCPU_RECALL, 1) == -1 && errno == ENOENT);

	/* A state that no CPU can run stops the zone, and nothing else. */
	struct alcove_vcpu_run run = {0};

	EXPECT(ioctl(zone, ALCOVE_IOCTL_VCPU_START,
		     &(struct alcove_vcpu_start){.cr3 = ~0xfffULL}) == 0);
	REFUSED(EALREADY, zone, VCPU_START, alcove_vcpu_start, .cr3 = 0);
	EXPECT(ioctl(zone, ALCOVE_IOCTL_VCPU_RUN, &run) == 0);
	EXPECT(run.exit.reason == ALCOVE_EXIT_STOPPED &&
	       run.exit.stop_reason == ALCOVE_STOP_BAD_STATE);
}

static void try_eventfds(int zone)
{
	int fd = eventfd(0, 0);

	REFUSED(EINVAL, zone, DOORBELL, alcove_doorbell, .fd = zone, .length = 2);
	REFUSED(EBADF, zone, DOORBELL, alcove_doorbell, .fd = -1, .length = 2);
	REFUSED(EINVAL, zone, DOORBELL, alcove_doorbell, .fd = fd, .length = 16);
	REFUSED(EINVAL, zone, DOORBELL, alcove_doorbell, .fd = fd, .length = 2, .gpr = 16);
	for (int i = 0; i < ALCOVE_MAX_DOORBELLS; i++)
		EXPECT(!ioctl(zone, ALCOVE_IOCTL_DOORBELL,
			      &(struct alcove_doorbell){.fd = fd, .length = 2}));
	REFUSED(ENOSPC, zone, DOORBELL, alcove_doorbell, .fd = fd, .length = 2);

	REFUSED(EINVAL, zone, LINE, alcove_line, .fd = zone);
	REFUSED(EINVAL, zone, LINE, alcove_line, .fd = fd, .vector = 31);
	REFUSED(ENOENT, zone, LINE, alcove_line, .fd = fd, .vcpu = 1);
	for (int i = 0; i < ALCOVE_MAX_LINES; i++) {
		EXPECT(!ioctl(zone, ALCOVE_IOCTL_LINE, &(struct alcove_line){.fd = fd}));
		EXPECT(!ioctl(zone, ALCOVE_IOCTL_LINE,
			      &(struct alcove_line){.fd = fd, .vector = 32}));
		close(fd);
		fd = eventfd(0, 0);
	}
	REFUSED(ENOSPC, zone, LINE, alcove_line, .fd = fd);
	close(fd);
}

static void try_memory(int zone)
{
	int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	char *beyond =
		mmap(NULL, ALCOVE_PAGE_BYTES, PROT_WRITE, MAP_SHARED, zone, GUEST_MEMORY_BYTES);

	require(zeros >= 0 && beyond != MAP_FAILED, "mmap");
	EXPECT(read(zeros, beyond, 1) == -1 && errno == EFAULT);
	EXPECT(mmap(NULL, ALCOVE_PAGE_BYTES, PROT_READ, MAP_PRIVATE, zone, 0) == MAP_FAILED);
	REFUSED(EINVAL, zone, POPULATE, alcove_memory_range, GUEST_MEMORY_BYTES, ALCOVE_PAGE_BYTES);
	REFUSED(EINVAL, zone, POPULATE, alcove_memory_range, ALCOVE_PAGE_BYTES, -ALCOVE_PAGE_BYTES);
	REFUSED(EINVAL, zone, DISCARD, alcove_memory_range, GUEST_MEMORY_BYTES, ALCOVE_PAGE_BYTES);
	REFUSED(EINVAL, zone, DISCARD, alcove_memory_range, ALCOVE_PAGE_BYTES, -ALCOVE_PAGE_BYTES);
	munmap(beyond, ALCOVE_PAGE_BYTES);
	close(zeros);
}

static void try_reaching_another_zone(int host, int zone)
{
	int other = create_zone(host, 2);
	struct alcove_zone_info info;

	require(other >= 0 && ioctl(other, ALCOVE_IOCTL_ZONE_INFO, &info) == 0, "ZONE_INFO");
	REFUSED(ENOENT, zone, VCPU_INTERRUPT, alcove_vcpu_interrupt, info.zone, .vcpu = 1,
		.vector = 32);
	REFUSED(ENOTTY, zone, ZONE_CREATE, alcove_zone_create, .memory_bytes = GUEST_MEMORY_BYTES,
		.vcpus = 1);
	REFUSED(ENOTTY, zone, ZONE_NEXT, alcove_zone_info, .zone = 0);
	REFUSED(ENOTTY, zone, ZONE_COPY, alcove_zone_copy, .source = other);
	REFUSED(EALREADY, host, ZONE_COPY, alcove_zone_copy, .source = other);
	REFUSED(EBADF, host, ZONE_COPY, alcove_zone_copy, .source = host);
	EXPECT(ioctl(zone, ALCOVE_IOCTL_ZONE_FREEZE, other) == -1 && errno == ENOTTY);
	close(other);
}

int main(void)
{
	int host = open_host();
	struct alcove_host_info before = host_info(host);
	int zone = create_zone(host, 1);

	require(zone >= 0, "ZONE_CREATE");
	EXPECT(hypercall_from_ring_3(before.backend, ALCOVE_CALL_CPU_SYNC) == ALCOVE_ERR_DENIED);
	EXPECT(hypercall_from_ring_3(before.backend, 0) == ALCOVE_ERR_NO_CALL);
	try_creations(host);
	try_vcpus(zone);
	try_eventfds(zone);
	try_memory(zone);
	try_reaching_another_zone(host, zone);
	close(zone);
	EXPECT(host_info(host).zones == before.zones);
	EXPECT(host_info(host).pool_free_bytes == before.pool_free_bytes);
	printf("exit %d\n", surprises);
	return 0;
}
