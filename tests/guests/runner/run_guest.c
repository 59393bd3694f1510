/*
 * run-guest IMAGE: runs a test guest in a zone of two vCPUs, and prints how it ended. The time-out
 * is the caller's.
 */
#include "runner/zone.h"
#include "runtime/machine.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <unistd.h>

#define VCPUS 2
#define MOV_BYTES 2
#define EXITS_BEFORE_RECALL 20

static int host, zone;
static pthread_t second_thread;
static cpu_set_t allowed_cpus;
static uint32_t echo;
static _Thread_local bool outlives_recalls;

static void load(const char *path)
{
	char *memory = mmap(NULL, GUEST_MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, zone, 0);
	int image = open(path, O_RDONLY | O_CLOEXEC);

	require(memory != MAP_FAILED, "mmap");
	require(image >= 0 && read(image, memory + GUEST_LOAD_ADDRESS, 1 << 20) > 0, path);
	close(image);

	uint64_t(*tables)[512] = (void *)(memory + GUEST_PAGE_TABLES);
	const uint64_t access = 0x7, large = 0x80;

	tables[0][0] = (GUEST_PAGE_TABLES + ALCOVE_PAGE_BYTES) | access;
	for (uint64_t gib = 0; gib < GUEST_MAPPED_GIB; gib++) {
		tables[1][gib] = (GUEST_PAGE_TABLES + (2 + gib) * ALCOVE_PAGE_BYTES) | access;
		for (uint64_t i = 0; i < 512; i++)
			tables[2 + gib][i] =
				(gib * 512 + i) * ALCOVE_LARGE_PAGE_BYTES | access | large;
	}
}

static void move_and_yield(void)
{
	int cpu = sched_getcpu();
	cpu_set_t next;

	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, &allowed_cpus));
	CPU_ZERO(&next);
	CPU_SET(cpu, &next);
	require(sched_setaffinity(0, sizeof(next), &next) == 0, "sched_setaffinity");
	sched_yield();
}

static uint64_t count_exits(void)
{
	struct alcove_zone_info info;

	require(ioctl(zone, ALCOVE_IOCTL_ZONE_INFO, &info) == 0, "ZONE_INFO");
	return info.exits;
}

/* The count moves only when the vCPU comes back to dom0, which is what the guest tries to avoid. */
static void *recall_when_busy(void *unused)
{
	for (uint64_t first = count_exits(); count_exits() < first + EXITS_BEFORE_RECALL;)
		usleep(1000);
	require(ioctl(zone, ALCOVE_IOCTL_VCPU_RECALL, 0) == 0, "VCPU_RECALL");
	return unused;
}

/* The kernel's own figure, to within its rounding. */
static uint32_t tsc_khz(void)
{
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	char line[256];
	double mhz = 0;

	if (!cpuinfo)
		err(125, "/proc/cpuinfo");
	while (mhz == 0 && fgets(line, sizeof(line), cpuinfo)) {
		/* BogoMIPS are twice the TSC's rate, whatever the CPU's own clock does. */
		if (strncmp(line, "bogomips", 8) == 0)
			mhz = strtod(strchr(line, ':') + 1, NULL) / 2;
	}
	(void)fclose(cpuinfo);
	return (uint32_t)(mhz * 1000);
}

static void write_port(uint64_t port, uint32_t value)
{
	struct alcove_vcpu_interrupt interrupt = {.vector = value};
	pthread_t thread;

	if (port == PORT_PRINT) {
		putchar((int)value);
	} else if (port == PORT_EXIT) {
		printf("exit %u\n", value);
		exit(0);
	} else if (port == PORT_YIELD) {
		move_and_yield();
	} else if (port == PORT_INTERRUPT) {
		require(ioctl(zone, ALCOVE_IOCTL_VCPU_INTERRUPT, &interrupt) == 0,
			"VCPU_INTERRUPT");
	} else if (port == PORT_RECALL) {
		require(pthread_create(&thread, NULL, recall_when_busy, NULL) == 0, "thread");
	} else if (port == PORT_RECALL_NOW) {
		outlives_recalls = true;
		require(ioctl(zone, ALCOVE_IOCTL_VCPU_RECALL, 0) == 0, "VCPU_RECALL");
	} else if (port == PORT_DISCARD) {
		struct alcove_memory_range range = {value, ALCOVE_LARGE_PAGE_BYTES};

		require(ioctl(zone, ALCOVE_IOCTL_DISCARD, &range) == 0, "DISCARD");
	} else {
		echo = value;
	}
}

static bool make_doorbell_once(const struct alcove_exit *store)
{
	static int fd = -1;
	uint32_t value = store->gpr[ALCOVE_RAX];

	if (fd >= 0)
		return false;
	fd = eventfd(0, 0);

	struct alcove_doorbell doorbell = {store->address, store->rip,	       value, fd,
					   ALCOVE_RAX,	   .length = MOV_BYTES};

	require(ioctl(zone, ALCOVE_IOCTL_DOORBELL, &doorbell) == 0, "DOORBELL");
	require(ioctl(zone, ALCOVE_IOCTL_LINE, &(struct alcove_line){fd, .vector = value}) == 0,
		"LINE");
	return true;
}

static struct alcove_finish serve(const struct alcove_exit *access)
{
	bool is_mmio = access->reason == ALCOVE_EXIT_MMIO;
	struct alcove_finish finish = {.flags = ALCOVE_FINISH_SKIP,
				       .length = is_mmio ? MOV_BYTES : 0};

	if (access->address == MMIO_DOORBELL && make_doorbell_once(access))
		return finish;
	if (is_mmio && access->address != MMIO_ECHO)
		return (struct alcove_finish){.flags = ALCOVE_FINISH_FAULT};
	if (access->is_write) {
		write_port(is_mmio ? PORT_ECHO : access->address, access->gpr[ALCOVE_RAX]);
	} else {
		finish.flags |= ALCOVE_FINISH_SET_GPR;
		finish.value = access->address == PORT_TSC_KHZ ? tsc_khz()
			       : access->address == PORT_AWAIT ? getchar() != EOF
							       : echo;
	}
	return finish;
}

static void *run_second_vcpu(void *unused);

static void go_on_in_a_copy(void)
{
	struct alcove_zone_copy copy = {.source = zone};

	require(ioctl(zone, ALCOVE_IOCTL_VCPU_RECALL, 1) == 0, "VCPU_RECALL");
	pthread_join(second_thread, NULL);
	require(ioctl(host, ALCOVE_IOCTL_ZONE_FREEZE, zone) == 0, "ZONE_FREEZE");
	zone = ioctl(host, ALCOVE_IOCTL_ZONE_COPY, &copy);
	require(zone >= 0, "ZONE_COPY");
	close((int)copy.source);
	require(pthread_create(&second_thread, NULL, run_second_vcpu, NULL) == 0, "thread");
}

static struct alcove_exit run_until_end(uint32_t vcpu)
{
	struct alcove_vcpu_run run = {.vcpu = vcpu};

	for (;;) {
		require(ioctl(zone, ALCOVE_IOCTL_VCPU_RUN, &run) == 0, "VCPU_RUN");
		if (run.exit.reason == ALCOVE_EXIT_HOST && outlives_recalls)
			continue;
		if (run.exit.reason != ALCOVE_EXIT_PORT && run.exit.reason != ALCOVE_EXIT_MMIO)
			return run.exit;
		if (run.exit.address == PORT_COPY) {
			if ((uint32_t)run.exit.gpr[ALCOVE_RAX])
				write_port(PORT_INTERRUPT, run.exit.gpr[ALCOVE_RAX]);
			go_on_in_a_copy();
		}
		run.finish = serve(&run.exit);
	}
}

static void *run_second_vcpu(void *unused)
{
	run_until_end(1);
	return unused;
}

static void report(struct alcove_exit end)
{
	if (end.reason == ALCOVE_EXIT_HOST)
		puts("recalled");
	else if (end.stop_reason == ALCOVE_STOP_TRIPLE_FAULT)
		puts("triple fault");
	else if (end.stop_reason == ALCOVE_STOP_BAD_ADDRESS)
		printf("bad address in page %#" PRIx64 "\n", end.address & ~(uint64_t)0xfff);
	else
		printf("exit reason %u, stop reason %u, at %#" PRIx64 "\n", end.reason,
		       end.stop_reason, end.rip);
}

int main(int argc, char **argv)
{
	struct alcove_vcpu_start start = {
		.cr3 = GUEST_PAGE_TABLES,
		.rip = GUEST_LOAD_ADDRESS,
		.rsp = GUEST_STACK_TOP,
	};

	if (argc != 2)
		errx(125, "usage: run-guest IMAGE");
	require(setvbuf(stdout, NULL, _IOLBF, 0) == 0, "setvbuf");
	require(sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus) == 0,
		"sched_getaffinity");
	host = open_host();
	zone = create_zone(host, VCPUS);
	require(zone >= 0, "ZONE_CREATE");
	load(argv[1]);
	require(ioctl(zone, ALCOVE_IOCTL_VCPU_START, &start) == 0, "VCPU_START");
	require(pthread_create(&second_thread, NULL, run_second_vcpu, NULL) == 0, "thread");

	struct alcove_exit end = run_until_end(0);

	/* A stop must reach the other vCPU by itself. */
	if (end.reason == ALCOVE_EXIT_STOPPED)
		pthread_join(second_thread, NULL);
	report(end);
	return 0;
}
